//! `score`, `submit` and `result`.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressDrawTarget};
use scoring_client::{
    Client, Error, GameId, Guess, GuessId, Outcome, Rejection, RejectionCode, Stream, to_json,
};
use serde_json::json;

use super::input::Records;
use super::render::{Listing, OUTCOME_HEADER, Output, outcome_row, progress_bar};
use super::{Exit, Usage};
use crate::broker::connection::Connection;

/// How many guesses `submit` has on the bus at once.
const IN_FLIGHT: usize = 256;

/// After this long with no new outcome, those so far are printed.
const LULL: Duration = Duration::from_millis(500);

/// Guesses from files, or one guess from flags. Flags are passed on as text, for the one parser to
/// judge.
#[derive(clap::Args)]
struct Input {
    /// Files of JSON, a JSON array or JSON Lines; none, or -, reads standard input
    #[arg(conflicts_with = "guess", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// One guess, such as 🍌🍎🍇🍓🍒🍑 or 1,4,3,0
    #[arg(long, value_name = "CODE", help_heading = ONE)]
    guess: Option<String>,
    /// Its secret
    #[arg(long, requires = "guess", value_name = "CODE", help_heading = ONE)]
    secret: Option<String>,
    /// Its registered game, in place of a secret
    #[arg(long, requires = "guess", value_name = "ID", help_heading = ONE)]
    game: Option<String>,
    /// Its player
    #[arg(long, requires = "guess", help_heading = ONE)]
    player: Option<String>,
    /// Its id [default: a random one for submit]
    #[arg(long, requires = "guess", help_heading = ONE)]
    id: Option<String>,
    /// codemojex (the default) or distance-wordle
    #[arg(long, requires = "guess", help_heading = ONE)]
    rules: Option<String>,
    /// Distance Wordle: values lie from 0 to M-1
    #[arg(long, requires_all = ["guess", "rules"], value_name = "M", help_heading = ONE)]
    number_values: Option<String>,
    /// Distance Wordle: whether a code may hold a value twice [default: true]
    #[arg(long, requires_all = ["guess", "rules"], value_name = "BOOL", help_heading = ONE)]
    allow_repetition: Option<String>,
}

const ONE: &str = "One guess";

struct Message {
    /// Such as `guesses.jsonl:7`.
    source: Option<String>,
    payload: Bytes,
}

type Messages = Box<dyn Iterator<Item = Result<Message>> + Send>;

impl Input {
    /// Opens every file before reading any, so that a wrong name costs nothing.
    fn open(self, default_id: &str, progress: &ProgressBar) -> Result<Messages> {
        if self.guess.is_some() {
            let payload = to_json(&json!({
                "id": self.id.as_deref().unwrap_or(default_id), "guess": self.guess, "secret": self.secret,
                "game": self.game, "player": self.player, "rules": self.rules,
                "number_values": self.number_values, "allow_repetition": self.allow_repetition,
            }));
            return Ok(Box::new(
                [Ok(Message {
                    source: None,
                    payload,
                })]
                .into_iter(),
            ));
        }
        if self.files.is_empty() && io::IsTerminal::is_terminal(&io::stdin()) {
            return Err(
                Usage("give a file, --guess, or guesses on standard input".to_owned()).into(),
            );
        }
        let paths = if self.files.is_empty() {
            vec![PathBuf::from("-")]
        } else {
            self.files
        };
        let unreadable = |name: &str, error| Usage(format!("cannot read {name}: {error}"));
        let mut sources = Vec::new();
        for path in paths {
            if path.as_os_str() == "-" {
                sources.push(("stdin".to_owned(), Records::new(io::stdin())));
                continue;
            }
            let name = path.display().to_string();
            if name.trim_start().starts_with(['{', '[']) && !path.exists() {
                return Err(Usage(
                    "JSON goes in a file or on standard input, not in an argument".to_owned(),
                )
                .into());
            }
            let file = File::open(&path).map_err(|error| unreadable(&name, error))?;
            progress.inc_length(file.metadata()?.len());
            sources.push((name, Records::new(progress.wrap_read(file))));
        }
        Ok(Box::new(sources.into_iter().flat_map(
            move |(name, records)| {
                let mut records = records.peekable();
                let empty = records
                    .peek()
                    .is_none()
                    .then(|| Err(Usage(format!("{name} holds no guesses")).into()));
                empty.into_iter().chain(records.map(move |record| {
                    let record = record.map_err(|error| unreadable(&name, error))?;
                    Ok(Message {
                        source: Some(format!("{name}:{}", record.line)),
                        payload: record.payload,
                    })
                }))
            },
        )))
    }
}

fn report(listing: &mut Listing, outcome: &Outcome, source: Option<&str>) -> Result<Exit> {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        outcome: &'a Outcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        source: Option<&'a str>,
    }
    let rejected = matches!(outcome, Outcome::Rejected(_));
    listing.add(
        &Line {
            outcome,
            source: source.filter(|_| rejected),
        },
        || outcome_row(outcome, source),
    )?;
    Ok(if rejected { Exit::No } else { Exit::Done })
}

#[derive(clap::Args)]
pub struct Score {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Score {
    pub fn run(self) -> Result<Exit> {
        let mut listing = Listing::new(self.output, OUTCOME_HEADER);
        let mut messages = self.input.open("guess", &ProgressBar::hidden())?;
        let exit = messages.try_fold(Exit::Done, |exit, message| {
            let Message { source, payload } = message?;
            let scored = Guess::parse(&payload)
                .and_then(|guess| guess.score(None))
                .map_err(|mut rejection| {
                    if rejection.code == RejectionCode::UnknownGame {
                        rejection.message = "games are not known offline; use submit".to_owned();
                    }
                    rejection
                });
            let outcome = scored.map_or_else(Outcome::Rejected, Outcome::Scored);
            Ok(exit.max(report(&mut listing, &outcome, source.as_deref())?))
        });
        listing.flush()?;
        exit
    }
}

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    output: Output,
    /// How long to wait for each outcome
    #[arg(
        long,
        env = "NATS_TIMEOUT",
        default_value = "30s",
        value_name = "DURATION"
    )]
    #[arg(value_parser = crate::model::quantity::positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    connection: Connection,
}

impl Submit {
    pub async fn run(self) -> Result<Exit> {
        let progress = progress_bar();
        progress.set_draw_target(ProgressDrawTarget::hidden());
        let id = self
            .input
            .id
            .clone()
            .unwrap_or_else(|| hex::encode(rand::random::<[u8; 12]>()));
        let mut messages = self.input.open(&id, &progress)?;
        let client = ready_client(&self.connection)
            .await?
            .with_timeout(self.timeout);

        // Reading blocks, so it gets a thread. Otherwise a slow pipe would hold up the outcomes.
        let (sender, mut receiver) = tokio::sync::mpsc::channel(IN_FLIGHT);
        std::thread::spawn(move || {
            messages.try_for_each(|message| sender.blocking_send(message).map_err(drop))
        });
        let submit = async |message: Result<Message>| {
            let Message { source, payload } = message?;
            anyhow::Ok((source, client.submit_bytes(payload).await))
        };
        let mut answers = stream::poll_fn(|context| receiver.poll_recv(context))
            .map(submit)
            .buffered(IN_FLIGHT);

        let mut listing = Listing::new(self.output, OUTCOME_HEADER).above(&progress);
        let (mut exit, mut answered) = (Exit::Done, 0);
        let all = async {
            loop {
                let Ok(next) = tokio::time::timeout(LULL, answers.next()).await else {
                    listing.flush()?;
                    continue;
                };
                let Some((source, answer)) = next.transpose()? else {
                    return Ok(exit);
                };
                let outcome = match answer {
                    Ok(outcome) => outcome,
                    Err(error @ Error::TooLarge { .. }) => Outcome::Rejected(Rejection::new(
                        RejectionCode::TooLarge,
                        format!("not sent: {error}"),
                    )),
                    Err(error) => match source {
                        Some(source) => {
                            bail!("{source}: {error} (it is safe to submit the same input again)")
                        }
                        None => bail!("{error} (to retry this guess, add --id {id})"),
                    },
                };
                exit = exit.max(report(&mut listing, &outcome, source.as_deref())?);
                answered += 1;
                if answered == IN_FLIGHT && progress.length() > Some(0) {
                    progress.set_draw_target(ProgressDrawTarget::stderr());
                }
                progress.set_message(format!("{answered} answered"));
            }
        };
        let exit = all.await;
        progress.finish_and_clear();
        listing.flush()?;
        exit
    }
}

#[derive(clap::Args)]
pub struct Lookup {
    /// The guess id
    id: GuessId,
    /// The guess's game, if it named one
    #[arg(long, value_name = "ID")]
    game: Option<GameId>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Lookup {
    pub async fn run(self) -> Result<Exit> {
        let client = ready_client(&self.connection).await?;
        let Some(outcome) = client.outcome(self.game.as_ref(), &self.id).await? else {
            let scope = self
                .game
                .map_or("outside games (see --game)".to_owned(), |game| {
                    format!("in game {game}")
                });
            eprintln!("no outcome is stored for id {} {scope}", self.id);
            return Ok(Exit::No);
        };
        let mut listing = Listing::new(self.output, OUTCOME_HEADER);
        let exit = report(&mut listing, &outcome, None)?;
        listing.flush()?;
        Ok(exit)
    }
}

/// Fails at once if the namespace was never set up, which a publish could not tell from an
/// election.
async fn ready_client(connection: &Connection) -> Result<Client> {
    let js = connection.open_as_client().await?;
    let name = js.names().stream(Stream::Results);
    let probe = js
        .last(
            Stream::Results,
            &js.names().outcome(Stream::Results, None, None),
        )
        .await;
    probe.with_context(|| {
        format!(
            "cannot read {name}; has a worker run in namespace {}?",
            js.names()
        )
    })?;
    Ok(js.into())
}

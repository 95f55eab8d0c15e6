//! `rejected list`, `show` and `replay`.

use std::collections::BTreeSet;
use std::io;
use std::num::NonZeroUsize;
use std::pin::pin;

use anyhow::Result;
use futures_util::TryStreamExt;
use scoring_client::jetstream::{Fault, Stored};
use scoring_client::{GameId, RejectionCode};
use serde::Serialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::exit::{Exit, usage};
use super::render::{Listing, Output, or_dash, plain, say, say_json, table, timestamp};
use super::sheet::{Cell, Csv, Sheet};
use super::values;
use crate::audit::rejections::{ListedRejection, Rejections, ResendSummary, Resent, Selection};
use scoring_service::broker::connection::Connection;
use scoring_service::broker::link::JetStream;

const HEADER: &[&str] = &["SEQUENCE", "TIME", "GAME", "ID", "CODE", "MESSAGE"];
const COLUMNS: &[&str] = &["sequence", "time", "game", "id", "code", "message"];
const REPLAY_HEADER: &[&str] = &["SEQUENCE", "TIME", "GAME", "ID", "CODE", "REPLAY"];

#[derive(clap::Subcommand)]
pub enum RejectedCommand {
    /// List rejections, oldest first
    List {
        #[command(flatten)]
        csv: Csv,
        #[command(flatten)]
        filter: FilterFlags,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show one rejection and its original message
    Show {
        /// The rejected message's sequence in the guess stream
        sequence: u64,
        /// Also print the message's payload, which may hold a secret
        #[arg(long)]
        show_secrets: bool,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    },
    /// Publish a new copy of each matching rejection's message
    Replay(ReplayCommand),
}

#[derive(clap::Args)]
pub struct ReplayCommand {
    /// Only the messages with these sequences in the guess stream
    sequences: Vec<u64>,
    /// Replay with no filter
    #[arg(long)]
    all: bool,
    /// Say what would be published, and publish nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterFlags {
    /// Only these codes, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = values::named::<RejectionCode>)]
    code: Vec<RejectionCode>,
    /// Only this game
    #[arg(long, value_name = "ID")]
    game: Option<GameId>,
    /// Only messages stored at or after this: RFC 3339, a date, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<OffsetDateTime>,
    /// Only messages stored before this
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    until: Option<OffsetDateTime>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl From<FilterFlags> for Selection {
    fn from(filter: FilterFlags) -> Self {
        Self {
            sequences: BTreeSet::new(),
            codes: filter.code,
            game: filter.game,
            since: filter.since,
            until: filter.until,
            limit: filter.limit.map(NonZeroUsize::get),
        }
    }
}

impl RejectedCommand {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::List {
                csv,
                filter,
                output,
                connection,
            } => match csv.sheet(output, COLUMNS)? {
                Some(sheet) => fill(sheet, &connection.open().await?, &filter.into()).await,
                None => list(&connection.open().await?, &filter.into(), output).await,
            },
            Self::Show {
                sequence,
                show_secrets,
                output,
                connection,
            } => show(&connection.open().await?, sequence, show_secrets, output).await,
            Self::Replay(replay) => replay.run().await,
        }
    }
}

fn row(entry: &ListedRejection, remark: &str) -> Vec<String> {
    let rejection = &entry.rejection;
    vec![
        or_dash(rejection.sequence),
        timestamp(entry.time),
        or_dash(rejection.game.as_ref()),
        or_dash(rejection.id.as_ref()),
        rejection.code.to_string(),
        remark.to_owned(),
    ]
}

/// Escapes the warning, as it quotes a subject that any writer to the stream may have chosen.
fn warn_of_unreadable(fault: &Fault) {
    tracing::warn!("{}", plain(&fault.to_string()));
}

async fn list(js: &JetStream, selection: &Selection, output: Output) -> Result<Exit> {
    let mut listing = Listing::new(output, HEADER);
    let rejections = Rejections::new(js, warn_of_unreadable);
    let mut entries = pin!(rejections.find(selection).await?);
    let mut is_empty = true;
    while let Some(entry) = entries.try_next().await? {
        listing.add(&entry, || row(&entry, &entry.rejection.message))?;
        is_empty = false;
    }
    if is_empty {
        eprintln!("no rejections match");
    }
    listing.flush()?;
    Ok(Exit::Done)
}

async fn fill(mut sheet: Sheet, js: &JetStream, selection: &Selection) -> Result<Exit> {
    let rejections = Rejections::new(js, warn_of_unreadable);
    let mut entries = pin!(rejections.find(selection).await?);
    while let Some(ListedRejection {
        rejection, time, ..
    }) = entries.try_next().await?
    {
        sheet.add(vec![
            Cell::trusted_or_empty(rejection.sequence),
            Cell::trusted(timestamp(time)),
            Cell::text_or_empty(rejection.game),
            Cell::text_or_empty(rejection.id),
            Cell::trusted(rejection.code),
            Cell::text(rejection.message),
        ])?;
    }
    sheet.finish()?;
    Ok(Exit::Done)
}

async fn show(js: &JetStream, sequence: u64, show_secrets: bool, output: Output) -> Result<Exit> {
    let rejections = Rejections::new(js, warn_of_unreadable);
    let Some(entry) = rejections.newest_for(sequence).await? else {
        eprintln!("no rejection has sequence {sequence}");
        return Ok(Exit::No);
    };
    let original = rejections.original(&entry).await?;
    if output.json {
        let mut value = serde_json::to_value(&entry)?;
        value["original"] = match &original {
            Some(guess) => original_as_json(guess, show_secrets),
            None => Value::Null,
        };
        say_json(&value)?;
    } else {
        table(HEADER, &[row(&entry, &entry.rejection.message)])?;
        match &original {
            Some(guess) => show_original(guess, show_secrets)?,
            None => say("\nThe message is no longer kept.")?,
        }
    }
    Ok(Exit::Done)
}

fn original_as_json(guess: &Stored, show_secrets: bool) -> Value {
    json!({
        "subject": guess.subject,
        "time": timestamp(guess.time),
        "bytes": guess.payload.len(),
        "payload": show_secrets.then(|| String::from_utf8_lossy(&guess.payload)),
    })
}

fn show_original(guess: &Stored, show_secrets: bool) -> io::Result<()> {
    say(format!(
        "\nThe message has {} bytes, and came on {} at {}.",
        guess.payload.len(),
        plain(&guess.subject),
        timestamp(guess.time)
    ))?;
    if show_secrets {
        say(plain(&String::from_utf8_lossy(&guess.payload)))
    } else {
        say("It may hold a secret; --show-secrets prints it.")
    }
}

impl ReplayCommand {
    async fn run(self) -> Result<Exit> {
        let selection = Selection {
            sequences: self.sequences.into_iter().collect(),
            ..self.filter.into()
        };
        if selection.matches_everything() && !self.all && !self.dry_run {
            return Err(usage("name sequences, give a filter, or pass --all"));
        }
        let js = self.connection.open().await?;
        let rejections = Rejections::new(&js, warn_of_unreadable);
        let mut listing = Listing::new(self.output, REPLAY_HEADER);
        let report = |entry: &ListedRejection, resent| report_resent(&mut listing, entry, resent);
        let replayed = rejections.replay(&selection, self.dry_run, report).await;
        // What was published before an error is still printed.
        listing.flush()?;
        match replayed? {
            ResendSummary::All => return Ok(Exit::Done),
            ResendSummary::SomeWereGone => {}
            ResendSummary::NoMatch => eprintln!("no rejection matches"),
            ResendSummary::UnknownSequence(sequence) => {
                eprintln!("no rejection matches sequence {sequence}, so nothing was published");
            }
        }
        Ok(Exit::No)
    }
}

fn report_resent(listing: &mut Listing, entry: &ListedRejection, resent: Resent) -> io::Result<()> {
    #[derive(Serialize)]
    struct ReplayLine<'a> {
        #[serde(flatten)]
        entry: &'a ListedRejection,
        kept: bool,
        copy: Option<u64>,
    }
    let mut line = ReplayLine {
        entry,
        kept: resent != Resent::Gone,
        copy: None,
    };
    let remark = match resent {
        Resent::Gone => "the message is no longer kept".to_owned(),
        Resent::DryRun => "would be published".to_owned(),
        Resent::As(sequence) => {
            line.copy = Some(sequence);
            format!("published as {sequence}")
        }
    };
    listing.add(&line, || row(entry, &remark))
}

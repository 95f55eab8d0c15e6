//! Where `score` and `submit` take their guesses from.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use bytes::Bytes;
use indicatif::ProgressBar;
use scoring_client::to_json;
use serde_json::json;

use super::exit::Usage;
use super::records::Records;

/// Guesses from files, or one guess from flags. Flags are passed on as text, for the one parser to
/// judge.
#[derive(clap::Args)]
pub struct Input {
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
    pub id: Option<String>,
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

pub struct Message {
    /// Such as `guesses.jsonl:7`.
    pub source: Option<String>,
    pub payload: Bytes,
}

pub type Messages = Box<dyn Iterator<Item = Result<Message>> + Send>;

impl Input {
    /// Opens every file before reading any, so that a wrong name costs nothing.
    pub fn open(self, default_id: &str, progress: &ProgressBar) -> Result<Messages> {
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

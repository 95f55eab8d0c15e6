//! Where `score` and `submit` take their guesses from.

use std::io::{self, IsTerminal};
use std::iter;

use anyhow::Result;
use bytes::Bytes;
use indicatif::ProgressBar;
use scoring_client::to_json;
use serde_json::json;

use super::exit::usage;
use super::records::{FileRecord, FileRecords};
use super::source::InputPath;

/// Guesses from files, or one guess from flags. Flags are passed on as text, for the one parser to
/// judge.
#[derive(clap::Args)]
pub struct InputFlags {
    /// Files of JSON, a JSON array or JSON Lines; none, or -, reads standard input
    #[arg(conflicts_with = "guess", value_name = "FILE")]
    files: Vec<InputPath>,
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

pub struct InputMessage {
    /// Such as `guesses.jsonl:7`.
    pub source: Option<String>,
    pub payload: Bytes,
}

pub type InputMessages = Box<dyn Iterator<Item = Result<InputMessage>> + Send>;

impl InputFlags {
    /// Opens every file before reading any, so that a wrong name stops the command before it has
    /// sent anything.
    pub fn open(mut self, default_id: &str, progress: &ProgressBar) -> Result<InputMessages> {
        if self.guess.is_some() {
            let message = self.message_from_flags(default_id);
            return Ok(Box::new(iter::once(Ok(message))));
        }
        if self.files.is_empty() {
            if io::stdin().is_terminal() {
                return Err(usage("give a file, --guess, or guesses on standard input"));
            }
            self.files.push(InputPath::StandardInput);
        }
        let mut opened = Vec::new();
        for source in &self.files {
            opened.push(Opened::new(source, progress)?);
        }
        Ok(Box::new(opened.into_iter().flat_map(Opened::messages)))
    }

    fn message_from_flags(&self, default_id: &str) -> InputMessage {
        let guess = json!({
            "id": self.id.as_deref().unwrap_or(default_id),
            "guess": self.guess,
            "secret": self.secret,
            "game": self.game,
            "player": self.player,
            "rules": self.rules,
            "number_values": self.number_values,
            "allow_repetition": self.allow_repetition,
        });
        InputMessage {
            source: None,
            payload: to_json(&guess),
        }
    }
}

/// A file or standard input, open and not yet read.
struct Opened {
    name: String,
    records: FileRecords,
}

impl Opened {
    fn new(source: &InputPath, progress: &ProgressBar) -> Result<Self> {
        let name = source.to_string();
        let file = source.open().map_err(|error| {
            // The usual error would quote the name, and with it any secret in the JSON.
            if name.trim_start().starts_with(['{', '[']) {
                return usage("JSON goes in a file or on standard input, not in an argument");
            }
            unreadable(&name, &error)
        })?;
        progress.inc_length(file.metadata()?.len());
        let records = FileRecords::new(progress.wrap_read(file));
        Ok(Self { name, records })
    }

    fn messages(self) -> InputMessages {
        let Self { name, records } = self;
        let mut records = records.peekable();
        if records.peek().is_none() {
            let error = usage(format!("{name} holds no guesses"));
            return Box::new(iter::once(Err(error)));
        }
        Box::new(records.map(move |record| {
            let FileRecord { line, payload } = record.map_err(|error| unreadable(&name, &error))?;
            let source = Some(format!("{name}:{line}"));
            Ok(InputMessage { source, payload })
        }))
    }
}

fn unreadable(name: &str, error: &io::Error) -> anyhow::Error {
    usage(format!("cannot read {name}: {error}"))
}

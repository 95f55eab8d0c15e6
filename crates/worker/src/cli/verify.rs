//! `game export` and `verify`.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use scoring_client::{GameId, to_json};
use scoring_service::broker::connection::Connection;
use scoring_service::replica::Replica;
use serde_json::json;

use super::exit::{Exit, usage};
use super::records::FileRecords;
use super::render::{Listing, Output, count_of, plain, say, say_json};
use super::source::InputPath;
use crate::export::{self, Difference, ExportLine, Verifier};

const HEADER: &[&str] = &["PART", "FIELD", "STATED", "WORKED OUT"];

#[derive(clap::Args)]
pub struct ExportCommand {
    /// The game's id
    game: GameId,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct VerifyCommand {
    /// What `worker game export` wrote; - reads standard input
    file: InputPath,
    #[command(flatten)]
    output: Output,
}

/// A state machine that feeds an export's lines to the verifier, and refuses any that are out of
/// order.
#[derive(Default)]
enum Verification {
    #[default]
    AwaitsGame,
    Reading(GameId, Box<Verifier>),
    Done(GameId, Vec<Difference>),
}

impl ExportCommand {
    pub async fn run(self) -> Result<Exit> {
        let replica = Replica::open(&self.connection.open().await?).await?;
        let id = &self.game;
        let mut file = BufWriter::new(io::stdout().lock());
        let write = |line| {
            file.write_all(&to_json(&line))?;
            Ok(file.write_all(b"\n")?)
        };
        let exported = export::of(&replica, id, write).await;
        let adds_up = exported.with_context(|| format!("cannot export game {id}"))?;
        file.flush()?;

        if adds_up {
            return Ok(Exit::Done);
        }
        eprintln!(
            "the export is written, but its guesses do not add up to its settlement, as when \
             some were lost; `worker verify` names the differences"
        );
        Ok(Exit::No)
    }
}

impl VerifyCommand {
    pub fn run(self) -> Result<Exit> {
        let name = plain(&self.file.to_string());
        let unreadable = |problem: String| usage(format!("cannot verify {name}: {problem}"));
        let Verification::Done(game, differences) = self.read().map_err(unreadable)? else {
            let problem = "it ends before its settlement, so it may have been cut short";
            return Err(unreadable(problem.to_owned()));
        };
        let mut listing = Listing::new(self.output, HEADER);
        for difference in &differences {
            listing.add(difference, || row(difference))?;
        }
        listing.flush()?;
        match (self.output.json, differences.len()) {
            (true, count) => say_json(&json!({"summary": {"game": game, "differences": count}}))?,
            (false, 0) => say(format!(
                "game {game}: everything follows from its secret and its guesses"
            ))?,
            (false, count) => {
                let differences = count_of(count as u64, "difference", "differences");
                say(format!("game {game}: {differences}"))?;
            }
        }
        Ok(if differences.is_empty() {
            Exit::Done
        } else {
            Exit::No
        })
    }

    fn read(&self) -> Result<Verification, String> {
        let opened = self.file.open_unless_terminal();
        let source = opened.map_err(|error| error.to_string())?;
        let mut check = Verification::default();
        for record in FileRecords::new(source) {
            let record = record.map_err(|error| error.to_string())?;
            let at_line = |problem: String| format!("line {}: {}", record.line, plain(&problem));
            let line = serde_json::from_slice(&record.payload);
            let line = line.map_err(|error| at_line(format!("not part of an export: {error}")))?;
            check.add(&line).map_err(at_line)?;
        }
        if matches!(check, Verification::AwaitsGame) {
            return Err("it is empty".to_owned());
        }
        Ok(check)
    }
}

impl Verification {
    fn add(&mut self, line: &ExportLine) -> Result<(), String> {
        *self = match (std::mem::take(self), line) {
            (Self::AwaitsGame, ExportLine::Export(head)) => {
                let verifier = Verifier::new((**head).clone())?;
                Self::Reading(head.game.settings.id.clone(), verifier.into())
            }
            (Self::AwaitsGame, _) => return Err("an export begins with its game".to_owned()),
            (Self::Reading(game, mut verifier), ExportLine::Guess(guess)) => {
                verifier.add_guess(guess);
                Self::Reading(game, verifier)
            }
            (Self::Reading(game, mut verifier), ExportLine::Row(row)) => {
                verifier.add_row(row.clone());
                Self::Reading(game, verifier)
            }
            (Self::Reading(game, mut verifier), ExportLine::Transfer(transfer)) => {
                verifier.add_transfer(transfer.clone());
                Self::Reading(game, verifier)
            }
            (Self::Reading(game, verifier), ExportLine::Settlement(settlement)) => {
                Self::Done(game, verifier.finish(settlement))
            }
            (_, ExportLine::Export(_)) => {
                return Err("a second game begins; keep one to a file".to_owned());
            }
            (Self::Done(..), _) => return Err("nothing may follow the settlement".to_owned()),
        };
        Ok(())
    }
}

fn row(difference: &Difference) -> Vec<String> {
    vec![
        difference.part.clone(),
        difference.field.clone(),
        difference.stated.to_string(),
        difference.worked_out.to_string(),
    ]
}

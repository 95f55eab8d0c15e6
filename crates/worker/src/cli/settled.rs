//! `game export` and `game forget`. They go to the streams, as the API offers neither.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result, anyhow};
use scoring_client::{ApiError, Error, GameId, to_json};

use super::exit::Exit;
use super::flags::Common;
use super::render::{say, say_json};
use super::verify::Check;
use crate::archiver::forget;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::{bucket, export};
use crate::model::record::Record;
use crate::service::current;

#[derive(clap::Args)]
pub struct Export {
    /// The game's id
    game: GameId,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Forget {
    /// The game's id
    game: GameId,
    #[command(flatten)]
    common: Common,
}

impl Export {
    pub async fn run(self) -> Result<Exit> {
        let js = self.connection.open().await?;
        let id = &self.game;
        let record = settled_game(&js, id).await?;
        if record.is_forgotten() {
            let message = format!("the results of game {id} have been removed");
            return Err(Error::Api(ApiError::new(ApiError::NOT_FOUND, message)).into());
        }
        let mut file = BufWriter::new(io::stdout().lock());
        let mut check = Check::default();
        let write = |line| {
            check.add(&line).map_err(|problem| anyhow!(problem))?;
            file.write_all(&to_json(&line))?;
            Ok(file.write_all(b"\n")?)
        };
        let read = export::read(&js, record, write).await;
        read.with_context(|| format!("cannot export game {id}"))?;
        file.flush()?;

        if matches!(check, Check::Done(_, differences) if differences.is_empty()) {
            return Ok(Exit::Done);
        }
        eprintln!(
            "the export is written, but its guesses do not add up to its settlement, as when \
             results have expired; `worker verify` names the differences"
        );
        Ok(Exit::No)
    }
}

impl Forget {
    pub async fn run(self) -> Result<Exit> {
        let js = self.common.streams().await?;
        let id = &self.game;
        settled_game(&js, id).await?;
        let record = match forget::mark(&js, id).await {
            Err(Fault::CannotArchive { reason }) => {
                eprintln!("game {id} cannot be forgotten yet: {reason}");
                return Ok(Exit::No);
            }
            marked => marked?.filter(Record::is_forgotten),
        };
        let record = record.with_context(|| format!("game {id} has just changed; try again"))?;
        eprintln!("game {id} shows no results any more; waiting for every worker to learn of that");
        let finished = forget::finish(&js, &record).await;
        finished.context("its results are not all removed yet; a running worker finishes that")?;

        if self.common.output.json {
            say_json(&record.view())?;
        } else {
            say(format!(
                "game {id} is forgotten; its settlement and its board are kept"
            ))?;
        }
        Ok(Exit::Done)
    }
}

async fn settled_game(js: &JetStream, id: &GameId) -> Result<Record> {
    let record = bucket::load(js, id).await?;
    let mut record = record.ok_or_else(|| Error::Api(current::unknown_game(id)))?;
    bucket::heed_settlement(js, &mut record).await?;
    if record.settled {
        return Ok(record);
    }
    let message = format!("game {id} is {}, and has to settle first", record.state());
    Err(Error::Api(ApiError::new(ApiError::GAME_OPEN, message)).into())
}

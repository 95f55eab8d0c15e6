//! What look-ups share: a connection, and what they have already read through it.

use anyhow::Result;
use scoring_client::{Client, GameId, Stream};

use super::directory::Directory;
use super::rosters::Rosters;
use scoring_service::broker::checked_read;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::denials::DENIALS;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::bucket;
use crate::model::record::Record;

#[derive(Debug, thiserror::Error)]
#[error("there is no game {0}")]
pub struct NotFound(GameId);

pub struct Context {
    pub api: Client,
    pub js: JetStream,
    pub directory: Directory,
    pub rosters: Rosters,
}

impl Context {
    pub async fn open(connection: &Connection) -> Result<Self> {
        let opened = connection.open_as_client().await?;
        let js = connection.jetstream(opened.nats().clone());
        Ok(Self {
            api: Client::from(opened).with_denials(DENIALS.clone()),
            directory: Directory::new(&js),
            rosters: Rosters::new(),
            js,
        })
    }

    /// A game's record, which holds its secret, and so must never be part of an answer.
    pub async fn find_game(&self, id: &GameId) -> Result<Option<Record>, Fault> {
        // `bucket::load` would finish creating a game that has no start, and the page never writes.
        let key = self.js.names().game(id);
        let Some(stored) = checked_read::last(&self.js, Stream::Games, &key).await? else {
            return Ok(None);
        };
        let record = Record::read(&key, &stored.payload, stored.sequence)?;
        let Some(mut record) = record.filter(Record::is_started) else {
            return Ok(None);
        };
        bucket::heed_settlement(&self.js, &mut record).await?;
        Ok(Some(record))
    }

    /// The same, for a game that has to exist.
    pub async fn game(&self, id: &GameId) -> Result<Record> {
        let record = self.find_game(id).await?;
        Ok(record.ok_or_else(|| NotFound(id.clone()))?)
    }
}

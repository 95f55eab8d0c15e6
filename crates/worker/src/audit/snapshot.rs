//! The state of the store at one moment. An audit ignores everything that happens later.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use scoring_referee::{Roster, StreamPosition};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::chores::settings::Archiving;
use scoring_service::replay::records::{self, SettledGame};
use scoring_service::replica::Replica;
use scoring_service::setup::installed::Installed;
use scoring_service::setup::provision;
use scoring_service::{journal, log};

pub struct StoreSnapshot {
    pub installed: Installed,
    /// Never caught up, so it keeps showing the games as of the snapshot.
    pub replica: Rc<Replica>,
    pub roster: Roster,
    pub settled: BTreeMap<GameId, SettledGame>,
    /// The log's messages up to this sequence were decided by an earlier release.
    pub imported_through: u64,
    /// The log's messages up to this sequence have had their outcomes stored.
    pub stored_through: u64,
    /// The last message of the log that has been decided.
    pub decided: StreamPosition,
    /// Whether the log has lost the message at `decided`, and nothing has been decided since.
    pub has_gone_back: bool,
    archiving: Archiving,
}

impl StoreSnapshot {
    pub async fn take(js: &JetStream) -> Result<Self> {
        let installed = installed(js).await?;
        // The games are read last, so that they have every decision that the streams show.
        let replica = Replica::open(js).await?;
        let (roster, decided) = {
            let state = replica.state().await?;
            (state.games.roster().clone(), state.head.log)
        };
        let stored_through = journal::backlog(js, &installed).await?.stored_through;
        Ok(Self {
            settled: records::settled_games(&replica).await?,
            imported_through: records::imported_through(&replica).await?,
            has_gone_back: !log::has(js, Stream::Guesses, decided).await?,
            archiving: Archiving::so_far(js).await?,
            stored_through,
            installed,
            replica,
            roster,
            decided,
        })
    }

    pub fn has_decided(&self, at: StreamPosition) -> bool {
        let is_new = self.has_gone_back && at.stamp > self.decided.stamp;
        at.sequence <= self.decided.sequence && !is_new
    }

    /// The position of the command that created a game, if there is such a game.
    pub fn created(&self, id: &GameId) -> Option<StreamPosition> {
        let unsettled = self.roster.unsettled.get(id).map(|game| game.created);
        unsettled.or(self.settled.get(id).map(|game| game.created))
    }

    pub fn is_forgotten(&self, id: &GameId) -> bool {
        self.settled
            .get(id)
            .is_some_and(|game| game.forgotten.is_some())
    }

    /// Whether a guess in a game may lack its outcome on purpose.
    pub fn may_lack_outcome(&self, id: &GameId, guess: &Stored, is_result: bool) -> bool {
        let is_archived = |game: &SettledGame| self.archiving.may_have_archived(game.settled.stamp);
        self.settled.get(id).is_some_and(is_archived)
            || is_result && self.archiving.may_have_skipped(guess)
    }
}

/// Reads the streams' info. Retries only during an election or while a replica is behind.
async fn installed(js: &JetStream) -> Result<Installed> {
    let read = async || match inspect::currently_installed(js).await {
        Ok(installed) => Ok(installed),
        Err(passing @ (BrokerFault::Behind { .. } | BrokerFault::NoLeader { .. })) => {
            Err(passing.into())
        }
        Err(fault) if fault.is_not_set_up() => {
            let hint = "a worker must have set the streams and the consumer up";
            Err(anyhow::Error::new(fault).context(hint).into())
        }
        Err(fault) => Err(anyhow::Error::new(fault).into()),
    };
    provision::patiently(read).await
}

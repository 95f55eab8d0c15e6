//! Who has played in each game that has been searched lately.
//!
//! Nothing in the broker goes by player, so a game's results are read for their names. A board would
//! not do: it lacks the players none of whose guesses counted, and they are the ones who ask.
//! A final board is read as well, because it outlasts the results.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::TryStreamExt;
use scoring_client::{GameId, Player};
use tokio::sync::Mutex;

use super::typed::Typed;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::{archive, final_board};
use crate::model::archive::Holds;
use crate::model::cache::Cache;
use crate::model::record::Record;
use crate::model::standings::read_result;

/// How many names are kept over all games.
const CACHED_NAMES: usize = 250_000;

/// What a game with no players weighs, in names.
const EMPTY_GAME: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    game: GameId,
    /// Its first revision, since an id can be used again once its record is deleted.
    created: Option<u64>,
    /// The names that were read before a game was forgotten must not be found after.
    is_forgotten: bool,
}

pub struct Rosters(Mutex<Cache<Key, Arc<Mutex<Roster>>>>);

/// A search that runs out of time leaves this half read, and the next goes on from there.
struct Roster {
    players: BTreeSet<Player>,
    results: Follower,
    /// The names of the archive's volumes that have been read.
    volumes: BTreeSet<String>,
    has_final_board: bool,
}

impl Rosters {
    pub fn new() -> Self {
        Self(Mutex::new(Cache::new(CACHED_NAMES)))
    }

    /// The players of a game whom `typed` may mean.
    pub async fn matching(
        &self,
        js: &JetStream,
        record: &Record,
        typed: &Typed,
    ) -> Result<Vec<Player>, Fault> {
        let key = Key {
            game: record.id().clone(),
            created: record.created,
            is_forgotten: record.is_forgotten(),
        };
        let slot = self.slot(js, record, &key).await;
        let mut roster = slot.lock().await;
        if !record.is_forgotten() {
            roster.read_results(js, record).await?;
        }
        if record.settled {
            roster.read_final_board(js, record).await?;
        }
        let weight = EMPTY_GAME + roster.players.len();
        self.0.lock().await.put(key, slot.clone(), weight);

        let players = roster.players.iter();
        Ok(players.filter(|it| typed.may_mean(it)).cloned().collect())
    }

    async fn slot(&self, js: &JetStream, record: &Record, key: &Key) -> Arc<Mutex<Roster>> {
        let mut cache = self.0.lock().await;
        cache.get(key).unwrap_or_else(|| {
            let slot = Arc::new(Mutex::new(Roster::new(js, record)));
            cache.put(key.clone(), slot.clone(), EMPTY_GAME);
            slot
        })
    }
}

impl Roster {
    fn new(js: &JetStream, record: &Record) -> Self {
        let (stream, filter) = record.subjects(js.names(), Holds::Results);
        Self {
            players: BTreeSet::new(),
            results: Follower::new(stream, filter).for_guesses_after(record.start()),
            volumes: BTreeSet::new(),
            has_final_board: false,
        }
    }

    async fn read_final_board(&mut self, js: &JetStream, record: &Record) -> Result<(), Fault> {
        if !self.has_final_board
            && let Some(board) = final_board::read(js, record).await?
        {
            let players = board.rows.into_iter().map(|row| row.player);
            self.players.extend(players);
            self.has_final_board = true;
        }
        Ok(())
    }

    async fn read_results(&mut self, js: &JetStream, record: &Record) -> Result<(), Fault> {
        let player_in = |result: &[u8]| read_result(result).map(|(player, _)| player);
        for volume in record.volumes() {
            if volume.holds != Holds::Results || self.volumes.contains(&volume.name) {
                continue;
            }
            let mut segments = archive::segments(js, record.id(), volume);
            while let Some(rows) = segments.try_next().await? {
                let players = rows.iter().filter_map(|row| player_in(&row.body));
                self.players.extend(players);
            }
            self.volumes.insert(volume.name.clone());
        }
        let note = |result: Item<'_>| self.players.extend(player_in(result.payload));
        let position = self.results.catch_up(js, note).await?;
        self.results.skip_to(position);
        Ok(())
    }
}

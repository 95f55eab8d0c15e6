//! The rules of the games that guesses name. A definition never changes, so a cached one is never
//! stale.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{GameId, Rules, Stream};
use tokio::sync::Mutex;

use super::key_filter::KeyFilter;
use super::record::Record;
use crate::model::cache::Cache;

/// A game counts as 32 symbols plus its keyboard, so this is 16,384 games without one, in about 16
/// MiB.
const KNOWN_SYMBOLS: usize = 512 * 1024;
const UNKNOWN_GAMES: usize = 4096;

/// What the pipeline needs of a game.
pub struct Registered {
    pub id: GameId,
    pub rules: Rules,
    pub stream: Stream,
    /// Whether a perfect guess would still have to end the game.
    pub awaits_solution: Cell<bool>,
    start: u64,
}

pub struct Registry {
    known: RefCell<Cache<GameId, Rc<Registered>>>,
    /// Ids that had no game as of some sequence. Apart from `known`, so that a flood of them evicts
    /// no real game.
    unknown: RefCell<Cache<GameId, u64>>,
    key_filter: KeyFilter,
    /// The latest message that has asked.
    newest: Cell<u64>,
    /// One read per id at a time. The guesses that queue behind it then find its answer cached.
    reading: RefCell<HashMap<GameId, Rc<Mutex<()>>>>,
}

impl Registry {
    pub fn new() -> Self {
        Self {
            known: RefCell::new(Cache::new(KNOWN_SYMBOLS)),
            unknown: RefCell::new(Cache::new(UNKNOWN_GAMES)),
            key_filter: KeyFilter::default(),
            newest: Cell::new(0),
            reading: RefCell::default(),
        }
    }

    /// The game, if it existed when the message at `sequence` was stored. The outer `None` means
    /// not cached.
    pub fn cached(&self, id: &GameId, sequence: u64) -> Option<Option<Rc<Registered>>> {
        self.newest.update(|newest| newest.max(sequence));
        match self.known.borrow_mut().get(id) {
            Some(game) => Some((sequence > game.start).then_some(game)),
            None => (self.unknown.borrow_mut().get(id) >= Some(sequence)).then_some(None),
        }
    }

    pub async fn find(
        &self,
        js: &JetStream,
        id: &GameId,
        sequence: u64,
    ) -> Result<Option<Rc<Registered>>, Fault> {
        if self
            .key_filter
            .rules_out(js, id, sequence, &self.newest)
            .await
        {
            return Ok(None);
        }
        let lock = self
            .reading
            .borrow_mut()
            .entry(id.clone())
            .or_default()
            .clone();
        let turn = lock.lock().await;
        let read = if self.cached(id, sequence).is_some() {
            Ok(())
        } else {
            self.read(js, id).await
        };
        drop(turn);
        // Only the map and this call still know of it.
        if Rc::strong_count(&lock) == 2 {
            self.reading.borrow_mut().remove(id);
        }
        read.map(|()| self.cached(id, sequence).flatten())
    }

    async fn read(&self, js: &JetStream, id: &GameId) -> Result<(), Fault> {
        // A game that is not there now will start after every message that has been seen so far.
        let as_of = self.newest.get();
        let Some(record) = Record::load(js, id).await? else {
            self.key_filter.count_miss();
            self.unknown.borrow_mut().put(id.clone(), as_of, 1);
            return Ok(());
        };
        let game = Registered {
            id: id.clone(),
            rules: record
                .settings
                .with_secret(&record.secret)
                .map_err(|error| Fault::Other(format!("game {id}: {error}")))?,
            stream: record.stream(),
            awaits_solution: Cell::new(record.ends_when_solved() && record.end.is_none()),
            start: record.start(),
        };
        let weight = 32
            + record
                .settings
                .keyboard
                .map_or(0, |keyboard| keyboard.len());
        self.known
            .borrow_mut()
            .put(id.clone(), Rc::new(game), weight);
        Ok(())
    }
}

//! The rules of the games that guesses name. A definition never changes. Only a game's archive can
//! go stale here, and the [fence](super::fence) sees to that.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use scoring_client::GameId;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::bucket;
use super::key_filter::KeyFilter;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::model::cache::Cache;
use crate::model::registered::Registered;

/// The cache is measured in symbols: a game weighs this many, and its keyboard comes on top.
const GAME_WEIGHT: usize = 32;

/// Room for 16,384 games without a keyboard, in about 16 MiB.
const KNOWN_WEIGHT: usize = 16_384 * GAME_WEIGHT;
const ABSENT_GAMES: usize = 4096;

/// What the cache knows about the game that a message names.
pub enum Cached {
    /// It may have been created after the message was stored.
    Game(Rc<Registered>),
    /// There was none when the message was stored.
    NoGame,
    /// The broker has to be asked.
    Miss,
}

pub struct Registry {
    known: RefCell<Cache<GameId, Rc<Registered>>>,
    /// Ids that had no game, each with the sequence up to which that holds. They are kept apart
    /// from `known`, so that a flood of them evicts no real game.
    absent: RefCell<Cache<GameId, u64>>,
    key_filter: KeyFilter,
    /// The sequence of the latest message that has asked.
    newest: Cell<u64>,
    /// One read per id at a time. The guesses that queue behind it then find its answer cached.
    read_locks: RefCell<HashMap<GameId, Rc<ReadLock>>>,
}

/// It holds when the last read found the game's record unreadable, and why.
type ReadLock = Mutex<Option<(Instant, String)>>;

impl Registry {
    pub fn new() -> Self {
        Self {
            known: RefCell::new(Cache::new(KNOWN_WEIGHT)),
            absent: RefCell::new(Cache::new(ABSENT_GAMES)),
            key_filter: KeyFilter::default(),
            newest: Cell::new(0),
            read_locks: RefCell::default(),
        }
    }

    /// Looks up the game of the message at `sequence`, without asking the broker.
    pub fn cached(&self, id: &GameId, sequence: u64) -> Cached {
        self.newest.update(|newest| newest.max(sequence));
        if let Some(game) = self.known.borrow_mut().get(id) {
            return Cached::Game(game);
        }
        match self.absent.borrow_mut().get(id) {
            Some(absent_through) if sequence <= absent_through => Cached::NoGame,
            _ => Cached::Miss,
        }
    }

    /// The game that the message at `sequence` names. See [`Cached`].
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
            .read_locks
            .borrow_mut()
            .entry(id.clone())
            .or_default()
            .clone();
        let found = self.read_in_turn(js, id, sequence, &lock).await;
        // Two means the map and this call, so nobody else is waiting.
        if Rc::strong_count(&lock) == 2 {
            self.read_locks.borrow_mut().remove(id);
        }
        found
    }

    /// The guesses that queued behind a read of a bad record share its fault. If each read it
    /// again, one after the other, they would keep every other game's guesses out of the window.
    async fn read_in_turn(
        &self,
        js: &JetStream,
        id: &GameId,
        sequence: u64,
        lock: &ReadLock,
    ) -> Result<Option<Rc<Registered>>, Fault> {
        let queued_at = Instant::now();
        let mut last_failure = lock.lock().await;
        if let Some((failed_at, cause)) = &*last_failure
            && *failed_at > queued_at
        {
            let cause = cause.clone();
            return Err(Fault::JustUnreadable { cause });
        }
        let found = self.cached_or_read(js, id, sequence).await;
        let fault = found.as_ref().err();
        let fault = fault.filter(|fault| fault.is_about_one_record());
        *last_failure = fault.map(|fault| (Instant::now(), fault.to_string()));
        found
    }

    async fn cached_or_read(
        &self,
        js: &JetStream,
        id: &GameId,
        sequence: u64,
    ) -> Result<Option<Rc<Registered>>, Fault> {
        loop {
            match self.cached(id, sequence) {
                Cached::Game(game) => return Ok(Some(game)),
                Cached::NoGame => return Ok(None),
                Cached::Miss => self.read_into_cache(js, id).await?,
            }
        }
    }

    async fn read_into_cache(&self, js: &JetStream, id: &GameId) -> Result<(), Fault> {
        // A game that is not there now will start after every message that has been seen so far.
        let absent_through = self.newest.get();
        let Some(record) = bucket::load(js, id).await? else {
            self.key_filter.count_absent();
            self.absent.borrow_mut().put(id.clone(), absent_through, 1);
            return Ok(());
        };
        let game = Registered::new(&record).map_err(|problem| Fault::Unplayable {
            game: id.clone(),
            problem: problem.into(),
        })?;
        let weight = GAME_WEIGHT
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

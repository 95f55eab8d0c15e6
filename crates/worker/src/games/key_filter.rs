//! Which games exist, for a worker that is flooded with guesses for ones that do not.
//!
//! Making sure that one game is absent takes two round trips. So once that has happened often, the
//! worker reads all of the bucket's keys into a Bloom filter with one hash. Bringing that up to
//! date once then answers for every guess in hand.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};

use scoring_client::{GameId, Stream};
use tokio::sync::Mutex;
use tracing::debug;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect};

/// Fewer absent games than this are not worth reading the whole bucket for.
const FLOOD: u32 = 256;

/// The filter's size, which is 1 MiB. An absent game that shares its bit with a real one only costs
/// the two round trips.
const BITS: usize = 8 << 20;

#[derive(Default)]
pub struct KeyFilter {
    absent_games: Cell<u32>,
    /// `None` until there is a flood.
    keys: Mutex<Option<Keys>>,
}

struct Keys {
    bucket: Follower,
    bits: Bits,
    /// Every game that a guess up to this sequence can belong to has its bit set.
    complete_through: u64,
}

struct Bits {
    /// Keeps a publisher from choosing ids that share their bits with real games.
    salt: u64,
    bytes: Vec<u8>,
}

impl KeyFilter {
    /// Notes that a game was looked up and is not there.
    pub fn count_absent(&self) {
        self.absent_games.update(|count| count.saturating_add(1));
    }

    /// Whether the guess at `sequence` surely has no game. `newest` is the sequence of the latest
    /// guess that the worker has seen, which may grow while this waits for its turn.
    pub async fn rules_out(
        &self,
        js: &JetStream,
        id: &GameId,
        sequence: u64,
        newest: &Cell<u64>,
    ) -> bool {
        let mut slot = self.keys.lock().await;
        if self.absent_games.get() < FLOOD {
            return false;
        }
        let keys = slot.get_or_insert_with(|| Keys::new(js));
        if keys.complete_through < sequence
            && let Err(fault) = keys.catch_up(js, newest.get()).await
        {
            debug!("looking games up one by one: {fault}");
            self.absent_games.set(0);
            *slot = None;
            return false;
        }
        !keys.bits.may_have(&js.names().game(id))
    }
}

impl Keys {
    fn new(js: &JetStream) -> Self {
        let every_key = format!("{}.>", js.names().root(Stream::Games));
        Self {
            bucket: Follower::new(Stream::Games, every_key),
            bits: Bits {
                salt: fastrand::u64(..),
                bytes: vec![0; BITS / 8],
            },
            complete_through: 0,
        }
    }

    /// A game that is not in the bucket now will start after `newest_guess`.
    async fn catch_up(&mut self, js: &JetStream, newest_guess: u64) -> Result<(), Fault> {
        let position = inspect::position(js, Stream::Games).await?;
        if self.bucket.cursor() < position {
            self.bucket
                .exhaust(js, |item| self.bits.add(item.subject))
                .await?;
        }
        // The filter takes every subject, so a reading that stops short has missed something.
        if self.bucket.cursor() < position {
            return Err(checked_read::unreadable(
                js,
                Stream::Games,
                format_args!("message {position}"),
            ));
        }
        self.complete_through = newest_guess;
        Ok(())
    }
}

impl Bits {
    fn add(&mut self, key: &str) {
        let (byte, mask) = self.place(key);
        self.bytes[byte] |= mask;
    }

    fn may_have(&self, key: &str) -> bool {
        let (byte, mask) = self.place(key);
        self.bytes[byte] & mask != 0
    }

    fn place(&self, key: &str) -> (usize, u8) {
        let mut hasher = DefaultHasher::new();
        (self.salt, key).hash(&mut hasher);
        let bit = hasher.finish() as usize % BITS;
        (bit / 8, 1 << (bit % 8))
    }
}

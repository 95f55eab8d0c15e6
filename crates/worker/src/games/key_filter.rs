//! Which games exist, for a worker that is flooded with guesses for ones that do not.
//!
//! Making sure that a game is absent takes two round trips. So once that has happened often, the
//! worker reads the bucket's keys instead, and one catch-up then answers for every guess in hand.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{GameId, Stream};
use tokio::sync::Mutex;
use tracing::debug;

use crate::broker::checked_read;
use crate::broker::follower::Follower;
use crate::broker::inspect;

/// Fewer absent games than this are not worth reading the whole bucket for.
const FLOOD: u32 = 256;

/// A key sets one of this many bits, in 1 MiB. A shared bit only costs an absent game its own round
/// trips.
const BITS: usize = 8 << 20;

#[derive(Default)]
pub struct KeyFilter {
    misses: Cell<u32>,
    keys: Mutex<Option<Keys>>,
}

struct Keys {
    bucket: Follower,
    /// The bucket's sequence of the last key that was read.
    read: u64,
    /// Every game that starts before this guess has its bit set.
    as_of: u64,
    hasher: RandomState,
    bits: Vec<u8>,
}

impl KeyFilter {
    pub fn count_miss(&self) {
        self.misses.update(|misses| misses.saturating_add(1));
    }

    /// Whether the guess at `sequence` surely has no game. `newest` is the latest guess that the
    /// worker has seen.
    pub async fn rules_out(
        &self,
        js: &JetStream,
        id: &GameId,
        sequence: u64,
        newest: &Cell<u64>,
    ) -> bool {
        let mut slot = self.keys.lock().await;
        if self.misses.get() < FLOOD {
            return false;
        }
        let keys = slot.get_or_insert_with(|| Keys::new(js));
        if keys.as_of < sequence
            && let Err(fault) = keys.catch_up(js, newest.get()).await
        {
            debug!("looking games up one by one: {fault}");
            self.misses.set(0);
            *slot = None;
            return false;
        }
        let (byte, mask) = bit(&keys.hasher, &js.names().game(id));
        keys.bits[byte] & mask == 0
    }
}

impl Keys {
    fn new(js: &JetStream) -> Self {
        let bucket = Follower::new(
            Stream::Games,
            format!("{}.>", js.names().root(Stream::Games)),
        );
        Self {
            bucket,
            read: 0,
            as_of: 0,
            hasher: RandomState::new(),
            bits: vec![0; BITS / 8],
        }
    }

    async fn catch_up(&mut self, js: &JetStream, newest: u64) -> Result<(), Fault> {
        let last = inspect::position(js, Stream::Games).await?;
        if self.read < last {
            self.bucket
                .exhaust(js, |item| {
                    let (byte, mask) = bit(&self.hasher, item.subject);
                    self.bits[byte] |= mask;
                    self.read = item.sequence;
                })
                .await?;
        }
        if self.read < last {
            return Err(checked_read::unreadable(
                js,
                Stream::Games,
                format_args!("message {last}"),
            ));
        }
        self.as_of = newest;
        Ok(())
    }
}

fn bit(hasher: &RandomState, key: &str) -> (usize, u8) {
    let at = hasher.hash_one(key) as usize % BITS;
    (at / 8, 1 << (at % 8))
}

//! Pairs archived results with their guesses.
//!
//! An archive is not in the guesses' order, so the two cannot be read side by side. Instead each
//! guess claims the result that it deserves, by a hash. Like any pairing this only saves asking the
//! broker: whatever is left unclaimed is still checked.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use futures_util::TryStreamExt;
use scoring_client::GameId;
use tokio::sync::OnceCell;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::games::archive;
use crate::model::archive::{Archive, Holds, Volume};
use crate::model::outcome::{Origin, Write};
use crate::model::record::Record;
use crate::model::segment::Row;

#[derive(Default)]
pub struct Claims(RefCell<HashMap<GameId, Rc<OnceCell<Unclaimed>>>>);

/// The results of one archive that no guess has claimed so far.
struct Unclaimed {
    volumes: Vec<Volume>,
    hasher: RandomState,
    hashes: RefCell<HashSet<u64>>,
}

/// The results of one archive that have been claimed.
pub struct Claimed(Option<Unclaimed>);

impl Claims {
    /// Says whether the archive has this very result for this very guess.
    pub async fn claim(
        &self,
        js: &JetStream,
        (game, archive): (&GameId, &Archive),
        due: &Write,
        origin: Origin,
    ) -> Result<bool, Fault> {
        let slot = self.0.borrow_mut().entry(game.clone()).or_default().clone();
        let unclaimed = slot
            .get_or_try_init(|| Unclaimed::read(js, game, archive))
            .await?;
        let hash = unclaimed.hash(origin.sequence, &due.subject, &due.body);
        let mut hashes = unclaimed.hashes.borrow_mut();
        let was_there = hashes.remove(&hash);
        if hashes.is_empty() {
            hashes.shrink_to_fit();
        }
        Ok(was_there)
    }

    pub fn take(&self, record: &Record) -> Claimed {
        let slot = self.0.borrow_mut().remove(record.id());
        let unclaimed = slot.and_then(Rc::into_inner).and_then(OnceCell::into_inner);
        Claimed(unclaimed.filter(|unclaimed| unclaimed.volumes == record.volumes()))
    }
}

impl Claimed {
    pub fn has(&self, row: &Row) -> bool {
        let is_claimed = |left: &Unclaimed| !left.hashes.borrow().contains(&left.hash_of(row));
        self.0.as_ref().is_some_and(is_claimed)
    }
}

impl Unclaimed {
    async fn read(js: &JetStream, game: &GameId, archive: &Archive) -> Result<Self, Fault> {
        let mut all = Self {
            volumes: archive.volumes.clone(),
            hasher: RandomState::new(),
            hashes: RefCell::default(),
        };
        for (_, volume) in archive.volumes_of(Holds::Results) {
            let mut segments = archive::segments(js, game, volume);
            while let Some(rows) = segments.try_next().await? {
                let hashes: Vec<u64> = rows.iter().map(|row| all.hash_of(row)).collect();
                all.hashes.get_mut().extend(hashes);
            }
        }
        Ok(all)
    }

    fn hash_of(&self, row: &Row) -> u64 {
        let guess = row.guess.unwrap_or_default();
        self.hash(guess.sequence, &row.subject, &row.body)
    }

    fn hash(&self, guess_sequence: u64, subject: &str, body: &[u8]) -> u64 {
        self.hasher.hash_one((guess_sequence, subject, body))
    }
}

//! The games that wait for a person: those that are held, overdue or unreadable.
//!
//! They are read from the bucket and not through the API, so that they show with no worker running.

use std::collections::{BTreeMap, BTreeSet};

use scoring_client::GameId;
use time::{Duration, OffsetDateTime};

use super::snapshot::HeldGame;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::bucket;
use crate::model::settling::{self, Awaits};

/// How many games are named for each code of hold.
const NAMED: usize = 10;

/// Workers end a game within a second of its deadline, or within an election.
const GRACE: Duration = Duration::seconds(10);

pub struct StuckGames {
    bucket: Follower,
    /// These go by subject, which is all that a deleted or unreadable record has.
    held: BTreeMap<String, HeldGame>,
    deadlines: BTreeMap<String, (OffsetDateTime, GameId)>,
    unreadable: BTreeSet<String>,
    /// Whether the broker has passed over a record that it cannot read from its disk.
    has_damage: bool,
}

impl StuckGames {
    pub fn new(js: &JetStream) -> Self {
        Self {
            bucket: bucket::follower(js),
            held: BTreeMap::new(),
            deadlines: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            has_damage: false,
        }
    }

    /// The bucket's sequence up to which it has been read.
    pub fn read_through(&self) -> u64 {
        self.bucket.cursor()
    }

    /// Reads the records that have changed since the last call.
    pub async fn catch_up(&mut self, js: &JetStream) -> Result<(), Fault> {
        let note = |item: Item<'_>| {
            self.held.remove(item.subject);
            self.deadlines.remove(item.subject);
            self.unreadable.remove(item.subject);
            match bucket::read(&item) {
                Ok(None) => {}
                Ok(Some(record)) if record.rules().is_ok() => {
                    if let Some(time) = settling::awaits(&record).and_then(Awaits::deadline) {
                        let deadline = (time, record.id().clone());
                        self.deadlines.insert(item.subject.to_owned(), deadline);
                    }
                    if let Some(held) = record.held() {
                        let game = record.id().clone();
                        let held = HeldGame { game, held };
                        self.held.insert(item.subject.to_owned(), held);
                    }
                }
                _ => {
                    self.unreadable.insert(item.subject.to_owned());
                }
            }
        };
        self.has_damage = match self.bucket.exhaust(js, note).await {
            Ok(()) => false,
            Err(fault) if fault.is_about_one_record() => true,
            Err(fault) => return Err(fault),
        };
        Ok(())
    }

    pub fn held_by_code(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for game in self.held.values() {
            *counts.entry(game.held.code.clone()).or_default() += 1;
        }
        counts
    }

    /// The first few by id for each code, so that many reviews do not hide a loss.
    pub fn first_held(&self) -> Vec<HeldGame> {
        let mut first = Vec::new();
        for code in self.held_by_code().into_keys() {
            let with_code = self.held.values().filter(|game| game.held.code == code);
            first.extend(with_code.take(NAMED).cloned());
        }
        first
    }

    /// How many games should have ended by now, and the few that have waited longest.
    pub fn overdue(&self, now: OffsetDateTime) -> (u64, Vec<GameId>) {
        let is_overdue = |(deadline, _): &&(OffsetDateTime, _)| now - *deadline > GRACE;
        let mut overdue: Vec<_> = self.deadlines.values().filter(is_overdue).collect();
        overdue.sort_by_key(|(deadline, _)| *deadline);
        let first = overdue.iter().take(NAMED).map(|(_, game)| game.clone());
        (overdue.len() as u64, first.collect())
    }

    pub fn unreadable(&self) -> u64 {
        self.unreadable.len() as u64 + u64::from(self.has_damage)
    }
}

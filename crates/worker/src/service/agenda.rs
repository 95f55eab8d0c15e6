//! The games that await something, as the settler knows them from following the bucket.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use scoring_client::GameId;
use time::OffsetDateTime;
use tokio::time::Instant;
use tracing::warn;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::bucket;
use crate::model::record::Record;
use crate::model::settling::{self, Awaits, Progress, Step};
use scoring_service::telemetry::metrics::Metrics;

/// A game that has failed for this long is held for it, and is tried only as often.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long a game that has failed, or that another worker is just publishing, is left alone.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Agenda {
    bucket: Follower,
    /// By their subjects, which is all that a deleted or unreadable record has.
    games: BTreeMap<String, Entry>,
    unreadable: BTreeSet<String>,
    /// Whether the broker has a record that it cannot read at all, and so does not name.
    has_skipped_one: bool,
}

struct Entry {
    id: GameId,
    awaits: Option<Awaits>,
    /// The code of its hold.
    held: Option<String>,
    /// When the game's record last changed, in nanoseconds since 1970.
    since: i64,
    not_before: Option<Instant>,
    failing_since: Option<Instant>,
}

impl Agenda {
    pub fn new(js: &JetStream) -> Self {
        Self {
            bucket: bucket::follower(js),
            games: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            has_skipped_one: false,
        }
    }

    pub async fn catch_up(&mut self, js: &JetStream) -> Result<(), Fault> {
        let note = |item: Item<'_>| {
            let earlier = self.games.remove(item.subject);
            self.unreadable.remove(item.subject);
            match bucket::read(&item) {
                Ok(Some(record)) if record.rules().is_err() => {
                    warn!(game = %record.id(), "the game's secret does not suit its rules");
                    self.unreadable.insert(item.subject.to_owned());
                }
                Ok(record) => {
                    let entry = record.and_then(|record| Entry::new(&record, item.stamp, earlier));
                    self.games
                        .extend(entry.map(|entry| (item.subject.to_owned(), entry)));
                }
                Err(fault) => {
                    warn!("{fault}");
                    self.unreadable.insert(item.subject.to_owned());
                }
            }
        };
        match self.bucket.catch_up(js, note).await {
            Ok(_) => self.has_skipped_one = false,
            Err(fault) if fault.is_about_one_record() => {
                if !std::mem::replace(&mut self.has_skipped_one, true) {
                    warn!("{fault}");
                }
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    /// The bucket's sequence of the last change to a game that has been read.
    pub fn read_through(&self) -> u64 {
        self.bucket.cursor()
    }

    pub fn has_games_to_examine(&self) -> bool {
        let needs_proof = |entry: &Entry| entry.awaits.and_then(Awaits::proof).is_some();
        self.games.values().any(needs_proof)
    }

    /// The earliest deadline of a game that is still open.
    pub fn first_deadline(&self) -> Option<OffsetDateTime> {
        let deadline = |entry: &Entry| entry.awaits?.deadline();
        self.games.values().filter_map(deadline).min()
    }

    /// What the games await that are not being left alone.
    pub fn awaited(&self) -> impl Iterator<Item = Awaits> {
        self.ready().filter_map(|entry| entry.awaits)
    }

    /// Up to `most` games whose next step is `step`, in a random order.
    pub fn due(&self, step: Step, progress: Progress, most: usize) -> Vec<GameId> {
        let is_due =
            |entry: &&Entry| entry.awaits.and_then(|awaits| awaits.due(progress)) == Some(step);
        let mut due: Vec<_> = self.ready().filter(is_due).collect();
        fastrand::shuffle(&mut due);
        due.into_iter()
            .take(most)
            .map(|entry| entry.id.clone())
            .collect()
    }

    pub fn note_failures(&mut self, js: &JetStream, games: Vec<GameId>) {
        let now = Instant::now();
        for id in games {
            if let Some(entry) = self.games.get_mut(&js.names().game(&id)) {
                let since = *entry.failing_since.get_or_insert(now);
                entry.not_before = Some(now + (now - since).clamp(PAUSE, PATIENCE));
            }
        }
    }

    pub fn has_failed_for_long(&self, js: &JetStream, id: &GameId) -> bool {
        let entry = self.games.get(&js.names().game(id));
        let since = entry.and_then(|entry| entry.failing_since);
        since.is_some_and(|since| since.elapsed() >= PATIENCE)
    }

    pub fn report(&self, js: &JetStream, now: OffsetDateTime, metrics: &Metrics) {
        let overdue = self
            .first_deadline()
            .map(|first| (now - first).as_seconds_f64());
        metrics.oldest_overdue.set(overdue.unwrap_or(0.0).max(0.0));
        let closing = self.games.values().filter(|entry| entry.is_closing());
        let oldest = closing.map(|entry| js.nats().age(entry.since)).max();
        metrics
            .oldest_closing
            .set(oldest.unwrap_or_default().as_secs_f64());
        metrics.show_holds(
            self.games
                .values()
                .filter_map(|entry| entry.held.as_deref()),
        );
        let unreadable = self.unreadable.len() + usize::from(self.has_skipped_one);
        metrics.unreadable_games.set(unreadable as i64);
    }

    fn ready(&self) -> impl Iterator<Item = &Entry> {
        let now = Instant::now();
        let is_ready = move |entry: &&Entry| entry.not_before.is_none_or(|time| time <= now);
        self.games.values().filter(is_ready)
    }
}

impl Entry {
    fn is_closing(&self) -> bool {
        matches!(self.awaits, Some(Awaits::Outcomes { .. }))
    }

    /// `None` for a game that needs neither the settler nor an operator.
    fn new(record: &Record, since: i64, earlier: Option<Self>) -> Option<Self> {
        let awaits = settling::awaits(record);
        let held = record.held().map(|held| held.code);
        if awaits.is_none() && held.is_none() {
            return None;
        }
        let still_awaits = |earlier: &Self| earlier.awaits == awaits;
        Some(Self {
            id: record.id().clone(),
            awaits,
            held,
            since,
            not_before: record.is_decided().then(|| Instant::now() + PAUSE),
            failing_since: earlier
                .filter(still_awaits)
                .and_then(|earlier| earlier.failing_since),
        })
    }
}

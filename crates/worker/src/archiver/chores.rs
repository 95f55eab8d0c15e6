//! The games that the archiver has something to do for, as it knows them from following the bucket.

use std::collections::BTreeMap;
use std::time::Duration;

use scoring_client::GameId;
use tokio::time::Instant;

use super::gathering::Results;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::inspect;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::bucket;
use crate::model::archive::{Archive, Holds, Subjects};
use crate::model::housekeeping::Pauses;
use scoring_service::broker::mark;
use crate::model::record::Record;

/// How long a game that cannot go on is left alone, at first and at most.
const SHORTEST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

/// A notice makes every worker read its games again, so there are only so many per pause.
const NOTICES_PER_PAUSE: u32 = 3;

/// The broker's clock is read this often, and estimated in between.
const CLOCK_LIFE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub struct Schedule {
    pub archive_after: Option<Duration>,
    /// The results' horizon. An archive must not keep what the stream would have dropped.
    pub forget_after: Option<Duration>,
    pub pauses: Pauses,
}

#[derive(Clone)]
pub enum Chore {
    Pack,
    Clear(Archive),
    Forget,
}

pub struct Chores {
    bucket: Follower,
    /// What the entries were made by.
    schedule: Option<Schedule>,
    /// By their subjects, which is all that a deleted record has.
    games: BTreeMap<String, Entry>,
    last_notice: Option<Instant>,
    /// The broker's time as a stamp, and when that was read. This machine's clock may be wrong, and
    /// must not have a game forgotten early.
    clock: Option<(i64, Instant)>,
}

struct Entry {
    results: Results,
    chore: Chore,
    /// The chore is due `after` this stamp.
    since: i64,
    after: Duration,
    seen_at: Instant,
    /// When this worker gave a notice that takes the game in.
    noticed_at: Option<Instant>,
    not_before: Instant,
    delay: Duration,
}

impl Chores {
    pub fn new(js: &JetStream) -> Self {
        Self {
            bucket: bucket::follower(js),
            schedule: None,
            games: BTreeMap::new(),
            last_notice: None,
            clock: None,
        }
    }

    pub async fn catch_up(&mut self, js: &JetStream, schedule: Schedule) -> Result<(), Fault> {
        if self.schedule != Some(schedule) {
            *self = Self::new(js);
            self.schedule = Some(schedule);
        }
        let note = |item: Item<'_>| {
            self.games.remove(item.subject);
            if let Ok(Some(record)) = bucket::read(&item)
                && let Some(entry) = Entry::new(js, record, item.stamp, schedule)
            {
                self.games.insert(item.subject.to_owned(), entry);
            }
        };
        match self.bucket.catch_up(js, note).await {
            // The settler reports a record that cannot be read.
            Err(fault) if !fault.is_about_one_record() => return Err(fault),
            _ => {}
        }
        let is_fresh = |(_, read_at): (_, Instant)| read_at.elapsed() < CLOCK_LIFE;
        if !self.games.is_empty() && !self.clock.is_some_and(is_fresh) {
            let now = inspect::broker_clock(js).await?;
            self.clock = Some((mark::stamp_at(now), Instant::now()));
        }
        Ok(())
    }

    /// The chores that can be done now. The oldest comes first.
    pub fn due(&self) -> Vec<(Results, Chore)> {
        let is_due = |entry: &&Entry| !entry.awaits_notice() && self.wait(entry).is_zero();
        let mut due: Vec<&Entry> = self.games.values().filter(is_due).collect();
        due.sort_by_key(|entry| entry.since);
        let chore = |entry: &Entry| (entry.results.clone(), entry.chore.clone());
        due.into_iter().map(chore).collect()
    }

    pub fn idle_for(&self) -> Duration {
        let waits = self.games.values().map(|entry| self.wait(entry));
        waits.min().unwrap_or(Duration::MAX)
    }

    /// The longest that a game has been ready to be packed, or has waited to be cleared.
    pub fn overdue_for(&self) -> Duration {
        let overdue = |entry: &Entry| self.age(entry).saturating_sub(entry.after);
        self.games.values().map(overdue).max().unwrap_or_default()
    }

    pub fn needs_notice(&self) -> bool {
        let mut entries = self.games.values().filter(|it| it.awaits_notice());
        entries.any(|entry| self.notice_due_at(entry) <= Instant::now())
    }

    /// Notes a notice that was sent at `sent_at`, and is stored now.
    pub fn note_notice(&mut self, sent_at: Instant) {
        let (now, pauses) = (Instant::now(), self.pauses());
        self.last_notice = Some(now);
        for entry in self.games.values_mut() {
            if entry.seen_at + pauses.before_notice <= sent_at {
                entry.noticed_at.get_or_insert(now);
            }
        }
    }

    pub fn put_off(&mut self, js: &JetStream, game: &GameId) {
        if let Some(entry) = self.games.get_mut(&js.names().game(game)) {
            entry.not_before = Instant::now() + entry.delay;
            entry.delay = LONGEST_DELAY.min(entry.delay * 2);
        }
    }

    /// How long it is until the game's next step.
    fn wait(&self, entry: &Entry) -> Duration {
        let now = Instant::now();
        let due_at = match (&entry.chore, entry.noticed_at) {
            (Chore::Clear(archive), _) if archive.subjects == Subjects::Going => now,
            (Chore::Clear(_), None) => self.notice_due_at(entry),
            (Chore::Clear(_), Some(noticed_at)) => noticed_at + self.pauses().after_notice,
            _ => now + entry.after.saturating_sub(self.age(entry)),
        };
        due_at.max(entry.not_before) - now
    }

    fn age(&self, entry: &Entry) -> Duration {
        let Some((then, read_at)) = self.clock else {
            return Duration::ZERO;
        };
        let now = then + read_at.elapsed().as_nanos() as i64;
        Duration::from_nanos((now - entry.since).max(0).unsigned_abs())
    }

    fn notice_due_at(&self, entry: &Entry) -> Instant {
        let pauses = self.pauses();
        let gap = pauses.after_notice / NOTICES_PER_PAUSE;
        let earliest = entry.seen_at + pauses.before_notice;
        self.last_notice
            .map_or(earliest, |last| earliest.max(last + gap))
    }

    fn pauses(&self) -> Pauses {
        self.schedule
            .expect("there are no entries without one")
            .pauses
    }
}

impl Entry {
    /// `changed_at` is when the record was stored. `None` for a game that needs nothing.
    fn new(js: &JetStream, record: Record, changed_at: i64, schedule: Schedule) -> Option<Self> {
        let (stream, filter) = record.subjects(js.names(), Holds::Results);
        let game = record.id().clone();
        let pauses = schedule.pauses.before_notice + schedule.pauses.after_notice;
        let (chore, since, after) = match record.archive {
            None if record.settled => (Chore::Pack, changed_at, schedule.archive_after?),
            None => return None,
            Some(archive) if archive.subjects != Subjects::Gone => {
                (Chore::Clear(archive), changed_at, pauses)
            }
            Some(archive) => (Chore::Forget, archive.newest()?, schedule.forget_after?),
        };
        Some(Self {
            results: Results {
                game,
                stream,
                filter,
            },
            chore,
            since,
            after,
            seen_at: Instant::now(),
            noticed_at: None,
            not_before: Instant::now(),
            delay: SHORTEST_DELAY,
        })
    }

    fn awaits_notice(&self) -> bool {
        let is_new = matches!(&self.chore, Chore::Clear(it) if it.subjects == Subjects::Kept);
        is_new && self.noticed_at.is_none()
    }
}

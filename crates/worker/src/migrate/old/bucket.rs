//! Reads the key-value bucket, once nobody can write to it.

use scoring_client::Stream;
use scoring_service::broker::bulk::{BulkReader, EVERYTHING, StreamRange};
use scoring_service::broker::config::Period;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::broker::{checked_read, inspect};
use serde::Deserialize;

use super::OldStream;
use super::record::GameRecord;
use super::rewind::Rewind;

#[derive(Default)]
pub struct Bucket {
    /// Oldest first.
    pub records: Vec<GameRecord>,
    /// The keys that hold something other than a game.
    pub unreadable: Vec<String>,
    /// Every time that the workers found that the guess stream had gone back.
    pub rewinds: Vec<Rewind>,
    /// The workers had looked for lost guesses up to this sequence, and held the games of any.
    pub checked_through: u64,
    pub archive_after: Period,
}

/// The key `broker.ledger`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ledger {
    /// Newest first.
    checkpoints: Vec<LossCheck>,
    rewinds: Vec<Rewind>,
    /// A loss that had been noticed, and not yet written into all of the games.
    setback: Option<PendingLoss>,
}

#[derive(Deserialize)]
struct LossCheck {
    through: u64,
}

#[derive(Deserialize)]
struct PendingLoss {
    rewind: Option<Rewind>,
    has_lost_records: bool,
}

/// The key `broker.archive`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ArchiveSettings {
    archive_after: Period,
}

impl Bucket {
    pub async fn read(js: &JetStream, dialer: &Dialer) -> Result<Self, BrokerFault> {
        let js = &OldStream::Bucket.on(js);
        let (last, info) = inspect::position_and_info(js, Stream::Other).await?;
        let part = StreamRange {
            stream: Stream::Other,
            sequences: 1..=last,
            filter: EVERYTHING.to_owned(),
        };
        let root = format!("{}.", js.names().root(Stream::Other));
        let (mut bucket, mut ledger) = (Self::default(), Ledger::default());
        let mut unread = info.state.messages;
        let mut reader = BulkReader::start(js, &OldStream::Bucket.through(dialer), part);
        while let Some(stored) = reader.next().await? {
            unread = unread.saturating_sub(1);
            match stored.subject.strip_prefix(&root).unwrap_or_default() {
                "broker.ledger" => ledger = stored.json().unwrap_or_default(),
                "broker.archive" => {
                    let settings: ArchiveSettings = stored.json().unwrap_or_default();
                    bucket.archive_after = settings.archive_after;
                }
                // No game's key has a dot in it, and deleting a key leaves an empty message.
                key if key.contains('.') || stored.payload.is_empty() => {}
                key => match GameRecord::read(&stored) {
                    Some(record) => bucket.records.push(record),
                    None => bucket.unreadable.push(key.to_owned()),
                },
            }
        }
        if unread > 0 {
            return Err(checked_read::unreadable(js, Stream::Other, "every game"));
        }
        bucket.apply_ledger(ledger);
        bucket.sort_by_age();
        Ok(bucket)
    }

    fn apply_ledger(&mut self, ledger: Ledger) {
        self.checked_through = ledger.checkpoints.first().map_or(0, |it| it.through);
        let in_records = self.records.iter().flat_map(|record| &record.rewinds);
        self.rewinds = in_records.copied().chain(ledger.rewinds).collect();
        self.rewinds.sort_unstable();
        self.rewinds.dedup();

        let Some(setback) = ledger.setback else {
            return;
        };
        for record in &mut self.records {
            if let Some(rewind) = setback.rewind.filter(|it| !record.rewinds.contains(it)) {
                record.rewind(rewind);
            }
            if setback.has_lost_records {
                record.note_possible_loss(LOST_RECORDS);
            }
        }
    }

    /// Sorts the games, oldest first, and estimates their creation times, which records lack. A
    /// game was created no later than its record's last change, and before the next game was.
    fn sort_by_age(&mut self) {
        let age = |it: &GameRecord| (it.start.unwrap_or(u64::MAX), it.created, it.id().clone());
        self.records.sort_by_cached_key(age);
        for index in (1..self.records.len()).rev() {
            let just_before = self.records[index].created_by - time::Duration::NANOSECOND;
            let older = &mut self.records[index - 1];
            older.created_by = older.created_by.min(just_before);
        }
    }
}

/// Why a game is held if the bucket has gone back.
pub const LOST_RECORDS: &str =
    "the games bucket went back, so a close, a cancel or a ruling may be lost";

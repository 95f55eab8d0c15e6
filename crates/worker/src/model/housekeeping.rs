//! What the workers share about archiving. It is one key in the games bucket.

use std::collections::BTreeMap;
use std::time::Duration;

use scoring_client::Stream;
use serde::{Deserialize, Serialize};

use super::config::Period;
use super::mark::Mark;

/// A worker stores a game's outcome only this soon after it has looked for notices.
pub const LEASE: Duration = Duration::from_secs(3);

/// A lease, and as long again for a write that was sent at its end.
const SHORTEST_PAUSE: Duration = Duration::from_secs(6);

/// By default a server syncs every two minutes, so after this long a message is on its disk.
pub const ON_DISK_AFTER: Duration = Duration::from_secs(360);

/// A power loss can then no longer take the archive and keep the removal.
const LONGEST_PAUSE: Duration = ON_DISK_AFTER;

/// A leader that is cut off from its cluster goes on answering for up to twenty seconds.
const STALE_ANSWERS: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Housekeeping {
    /// How long after it has settled a game is archived, if at all.
    pub archive_after: Period,
    /// Goes up to have every worker read its games' records again.
    pub notices: u64,
    pub cleared: Cleared,
    /// A removal that has been begun, and is not yet counted in `cleared`.
    pub purge: Option<Purge>,
    /// Fields from a later release, which an update by this one must not lose.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
    /// The bucket's sequence of the version that was read, or 0 if there has never been one.
    #[serde(skip)]
    pub revision: u64,
}

/// How many messages archiving has removed from each stream. Any other removal is a loss.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cleared(BTreeMap<usize, u64>);

/// One step of a removal: the messages that match a filter, up to one of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Purge {
    /// Its index in [`Stream::ALL`].
    pub stream: usize,
    pub filter: String,
    pub last: Mark,
    pub messages: u64,
}

/// The waits between marking a game as archived and removing its subjects.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pauses {
    /// After this long, no server gives out the record from before the mark.
    pub before_notice: Duration,
    /// After this long, no write is on its way from a worker that has missed the notice.
    pub after_notice: Duration,
}

impl Housekeeping {
    /// `revision` is where the bucket has `body`. What cannot be read counts as empty.
    pub fn read(body: &[u8], revision: u64) -> Self {
        Self {
            revision,
            ..serde_json::from_slice(body).unwrap_or_default()
        }
    }

    /// If not, no game has ever been archived or forgotten.
    pub fn is_in_use(&self) -> bool {
        self.revision > 0
    }

    /// Counts the purge that has been begun as done.
    pub fn count_purge(&mut self) {
        if let Some(purge) = self.purge.take() {
            *self.cleared.0.entry(purge.stream).or_default() += purge.messages;
        }
    }
}

impl Cleared {
    pub fn from(&self, stream: Stream) -> u64 {
        self.0.get(&(stream as usize)).copied().unwrap_or(0)
    }

    pub fn since(&self, before: &Self, stream: Stream) -> u64 {
        self.from(stream).saturating_sub(before.from(stream))
    }
}

impl Pauses {
    pub fn new(archive_after: Duration, replicas: u8) -> Self {
        let stale = match replicas {
            0 | 1 => Duration::ZERO,
            _ => STALE_ANSWERS,
        };
        Self {
            before_notice: stale,
            after_notice: stale + archive_after.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_makes_the_pause_shorter_than_a_lease_and_a_write() {
        let seconds = |after, replicas| {
            let pauses = Pauses::new(Duration::from_secs(after), replicas);
            [pauses.before_notice, pauses.after_notice].map(|pause| pause.as_secs())
        };
        assert_eq!(seconds(0, 1), [0, 6]);
        assert_eq!(seconds(86_400, 1), [0, 360]);
        assert_eq!(seconds(1, 3), [30, 36]);
    }

    #[test]
    fn a_purge_is_counted_once() {
        let purge = br#"{"purge": {"stream": 1, "filter": "f", "messages": 7,
            "last": {"sequence": 9, "stamp": 1}}, "cleared": {"1": 3}, "later": true}"#;
        let mut housekeeping = Housekeeping::read(purge, 5);
        housekeeping.count_purge();
        housekeeping.count_purge();
        assert_eq!(housekeeping.cleared.from(Stream::Results), 10);
        assert_eq!(housekeeping.cleared.from(Stream::Sealed), 0);
        assert_eq!(serde_json::json!(housekeeping)["later"], true);
    }
}

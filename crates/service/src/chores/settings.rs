//! `--archive-after`, which `worker init` stores in the books.

use std::time::Duration;

use async_nats::HeaderMap;
use scoring_client::jetstream::Stored;
use scoring_client::{Namespace, Stream, to_json};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::books;
use crate::broker::checked_read;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::setup::quantity;

/// A subscriber gets a new setting before the stream has stored it, so a referee waits this long
/// before reading it.
pub const STORED_WITHIN: Duration = Duration::from_millis(250);

/// How long a referee may keep using a setting that has been replaced.
const HEEDED_WITHIN: Duration = Duration::from_secs(5);

/// How long a settled game keeps its subjects by id. With `None`, for ever.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ArchiveAfter(pub Option<Duration>);

/// What a namespace has until it is given a setting.
impl Default for ArchiveAfter {
    fn default() -> Self {
        Self(Some(Duration::from_secs(24 * 3600)))
    }
}

impl std::str::FromStr for ArchiveAfter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if humantime::parse_duration(text) == Ok(Duration::ZERO) {
            return Ok(Self(Some(Duration::ZERO)));
        }
        quantity::age_limit(text).map(|period| Self(period.get()))
    }
}

impl ArchiveAfter {
    pub const NEVER: Self = Self(None);

    /// Whether results in games get no subject at all.
    pub fn is_at_once(self) -> bool {
        self.0 == Some(Duration::ZERO)
    }
}

/// A setting as it is stored.
#[derive(Default, Serialize, Deserialize)]
struct StoredSetting {
    archive_after: ArchiveAfter,
    /// The log had been decided at least this far, so the setting has no bearing on those guesses.
    decided_through: u64,
}

impl StoredSetting {
    /// A setting that cannot be parsed counts as "never", so that nothing is removed by mistake.
    fn read(stored: &Stored) -> Self {
        stored.json().unwrap_or(Self {
            archive_after: ArchiveAfter::NEVER,
            decided_through: 0,
        })
    }
}

pub fn subject(names: &Namespace) -> String {
    books::subject(names, "settings")
}

pub async fn load(js: &JetStream) -> Result<ArchiveAfter, BrokerFault> {
    let stored = checked_read::last(js, Stream::Books, &subject(js.names())).await?;
    Ok(stored
        .as_ref()
        .map(StoredSetting::read)
        .unwrap_or_default()
        .archive_after)
}

/// Appends a setting. The earlier ones stay, for [`Archiving`].
pub async fn save(js: &JetStream, archive_after: ArchiveAfter) -> Result<(), BrokerFault> {
    let newest = books::newest(js).await?.unwrap_or_default();
    let setting = StoredSetting {
        archive_after,
        decided_through: newest.checkpoint.head.log.sequence,
    };
    let (subject, body) = (subject(js.names()).into(), to_json(&setting));
    js.publish(Stream::Books, subject, HeaderMap::new(), body)
        .await?;
    Ok(())
}

/// Every setting that a namespace has had, which tells what may be missing on purpose.
pub struct Archiving {
    /// Each setting with the last moment at which a referee may have used it.
    periods: Vec<(StoredSetting, OffsetDateTime)>,
}

impl Archiving {
    pub async fn so_far(js: &JetStream) -> Result<Self, BrokerFault> {
        let subject = subject(js.names());
        let (mut periods, mut current, mut after) = (Vec::new(), StoredSetting::default(), 0);
        // A migration stores the old setting, so its store has never had the default.
        if books::is_migrated(js).await? {
            current.archive_after = ArchiveAfter::NEVER;
        }
        while let Some(stored) = checked_read::next(js, Stream::Books, &subject, after).await? {
            periods.push((current, stored.time + HEEDED_WITHIN));
            (current, after) = (StoredSetting::read(&stored), stored.sequence);
        }
        // Archiving goes by the broker's clock, and this machine's may be behind.
        let last = js.last(Stream::Books, ">").await?.map(|last| last.time);
        let now = OffsetDateTime::from(js.nats().now());
        periods.push((
            current,
            last.map_or(now, |last| last.max(now)) + HEEDED_WITHIN,
        ));
        Ok(Self { periods })
    }

    /// Whether a game that settled at this time may have lost its subjects by id.
    pub fn may_have_archived(&self, settled: OffsetDateTime) -> bool {
        self.periods.iter().any(|(setting, until)| {
            let ArchiveAfter(after) = setting.archive_after;
            after.is_some_and(|after| settled + after <= *until)
        })
    }

    /// Whether a guess in a game may have got a result with no subject.
    pub fn may_have_skipped(&self, guess: &Stored) -> bool {
        self.periods.iter().any(|(setting, until)| {
            let is_within = guess.sequence > setting.decided_through && guess.time <= *until;
            setting.archive_after.is_at_once() && is_within
        })
    }
}

//! What a backup says about itself. It holds no secret.

use scoring_client::{Namespace, Stream};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use scoring_service::broker::snapshot::SnapshotInfo;

/// Changes when an earlier release would restore a backup wrongly. In format 1, every part is a
/// single piece. Formats 1 and 2 have the streams of a store that is yet to be migrated.
pub const FORMAT: u32 = 3;

/// The names of the archive's last two entries.
pub const NAME: &str = "manifest.json";
pub const CHECKSUM_NAME: &str = "manifest.json.sha256";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub namespace: String,
    /// When the backup began, by the clock of the machine that took it.
    #[serde(with = "time::serde::rfc3339")]
    pub taken_at: OffsetDateTime,
    /// The version of nats-server that it was taken from.
    pub server: String,
    pub streams: Vec<SavedStream>,
    /// The parts that failed attempts have left in the archive. They are checked, but never
    /// restored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<ArchivePart>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedStream {
    #[serde(flatten)]
    pub described: SnapshotInfo,
    pub snapshot: ArchivePart,
    /// The messages stored in the stream from the start of its snapshot to the end of the backup.
    pub tail: Option<ArchivePart>,
    /// The position of the stream's outside consumer when the backup ended: `reader` for results,
    /// and for settlements `webhook` if it exists, or else `payments`.
    pub consumer: Option<ConsumerPosition>,
    /// At most this many messages were removed from the stream while its snapshot was taken.
    #[serde(default, alias = "archived_meanwhile")]
    pub removed_meanwhile: u64,
}

/// A snapshot or a tail. In the archive it is a run of entries, its pieces.
#[derive(Serialize, Deserialize)]
pub struct ArchivePart {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
pub struct ConsumerPosition {
    pub name: String,
    /// Every message up to this sequence was acknowledged.
    pub done_through: u64,
}

impl Manifest {
    /// Whether its streams have to be migrated once they are restored.
    pub fn needs_migration(&self) -> bool {
        self.format < 3
    }

    pub fn stream(&self, names: &Namespace, stream: Stream) -> Option<&SavedStream> {
        let mut streams = self.streams.iter();
        streams.find(|saved| saved.described.config.name == names.stream(stream))
    }

    pub fn parts(&self) -> impl Iterator<Item = &ArchivePart> {
        let streams = self.streams.iter();
        streams.flat_map(|saved| std::iter::once(&saved.snapshot).chain(&saved.tail))
    }
}

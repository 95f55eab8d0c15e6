//! What the journal and the books hold.
//!
//! Each record is postcard, which has no field names, in one Zstandard frame with a checksum.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use scoring_client::{Game as View, GameId, Settlement};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zstd::bulk::{Compressor, Decompressor};

use crate::{BookLine, Decision, PackedRoster, StreamPosition};

/// The format of commands, the journal and the books.
pub const FORMAT: u8 = 5;

/// The most that a record may unpack to.
const MAX_RECORD_BYTES: u64 = 256 << 20;

/// The fastest level, as players wait for each batch.
const COMPRESSION_LEVEL: i32 = 1;

/// A later release has stored something that this one cannot read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a later release has stored format {0}, and this one reads {FORMAT}; upgrade this worker")]
pub struct NewerFormat(pub u8);

impl NewerFormat {
    /// Fails if `format` is later than this release's.
    pub fn refuse(format: u8) -> Result<(), Self> {
        if format > FORMAT {
            return Err(Self(format));
        }
        Ok(())
    }
}

/// One record of the journal.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JournalBatch {
    /// The hash of the batch before this one. Readers skip a batch if this does not match the last
    /// batch that they applied.
    pub previous: BatchHash,
    /// A random number, which a referee draws when it takes over.
    pub term: u64,
    /// The log has been decided through this message.
    pub through: StreamPosition,
    /// Whether the batch is part of one game's replay, and so decides earlier log messages again.
    pub is_replay: bool,
    /// The decisions, in the log's order. A referee's first batch has none.
    pub entries: Vec<JournalEntry>,
}

/// A decision, with all that it takes to act on it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalEntry {
    /// What was decided.
    pub decision: Decision,
    /// `None` if there is nothing to answer or to store: no message brought the decision about, or
    /// it has been acted on before.
    pub source: Option<MessageMetadata>,
    /// The settlements of the games that this decision settles, ready for the outbox to store.
    #[serde(serialize_with = "as_json::each::serialize")]
    #[serde(deserialize_with = "as_json::each::list")]
    pub settlements: Vec<Settlement>,
}

/// What a message of the log brought besides its body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageMetadata {
    /// A correlation id, by which the worker that appended the message finds its decision.
    pub token: Option<u64>,
    /// The size of the body.
    pub bytes: u64,
    /// Whether a result in a game is not stored under its own subject, as with `--archive-after 0`.
    /// The referee then announces the result itself.
    pub needs_no_subject: bool,
    /// A valid `traceparent` header.
    pub trace_parent: Option<String>,
    /// A valid `tracestate` header.
    pub trace_state: Option<String>,
}

/// Identifies a batch by its content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchHash([u8; 16]);

impl BatchHash {
    /// Hashes a batch's last message. That is enough, as it ends with the whole batch's checksum.
    pub fn of(message: &[u8]) -> Self {
        let mut hash = Self::default();
        let length = hash.0.len();
        hash.0.copy_from_slice(&Sha256::digest(message)[..length]);
        hash
    }
}

/// How far a reader has got in the journal: the newest batch that it has applied.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalHead {
    /// The journal sequence of the batch's last message, or 0 if the journal does not have the
    /// batch.
    pub sequence: u64,
    /// The batch's hash, which the next batch must have as its `previous`.
    pub hash: BatchHash,
    /// The log has been decided through this message.
    pub log: StreamPosition,
}

/// One record of a game's book, of its views, or of the catalogue.
#[derive(Debug, Serialize, Deserialize)]
pub struct BookPart<T> {
    /// See [`Checkpoint::writers`].
    pub writer: u64,
    /// Oldest first.
    pub lines: Vec<T>,
}

/// A game's view as of a checkpoint, which saves a list from reading the game's book. It is `None`
/// if the referee did not have the game in memory.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedView(#[serde(with = "as_json")] pub Option<View>);

/// Says that every book is whole up to a batch, so that a worker can start from there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The batch that every book has reached.
    pub head: JournalHead,
    /// The messages of the journal that were passed over.
    pub passed_over: Vec<RangeInclusive<u64>>,
    /// The games that were unsettled or set aside.
    pub roster: PackedRoster,
    /// For each writer, the last sequence of the books at which its parts are valid. Readers ignore
    /// all other parts: those of a deposed referee, and those of a checkpoint that was never
    /// finished or has been rolled back.
    pub writers: BTreeMap<u64, u64>,
    /// For each of the last few checkpoints, newest first: the last sequence of each settled game's
    /// book that it added to. A stream leader that has just been deposed may serve a book without
    /// its newest parts, and the roster detects that only for an unsettled game.
    pub book_ends: Vec<BTreeMap<GameId, u64>>,
    /// How far the outbox had got.
    pub mark: OutboxMark,
    /// The settlements that were decided after `mark`, and that the referee did not know to be
    /// stored.
    pub unstored: BTreeMap<GameId, PendingSettlement>,
    /// Whether this is a namespace's first checkpoint. If the journal has lost its batch, workers
    /// start from the beginning of the log instead.
    pub is_first: bool,
    /// For each stream that has lost messages, when that was last found, in seconds since 1970.
    pub losses: BTreeMap<String, i64>,
    /// How far the chores had got.
    pub chores: ChoreProgress,
}

impl Checkpoint {
    /// Whether the part that ends at `sequence` counts.
    pub fn has_part(&self, writer: u64, sequence: u64) -> bool {
        self.writers
            .get(&writer)
            .is_some_and(|&last| sequence <= last)
    }

    /// The sequence of a settled game's last part, if that is a recent one.
    pub fn book_end(&self, game: &GameId) -> Option<u64> {
        self.book_ends.iter().find_map(|it| it.get(game)).copied()
    }
}

/// The outbox's progress: every output of the batches up to `floor` had been stored when the output
/// streams ended at `ends`.
///
/// A stream only ever loses its tail. So while it still has its message in `ends`, it has all of
/// those outputs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutboxMark {
    /// The outbox's ack floor, as a sequence of the journal.
    pub floor: u64,
    /// The last message of the results, the rejections and the settlements. One that had already
    /// been removed has no stamp.
    pub ends: [StreamPosition; 3],
}

/// A settlement that has been decided, and may have yet to be stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingSettlement {
    /// The message that settled the game.
    pub at: StreamPosition,
    /// Where its batch is in the journal.
    pub batch: u64,
}

/// The progress of the background jobs that archive, expire and erase settled games.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChoreProgress {
    /// The games in the catalogue up to this sequence of the books have been archived: their
    /// outcomes are no longer stored under a subject for each id.
    pub archived_through: u64,
    /// The games in the catalogue up to this sequence have been told to forget their expired
    /// results.
    pub expired_through: u64,
    /// The games that the catalogue lists as forgotten up to this sequence have had their [erasure
    /// notices](crate::Input::Erasure) appended to the log.
    pub noticed_through: u64,
    /// The forgotten games that have yet to be erased, each with the positions of its erasure
    /// notices.
    pub to_erase: Vec<(GameId, Vec<StreamPosition>)>,
    /// The names of the stream and the consumer that archiving is waiting for.
    pub held_up_by: Option<(String, String)>,
}

thread_local! {
    // These are reused, as creating a zstd context takes longer than compressing a small batch.
    static PACKER: RefCell<Compressor<'static>> = RefCell::new(packer().expect("valid settings"));
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

fn packer() -> std::io::Result<Compressor<'static>> {
    let mut packer = Compressor::new(COMPRESSION_LEVEL)?;
    packer.include_checksum(true)?;
    Ok(packer)
}

/// A record's bytes.
pub fn pack(record: &impl Serialize) -> Vec<u8> {
    compress(&postcard::to_stdvec(record).expect("every record can be written"))
}

fn compress(plain: &[u8]) -> Vec<u8> {
    let packed = PACKER.with_borrow_mut(|packer| packer.compress(plain));
    packed.expect("packing in memory cannot fail")
}

/// Appends a line to `to`, encoded as it is inside a [`BookPart`].
pub fn pack_line(line: &impl Serialize, to: &mut Vec<u8>) {
    // This is faster than `to_io`, which copies each byte as if it were a slice.
    *to = postcard::to_extend(line, std::mem::take(to)).expect("every line can be written");
}

/// Decodes a line that [`pack_line`] has encoded.
pub fn unpack_line(packed: &[u8]) -> BookLine {
    postcard::from_bytes(packed).expect("it was packed by this process")
}

/// The bytes of a [`BookPart`], whose lines have been through [`pack_line`].
pub fn pack_part(writer: u64, lines: &[&[u8]]) -> Vec<u8> {
    // postcard writes a list as its length and then its items.
    let mut plain = Vec::new();
    pack_line(&(writer, lines.len()), &mut plain);
    plain.reserve(lines.iter().map(|line| line.len()).sum());
    lines.iter().for_each(|line| plain.extend_from_slice(line));
    compress(&plain)
}

/// `None` if the record is damaged.
pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    let stated = zstd::zstd_safe::get_frame_content_size(packed).ok()??;
    if stated > MAX_RECORD_BYTES {
        return None;
    }
    // This fails rather than unpack more than was stated.
    let plain = UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(packed, stated as usize));
    postcard::from_bytes(&plain.ok()?).ok()
}

/// Stores a time as two numbers. As one it would take 128-bit arithmetic, for every guess.
pub(crate) mod as_seconds_and_nanos {
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use time::OffsetDateTime;

    pub fn serialize<S: Serializer>(time: &OffsetDateTime, to: S) -> Result<S::Ok, S::Error> {
        (time.unix_timestamp(), time.nanosecond()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<OffsetDateTime, D::Error> {
        let (seconds, nanos) = Deserialize::deserialize(from)?;
        let time = OffsetDateTime::from_unix_timestamp(seconds);
        time.and_then(|time| time.replace_nanosecond(nanos))
            .map_err(D::Error::custom)
    }
}

/// Stores a wire type as JSON. Unlike postcard, that stays readable when a release adds a field.
pub(crate) mod as_json {
    use serde::de::{DeserializeOwned, Error as _};
    use serde::ser::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(&serde_json::to_vec(value).map_err(S::Error::custom)?)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_slice(<&[u8]>::deserialize(from)?).map_err(D::Error::custom)
    }

    #[derive(Serialize, Deserialize)]
    #[serde(bound(serialize = "T: Serialize", deserialize = "T: DeserializeOwned"))]
    struct Json<T>(#[serde(with = "self")] T);

    /// The same for each item of a list or an `Option`. An empty one is stored with no JSON at all.
    pub mod each {
        use super::{Deserialize, DeserializeOwned, Deserializer, Json, Serialize, Serializer};

        pub fn serialize<S: Serializer>(
            items: impl IntoIterator<Item: Serialize>,
            to: S,
        ) -> Result<S::Ok, S::Error> {
            to.collect_seq(items.into_iter().map(Json))
        }

        pub fn list<'de, T: DeserializeOwned, D: Deserializer<'de>>(
            from: D,
        ) -> Result<Vec<T>, D::Error> {
            let items = Vec::deserialize(from)?;
            Ok(items.into_iter().map(|Json(item)| item).collect())
        }

        pub fn option<'de, T: DeserializeOwned, D: Deserializer<'de>>(
            from: D,
        ) -> Result<Option<T>, D::Error> {
            Ok(list(from)?.pop())
        }
    }
}

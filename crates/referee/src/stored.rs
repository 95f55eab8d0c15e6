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

use crate::{Decision, Line, PackedRoster, Position};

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
pub struct Batch {
    /// The batch before it. One that names any other is passed over.
    pub previous: BatchHash,
    /// A random number, which a referee draws when it takes over.
    pub term: u64,
    /// The log has been decided through this message.
    pub through: Position,
    /// Whether it builds one game again, and so goes back in the log.
    pub is_replay: bool,
    /// In the log's order. A referee's first batch has none.
    pub entries: Vec<Entry>,
}

/// A decision, with all that it takes to act on it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// What was decided.
    pub decision: Decision,
    /// `None` if there is nothing to answer or to store: no message brought the decision about, or
    /// it has been acted on before.
    pub source: Option<Source>,
    /// What the games that it settles pay, as that is to be stored.
    #[serde(serialize_with = "as_json::each::serialize")]
    #[serde(deserialize_with = "as_json::each::list")]
    pub settlements: Vec<Settlement>,
}

/// What a message of the log brought besides its body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// By this, the worker that appended the message finds its decision.
    pub token: Option<u64>,
    /// The size of the body.
    pub bytes: u64,
    /// Whether a result in a game gets no subject, as under `--archive-after 0`. The referee has
    /// then announced it.
    pub needs_no_subject: bool,
    /// A valid `traceparent` header.
    pub trace_parent: Option<String>,
    /// A valid `tracestate` header.
    pub trace_state: Option<String>,
}

/// Tells one batch from any other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchHash([u8; 16]);

impl BatchHash {
    /// Of the message that ends a batch. That has the checksum of all of it.
    pub fn of(message: &[u8]) -> Self {
        let mut hash = Self::default();
        let length = hash.0.len();
        hash.0.copy_from_slice(&Sha256::digest(message)[..length]);
        hash
    }
}

/// The newest batch that somebody has applied.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// Where it ends in the journal, or 0 if it is not there.
    pub sequence: u64,
    /// What the next batch must name.
    pub hash: BatchHash,
    /// The log has been decided through this message.
    pub log: Position,
}

/// One record of a game's book, of its views, or of the catalogue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part<T> {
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
    /// That batch.
    pub head: Head,
    /// The messages of the journal that were passed over.
    pub passed_over: Vec<RangeInclusive<u64>>,
    /// The games that were unsettled or set aside.
    pub roster: PackedRoster,
    /// A part counts if its writer is here, with a sequence that is not before the part's. That
    /// leaves out what a deposed referee wrote, and what belongs to a checkpoint that died half-way
    /// or has been gone back on.
    pub writers: BTreeMap<u64, u64>,
    /// Where the settled games' books end that the last few checkpoints added to, newest first. A
    /// leader that has just been deposed may give such a book without its end. The roster shows that
    /// only for an unsettled game.
    pub book_ends: Vec<BTreeMap<GameId, u64>>,
    /// How far the outbox had got.
    pub mark: OutboxMark,
    /// The settlements beyond that, unless the referee knew them to be stored.
    pub unstored: BTreeMap<GameId, Unstored>,
    /// Whether it is a namespace's first. If that does not stand, the log's start takes its place.
    pub is_first: bool,
    /// For each stream that has lost messages, when that was last found, in seconds since 1970.
    pub losses: BTreeMap<String, i64>,
    /// How far the chores had got.
    pub chores: Chores,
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

/// Says that some batches had all their outputs stored, when each stream ended with this message.
///
/// A stream only ever loses its tail. So while it has that message, it has those outputs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutboxMark {
    /// The batches up to this sequence of the journal.
    pub floor: u64,
    /// Of the results, the rejections and the settlements. An end that had been removed has no stamp.
    pub ends: [Position; 3],
}

/// A settlement that has been decided, and may have yet to be stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unstored {
    /// The message that settled the game.
    pub at: Position,
    /// Where its batch is in the journal.
    pub batch: u64,
}

/// What has been removed of settled games.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chores {
    /// The games in the catalogue up to this sequence of the books have lost their subjects by id.
    pub archived_through: u64,
    /// Those up to this sequence have outlived their results, and been told to forget them.
    pub expired_through: u64,
    /// The games that the catalogue lists as forgotten up to this sequence have had their notices.
    pub noticed_through: u64,
    /// The forgotten games that have yet to be erased, each with its notices in the log.
    pub to_erase: Vec<(GameId, Vec<Position>)>,
    /// The consumer that archiving waits for, after the name of its stream.
    pub held_up_by: Option<(String, String)>,
}

thread_local! {
    // Making one of these takes longer than packing a small batch.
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

/// Appends a line in the form that a [`Part`] has it in.
pub fn pack_line(line: &impl Serialize, to: &mut Vec<u8>) {
    // This is faster than `to_io`, which copies each byte as if it were a slice.
    *to = postcard::to_extend(line, std::mem::take(to)).expect("every line can be written");
}

/// The line that [`pack_line`] has made these bytes of.
pub fn unpack_line(packed: &[u8]) -> Line {
    postcard::from_bytes(packed).expect("it was packed by this process")
}

/// The bytes of a [`Part`], whose lines have been through [`pack_line`].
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

/// Stores a wire type as its JSON, which the contract keeps readable as fields are added.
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

    /// The same for each item of a list or an `Option`. One that is empty then takes no JSON.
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

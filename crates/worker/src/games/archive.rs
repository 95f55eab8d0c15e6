//! Stores and reads the segments of games' archives.
//!
//! They are in the boards stream, on `<root>.<volume>.<segment>.<part>`.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use futures_util::{Stream as Items, StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use tokio::sync::OnceCell;
use tokio::task::yield_now;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::write_once::{Writer, Written};
use crate::model::archive::{Address, Archive, Holds, Volume};
use crate::model::cache::Cache;
use scoring_service::broker::mark::Mark;
use crate::model::outcome::Write;
use crate::model::record::Record;
use crate::model::segment::{self, Packed, Packer, Row, VOLUME_BYTES};

/// A segment is stored in parts of this size, which any server takes. Its last part is shorter.
const PART_BYTES: usize = 32 << 10;

/// How many segments are fetched at once.
const AT_ONCE: usize = 8;

/// How much of the unpacked segments a [`Reader`] keeps. Going through a game in order takes a
/// whole volume at a time.
const CACHED_BYTES: usize = VOLUME_BYTES * 3 / 2;

/// One segment of a game's archive.
#[derive(Clone, Copy)]
struct Segment<'a> {
    js: &'a JetStream,
    game: &'a GameId,
    volume: &'a Volume,
    number: u16,
}

impl Segment<'_> {
    fn root(self) -> String {
        let root = Archive::root(self.js.names(), self.game);
        format!("{root}.{}.{}", self.volume.name, self.number)
    }

    fn damaged(self) -> Fault {
        let game = self.game.clone();
        Fault::DamagedArchive { game }
    }

    /// Stores it in place of anything else, and reads it back.
    async fn store(self, packed: &Bytes) -> Result<(), Fault> {
        let writer = Writer::new(self.js);
        for part in 0..=packed.len() / PART_BYTES {
            let start = part * PART_BYTES;
            let write = Write {
                stream: Stream::Boards,
                subject: format!("{}.{part}", self.root()).into(),
                body: packed.slice(start..packed.len().min(start + PART_BYTES)),
            };
            if let Written::Earlier(earlier) =
                writer.try_create(&write, Mark::default(), None).await?
                && earlier.body != write.body
            {
                writer.supersede(&write, Mark::default()).await?;
            }
        }
        if self.fetch().await? != packed {
            return Err(self.damaged());
        }
        Ok(())
    }

    async fn fetch(self) -> Result<Bytes, Fault> {
        let mut packed = BytesMut::new();
        for part in 0.. {
            let subject = format!("{}.{part}", self.root());
            let stored = self.js.last(Stream::Boards, &subject).await?;
            let part = stored.ok_or_else(|| self.damaged())?.payload;
            packed.extend_from_slice(&part);
            if part.len() < PART_BYTES {
                break;
            }
        }
        Ok(packed.freeze())
    }

    async fn rows(self) -> Result<Vec<Row>, Fault> {
        segment::unpack(&self.fetch().await?).ok_or_else(|| self.damaged())
    }
}

/// Packs `rows` into a volume, and returns it once it has been stored and read back.
pub async fn store(
    js: &JetStream,
    game: &GameId,
    holds: Holds,
    rows: Vec<Row>,
) -> Result<Volume, Fault> {
    let mut packer = Packer::new(holds, rows);
    while packer.pack_next() {
        // The API shares this thread.
        yield_now().await;
    }
    let Packed { volume, segments } = packer.finish();
    for (number, packed) in (0..).zip(&segments) {
        let segment = Segment {
            js,
            game,
            volume: &volume,
            number,
        };
        segment.store(packed).await?;
    }
    Ok(volume)
}

/// The rows of each of a volume's segments. One that is damaged does not end the reading.
pub fn segments<'a>(
    js: &'a JetStream,
    game: &'a GameId,
    volume: &'a Volume,
) -> impl Items<Item = Result<Vec<Row>, Fault>> + Unpin {
    let rows = move |number| {
        let segment = Segment {
            js,
            game,
            volume,
            number,
        };
        segment.rows()
    };
    stream::iter(0..volume.segments).map(rows).buffered(AT_ONCE)
}

/// Visits a game's archived messages of one kind, in no particular order. Each has its address for
/// a sequence.
pub async fn visit(
    js: &JetStream,
    record: &Record,
    holds: Holds,
    mut visit: impl FnMut(Item<'_>),
) -> Result<(), Fault> {
    let volumes = record.archive.iter().flat_map(|it| it.volumes_of(holds));
    for (index, volume) in volumes {
        let mut segments = segments(js, record.id(), volume);
        let mut address = Address {
            volume: index,
            segment: 0,
            row: 0,
        };
        while let Some(rows) = segments.try_next().await? {
            for (row, message) in (0..).zip(&rows) {
                visit(Item::of_row(message, Address { row, ..address }));
            }
            address.segment += 1;
        }
    }
    Ok(())
}

/// Looks single messages up, and keeps the segments that it has unpacked lately.
pub struct Reader {
    js: JetStream,
    /// By their subjects. Those who want a segment at the same time share one fetch.
    cache: RefCell<Cache<String, Rc<OnceCell<Vec<Row>>>>>,
}

impl Reader {
    pub fn new(js: &JetStream) -> Self {
        Self {
            js: js.clone(),
            cache: RefCell::new(Cache::new(CACHED_BYTES)),
        }
    }

    /// The archived message on a subject of `stream`. If the subject ends in `.*`, the latest that
    /// matches.
    pub async fn find(
        &self,
        game: &GameId,
        archive: &Archive,
        stream: Stream,
        subject: &str,
    ) -> Result<Option<Stored>, Fault> {
        let holds = Holds::in_stream(stream);
        let matches = |row: &Row| match subject.strip_suffix('*') {
            Some(prefix) => row.subject.starts_with(prefix),
            None => row.subject == subject,
        };
        for (index, volume) in archive.volumes_of(holds).rev() {
            let segment = holds.segment_of(subject, volume.segments);
            let pick = |rows: &[Row]| {
                let row = rows.iter().rposition(matches)?;
                Some(rows[row].as_stored(Address {
                    volume: index,
                    segment,
                    row: row as u32,
                }))
            };
            if let Some(found) = self.with_rows(game, volume, segment, pick).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Like [`find`](Self::find), for a game that may have no archive.
    pub async fn find_in(
        &self,
        record: &Record,
        stream: Stream,
        subject: &str,
    ) -> Result<Option<Stored>, Fault> {
        match &record.archive {
            Some(archive) => self.find(record.id(), archive, stream, subject).await,
            None => Ok(None),
        }
    }

    /// One of a game's results, by its sequence or its address.
    pub async fn result_at(&self, record: &Record, number: u64) -> Result<Option<Stored>, Fault> {
        let Some(address) = Address::from_number(number) else {
            return Ok(self.js.get(record.stream(), number).await?);
        };
        let Some(volume) = record.volumes().get(usize::from(address.volume)) else {
            return Ok(None);
        };
        let pick = |rows: &[Row]| Some(rows.get(address.row as usize)?.as_stored(address));
        self.with_rows(record.id(), volume, address.segment, pick)
            .await
    }

    async fn with_rows<T>(
        &self,
        game: &GameId,
        volume: &Volume,
        number: u16,
        read: impl FnOnce(&[Row]) -> T,
    ) -> Result<T, Fault> {
        let segment = Segment {
            js: &self.js,
            game,
            volume,
            number,
        };
        let key = segment.root();
        let slot = self.cache.borrow_mut().get(&key).unwrap_or_default();
        if !slot.initialized() {
            self.cache
                .borrow_mut()
                .put(key.clone(), slot.clone(), PART_BYTES);
        }
        let fetch = async || {
            let rows = segment.rows().await?;
            let bytes = rows.iter().map(Row::size).sum::<usize>() + key.len();
            self.cache.borrow_mut().put(key, slot.clone(), bytes);
            Ok::<_, Fault>(rows)
        };
        Ok(read(slot.get_or_try_init(fetch).await?))
    }
}

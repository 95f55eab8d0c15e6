//! Makes a settled game's archive. Nothing here removes a message.

use scoring_client::{GameId, Stream};

use super::gathering::{self, Gathered};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::{archive, bucket, live_board, settlement};
use crate::model::archive::{Archive, Holds, Volume};
use crate::model::record::Record;
use crate::model::segment::{Row, VOLUME_BYTES};

/// Beyond this, the boards stream's room is kept for final boards. No game can pay without one.
const FULLEST_BOARDS: f64 = 0.5;

/// A reading pauses after so many sequences, to store the volumes that are full.
const STRETCH: u64 = 32_768;

/// Stores the archive of a game that is settled and has none, and names it in the game's record.
pub async fn pack(js: &JetStream, id: &GameId, gathered: &mut Gathered) -> Result<(), Fault> {
    let needs_one = |record: &Record| record.settled && record.archive.is_none();
    let Some(record) = bucket::load(js, id).await?.filter(needs_one) else {
        return Ok(());
    };
    if settlement::read(js, id).await?.is_none() {
        return Err(Fault::cannot_archive("its settlement is missing"));
    }
    if inspect::stream(js, Stream::Boards).await?.fill() > FULLEST_BOARDS {
        return Err(Fault::cannot_archive("the boards stream is half full"));
    }
    let mut volumes = Vec::new();
    for holds in Holds::ALL {
        volumes.extend(pack_kind(js, &record, holds, gathered).await?);
    }
    let name_it = async |now: &mut Record| {
        // It may have been deleted, and its id used again.
        if needs_one(now) && now.start() == record.start() {
            now.archive = Some(Archive::of(volumes.clone()));
        } else if now.is_forgotten() {
            // What has just been stored must go too.
            now.clear_again();
        }
        Ok::<_, Fault>(())
    };
    bucket::update(js, id, name_it).await.map(drop)
}

async fn pack_kind(
    js: &JetStream,
    record: &Record,
    holds: Holds,
    gathered: &mut Gathered,
) -> Result<Vec<Volume>, Fault> {
    let (stream, filter) = record.subjects(js.names(), holds);
    let position = gathering::last_sequence(js, stream, &filter).await?;
    let mut rows = Rows::new(record, holds);
    let mut follower = gathered.hand_over(stream, &filter, |it| rows.add(&it));
    let mut volumes = Vec::new();
    loop {
        // It reads at least one message, however far off that is.
        let cursor = follower.cursor();
        let stop = position.min(cursor + STRETCH);
        follower.read_through(js, stop, |it| rows.add(&it)).await?;
        if follower.cursor() < stop || follower.cursor() >= position {
            break;
        }
        for full in rows.take_full()? {
            volumes.push(store(js, record.id(), holds, full).await?);
        }
    }
    follower
        .read_whole(js, position, |it| rows.add(&it))
        .await?;
    rows.close_volume();
    for full in rows.take_full()? {
        volumes.push(store(js, record.id(), holds, full).await?);
    }
    Ok(volumes)
}

/// A large game takes so long to pack that it may have been forgotten and cleared meanwhile.
async fn store(js: &JetStream, id: &GameId, holds: Holds, rows: Vec<Row>) -> Result<Volume, Fault> {
    if bucket::load(js, id)
        .await?
        .is_none_or(|now| now.is_forgotten())
    {
        return Err(Fault::cannot_archive("it has just been forgotten"));
    }
    archive::store(js, id, holds, rows).await
}

/// The messages that have been read and are not yet stored, cut into volumes.
struct Rows<'a> {
    record: &'a Record,
    holds: Holds,
    full: Vec<Vec<Row>>,
    open: Vec<Row>,
    open_bytes: usize,
    /// An audit can mend a result only while it is on its own subject.
    has_junk: bool,
}

impl<'a> Rows<'a> {
    fn new(record: &'a Record, holds: Holds) -> Self {
        Self {
            record,
            holds,
            full: Vec::new(),
            open: Vec::new(),
            open_bytes: 0,
            has_junk: false,
        }
    }

    fn add(&mut self, item: &Item<'_>) {
        if self.holds == Holds::Results {
            self.has_junk |= live_board::play(self.record, item).is_none();
        }
        let row = item.to_row();
        self.open_bytes += row.size();
        self.open.push(row);
        if self.open_bytes >= VOLUME_BYTES {
            self.close_volume();
        }
    }

    fn close_volume(&mut self) {
        if !self.open.is_empty() {
            self.full.push(std::mem::take(&mut self.open));
        }
        self.open_bytes = 0;
    }

    fn take_full(&mut self) -> Result<Vec<Vec<Row>>, Fault> {
        if self.has_junk {
            let reason = "one of its results cannot be read; `worker audit --repair` mends it";
            return Err(Fault::cannot_archive(reason));
        }
        Ok(std::mem::take(&mut self.full))
    }
}

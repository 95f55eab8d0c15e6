//! Writes the books' new parts, and then the checkpoint that makes them count.

use std::collections::BTreeSet;

use async_nats::HeaderMap;
use async_nats::jetstream::ErrorCode;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{GameId, Stream};
use scoring_referee::stored::{self, Checkpoint};
use serde::Serialize;

use super::{CHECKPOINTS, SavedCheckpoint};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::records::{self, RecordDestination};
use crate::broker::{checked_read, inspect, mark};
use crate::sabotage::{self, Sabotage};

/// This many lines nearly always fit in one message.
const LINES_IN_A_PART: usize = 2048;

const BOOKS_AT_ONCE: usize = 64;

/// How many checkpoints' book ends are kept. They span about half a minute, by when a deposed
/// stream leader has stepped down.
const RECENT_CHECKPOINTS: usize = 16;

/// The parts of one checkpoint. After a fault, do not use its `writer` number again: a part that
/// timed out may yet be stored under that number, and would then count.
pub struct Draft {
    writer: u64,
    /// Each subject with its packed parts, in order.
    unwritten: Vec<(String, Vec<Vec<u8>>)>,
    /// The sequence of the last part that has been written.
    last_part: Option<u64>,
}

impl Draft {
    pub fn new(writer: u64) -> Self {
        Self {
            writer,
            unwritten: Vec::new(),
            last_part: None,
        }
    }

    /// Adds lines, starting a new part. Between two flushes, the calls for one subject must be
    /// consecutive.
    pub fn add<T: Serialize>(&mut self, subject: String, lines: impl IntoIterator<Item = T>) {
        let pack = |line| {
            let mut packed = Vec::new();
            stored::pack_line(&line, &mut packed);
            packed
        };
        let packed = Vec::from_iter(lines.into_iter().map(pack));
        self.add_packed(subject, packed.iter().map(Vec::as_slice));
    }

    /// Like [`add`](Self::add), for lines that have been through [`stored::pack_line`].
    pub fn add_packed<'a>(&mut self, subject: String, lines: impl Iterator<Item = &'a [u8]>) {
        let lines = Vec::from_iter(lines);
        let parts = lines.chunks(LINES_IN_A_PART);
        let parts = parts.map(|lines| stored::pack_part(self.writer, lines));
        match self.unwritten.last_mut() {
            Some((last, earlier)) if *last == subject => earlier.extend(parts),
            _ => self.unwritten.push((subject, parts.collect())),
        }
    }

    /// Writes what has been added. Returns the sequence of each subject's last part.
    pub async fn flush(&mut self, js: &JetStream) -> Result<Vec<(String, u64)>, BrokerFault> {
        let write_book = async |(subject, parts): (String, Vec<Vec<u8>>)| {
            let mut last = None;
            for part in parts {
                last = Some(append(js, &subject, &part, None).await?);
            }
            Ok::<_, BrokerFault>(last.map(|last| (subject, last)))
        };
        let books = stream::iter(std::mem::take(&mut self.unwritten));
        let mut written = books.map(write_book).buffer_unordered(BOOKS_AT_ONCE);
        let mut ends = Vec::new();
        while let Some(end) = written.try_next().await? {
            self.last_part = self.last_part.max(end.as_ref().map(|&(_, last)| last));
            ends.extend(end);
        }
        Ok(ends)
    }

    /// Writes the parts, and then the checkpoint. `settled` are the settled games that get a part.
    pub async fn save(
        mut self,
        js: &JetStream,
        mut checkpoint: Checkpoint,
        settled: &BTreeSet<GameId>,
    ) -> Result<SavedCheckpoint, BrokerFault> {
        let ends = match self.flush(js).await {
            Err(_) if sabotage::is_on(Sabotage::CheckpointAheadOfBooks) => Vec::new(),
            flushed => flushed?,
        };
        let of_settled_game = |(subject, end): (String, u64)| {
            let game = super::game_of(js.names(), &subject)?;
            settled.contains(&game).then_some((game, end))
        };
        let ends = ends.into_iter().filter_map(of_settled_game).collect();
        checkpoint.book_ends.insert(0, ends);
        checkpoint.book_ends.truncate(RECENT_CHECKPOINTS);
        self.conclude(js, checkpoint, None).await
    }

    /// Like [`save`](Self::save), but `None` if the books have a checkpoint.
    pub async fn save_as_first(
        mut self,
        js: &JetStream,
        checkpoint: Checkpoint,
    ) -> Result<Option<SavedCheckpoint>, BrokerFault> {
        self.flush(js).await?;
        loop {
            let end = inspect::position(js, Stream::Books).await?;
            if super::next_checkpoint(js, 0).await?.is_some() {
                return Ok(None);
            }
            match self.conclude(js, checkpoint.clone(), Some(end)).await {
                Err(fault) if fault.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) => {}
                saved => return saved.map(Some),
            }
        }
    }

    /// Writes the checkpoint. If `after` is given, the books must end at that sequence.
    async fn conclude(
        &self,
        js: &JetStream,
        mut checkpoint: Checkpoint,
        after: Option<u64>,
    ) -> Result<SavedCheckpoint, BrokerFault> {
        if let Some(last) = self.last_part {
            checkpoint.writers.insert(self.writer, last);
        }
        let subject = super::subject(js.names(), CHECKPOINTS);
        let sequence = append(js, &subject, &stored::pack(&checkpoint), after).await?;
        // Only the broker knows its stamp.
        let stored = js.get(Stream::Books, sequence).await?;
        let stored = stored.ok_or_else(|| checked_read::unreadable(js, Stream::Books, &subject))?;
        let at = mark::position_of(&stored);
        Ok(SavedCheckpoint { at, checkpoint })
    }
}

async fn append(
    js: &JetStream,
    subject: &str,
    record: &[u8],
    after: Option<u64>,
) -> Result<u64, BrokerFault> {
    let to = RecordDestination {
        stream: Stream::Books,
        subject,
        after,
    };
    let last = records::append(js, to, record, HeaderMap::new()).await?;
    Ok(last.sequence)
}

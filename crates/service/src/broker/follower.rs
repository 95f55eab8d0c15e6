//! Reads the messages on some subjects of a stream, in order and with none missing, from where it
//! last stopped.
//!
//! Nothing stays open between calls, so an open game costs no consumer. A few messages are read
//! from the leader one by one, and a long run through a temporary consumer. That consumer may sit
//! on a replica which is behind, so only the leader is believed when it says that there is no more.

use scoring_client::Stream;
use tokio::time::timeout;
use tracing::warn;

use super::connection::REQUEST_TIMEOUT;
use super::fault::Fault;
use super::item::Item;
use super::link::JetStream;
use super::pull::{self, Ended, Pulled, Puller};
use super::temporary::Temporary;
use super::{checked_read, inspect, scan};
use crate::broker::config::ConsumerConfig;
use crate::broker::info::StreamInfo;
use crate::broker::mark::Mark;
use crate::broker::version::Version;
use crate::sabotage::{self, Sabotage};

const ALL: &str = ">";

/// After this many single reads, a consumer is worth what it costs to set up.
const SINGLE_READS: u32 = 32;
const BATCH: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

/// Up to this many messages are counted by listing their subjects, and more by a consumer.
const FEW: u64 = 10_000;

/// In a stream of so many messages, listing even a few subjects is slower than a consumer.
const LONG_STREAM: u64 = 500_000;

/// Earlier servers search for a wildcard by going through every message.
const SEARCHES_BY_INDEX: Version = Version(2, 10, 0);

/// How often a count is taken again because messages came in while it was being taken.
const RECOUNTS: u32 = 8;

pub struct Follower {
    stream: Stream,
    filter: String,
    /// Everything up to this sequence has been read.
    cursor: u64,
    /// How many messages that was.
    visited: u64,
    /// Whether the last reading was long enough for a consumer. The next is then likely to be too.
    is_busy: bool,
    /// Whether the stream's index has agreed that the first reading missed nothing.
    is_checked: bool,
    is_in_a_long_stream: bool,
    needs_payloads: bool,
    /// It is after the outcomes of guesses beyond this sequence, if that is known.
    guesses_after: Option<u64>,
    /// What is stored up to this sequence is neither read nor counted.
    floor: u64,
}

/// Where a reading stops, if the messages do not run out first.
#[derive(Clone, Copy)]
enum Until {
    Sequence(u64),
    /// So many have been visited in all.
    Count(u64),
    NoMore,
}

impl Follower {
    pub fn new(stream: Stream, filter: String) -> Self {
        Self {
            stream,
            filter,
            cursor: 0,
            visited: 0,
            is_busy: false,
            is_checked: false,
            is_in_a_long_stream: false,
            needs_payloads: true,
            guesses_after: None,
            floor: 0,
        }
    }

    /// Follows every subject, from after the sequence `cursor`.
    pub fn of_all(stream: Stream, cursor: u64) -> Self {
        Self {
            cursor,
            ..Self::new(stream, ALL.to_owned())
        }
    }

    /// Lets [`catch_up`](Self::catch_up) pass over all that was stored before the guess that
    /// follows the sequence `start`.
    pub fn for_guesses_after(self, start: u64) -> Self {
        Self {
            guesses_after: Some(start),
            ..self
        }
    }

    /// Lets the broker leave payloads out.
    pub fn without_payloads(self) -> Self {
        Self {
            needs_payloads: false,
            ..self
        }
    }

    /// Everything up to this sequence has been read.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Visits at least everything that was stored before this call, and so ends however fast more
    /// is stored. Returns where the stream was. After a fault, the next call goes on where this one
    /// was.
    pub async fn catch_up(
        &mut self,
        js: &JetStream,
        mut visit: impl FnMut(Item<'_>),
    ) -> Result<u64, Fault> {
        let (position, info) = inspect::position_and_info(js, self.stream).await?;
        if self.cursor == 0
            && let Some(start) = self.guesses_after
            && is_slow_to_search(js, &info)
        {
            let kept = info.state.sequences();
            // Boxed, to keep the future of an ordinary reading small.
            let first = Box::pin(scan::first_outcome_since(js, self.stream, kept, start));
            self.floor = first.await? - 1;
            self.cursor = self.floor;
        }
        self.read(js, Until::Sequence(position), &mut visit).await?;
        self.is_in_a_long_stream = info.state.messages >= LONG_STREAM;
        self.check_first_reading(js, &mut visit).await?;
        Ok(position)
    }

    /// Visits what the broker finds up to `position`, and perhaps a little more. Nothing checks
    /// that it has found everything.
    pub async fn read_through(
        &mut self,
        js: &JetStream,
        position: u64,
        mut visit: impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        self.read(js, Until::Sequence(position), &mut visit).await
    }

    /// Like [`read_through`](Self::read_through), but it is a fault unless the stream's index
    /// agrees that no message has ever been passed over.
    pub async fn read_whole(
        &mut self,
        js: &JetStream,
        position: u64,
        mut visit: impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        self.read(js, Until::Sequence(position), &mut visit).await?;
        if sabotage::is_on(Sabotage::BelieveAbsence) {
            return Ok(());
        }
        for _ in 0..RECOUNTS {
            let (indexed, counted_through) = self.count(js).await?;
            if self.visited >= indexed {
                return Ok(());
            }
            // A message from after the count must not make up for one that was passed over.
            self.read(js, Until::Sequence(counted_through), &mut visit)
                .await?;
            let later = u64::from(self.cursor > counted_through);
            if self.visited >= indexed + later {
                return Ok(());
            }
        }
        Err(checked_read::unreadable(
            js,
            self.stream,
            format_args!("one of {}", self.filter),
        ))
    }

    /// Counts a message as read, which somebody else has read for this follower.
    pub fn pass(&mut self, item: &Item<'_>) {
        self.cursor = item.sequence;
        self.visited += 1;
    }

    /// Takes the broker's word that there was nothing more up to `position`. Where other subjects
    /// fill the stream, that saves it searching through them again. But a message that it failed to
    /// read is then never visited.
    pub fn skip_to(&mut self, position: u64) {
        self.cursor = self.cursor.max(position);
    }

    /// Goes on until there is no more. Only that shows every key of a bucket in one call: an update
    /// moves its key to the end of the stream, where [`catch_up`](Self::catch_up) might not get to.
    pub async fn exhaust(
        &mut self,
        js: &JetStream,
        mut visit: impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        self.read(js, Until::NoMore, &mut visit).await?;
        self.check_first_reading(js, &mut visit).await
    }

    /// The broker passes over what it cannot read. So the first reading must come to as many
    /// messages as the stream's index has. This never fails for mere traffic, and so is less strict
    /// than [`read_whole`](Self::read_whole).
    async fn check_first_reading(
        &mut self,
        js: &JetStream,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        if self.is_checked || sabotage::is_on(Sabotage::BelieveAbsence) {
            return Ok(());
        }
        let expected = if self.is_in_a_long_stream {
            FEW
        } else {
            self.visited
        };
        let (indexed, _) = self.count_among(js, expected).await?;
        // Some of those may have been stored since the reading.
        self.read(js, Until::Count(indexed), visit).await?;
        if self.visited < indexed {
            return Err(checked_read::unreadable(js, self.stream, &self.filter));
        }
        self.is_checked = true;
        Ok(())
    }

    /// How many messages the index has, and where the stream ended just before they were counted.
    async fn count(&self, js: &JetStream) -> Result<(u64, u64), Fault> {
        self.count_among(js, self.visited).await
    }

    /// The same, where about so many are `expected`.
    pub async fn count_among(&self, js: &JetStream, expected: u64) -> Result<(u64, u64), Fault> {
        if expected >= FEW || self.floor > 0 {
            let position = inspect::position(js, self.stream).await?;
            match self.create_consumer(js, self.floor + 1).await {
                Ok(consumer) => {
                    consumer.delete(js, self.stream).await?;
                    return Ok((consumer.num_pending, position));
                }
                // This user or account may have no such consumer. Listing is only slower.
                Err(Fault::Call(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        let info = inspect::count_subjects(js, self.stream, &self.filter).await?;
        Ok((info.matching_subjects, info.state.last_seq))
    }

    fn has_reached(&self, until: Until) -> bool {
        match until {
            Until::Sequence(sequence) => self.cursor >= sequence,
            Until::Count(count) => self.visited >= count,
            Until::NoMore => false,
        }
    }

    fn advance(&mut self, item: Item<'_>, visit: &mut impl FnMut(Item<'_>)) {
        self.pass(&item);
        visit(item);
    }

    async fn read(
        &mut self,
        js: &JetStream,
        until: Until,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let visited_before = self.visited;
        let mut single_reads = if self.is_busy { SINGLE_READS - 1 } else { 0 };
        let mut worth_a_consumer = SINGLE_READS;
        while !self.has_reached(until) {
            let Some(stored) = js.next(self.stream, &self.filter, self.cursor).await? else {
                break;
            };
            self.advance(Item::of(&stored), visit);
            single_reads += 1;
            if single_reads == worth_a_consumer {
                single_reads = 0;
                if let Err(fault) = self.read_in_bulk(js, until, visit).await {
                    warn!("reading {} one message at a time: {fault}", self.filter);
                    worth_a_consumer = worth_a_consumer.saturating_mul(4);
                }
            }
        }
        self.is_busy = self.visited - visited_before > SINGLE_READS.into();
        Ok(())
    }

    async fn read_in_bulk(
        &mut self,
        js: &JetStream,
        until: Until,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let consumer = self.create_consumer(js, self.cursor + 1).await?;
        let drained = self.drain(js, &consumer, until, visit).await;
        consumer.delete(js, self.stream).await?;
        drained
    }

    async fn drain(
        &mut self,
        js: &JetStream,
        consumer: &Temporary,
        until: Until,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Result<(), Fault> {
        let request = consumer.request(BATCH, BATCH_BYTES);
        let mut puller = Puller::open(js, self.stream, &consumer.name).await?;
        let mut delivered = 0;
        let mut awaited = 0;
        while !self.has_reached(until) {
            // The next batch is asked for early, so that the server and this thread work at once.
            if awaited <= request.batch / 2 {
                puller.pull(&request).await?;
                awaited += request.batch;
            }
            let pulled = timeout(REQUEST_TIMEOUT, puller.next()).await;
            match pulled.map_err(|_| Fault::ConsumerSilent)?? {
                Pulled::Delivery(message, receipt) => {
                    delivered += 1;
                    awaited -= 1;
                    if receipt.serial != delivered || receipt.sequence <= self.cursor {
                        return Err(Fault::ConsumerOutOfOrder);
                    }

                    let item = Item {
                        subject: &message.subject,
                        sequence: receipt.sequence,
                        stamp: receipt.stamp,
                        guess: Mark::in_headers(|name| pull::header(&message, name)),
                        payload: &message.payload,
                    };
                    self.advance(item, visit);
                }
                Pulled::Ended {
                    why: Ended::Filled, ..
                } => {}
                Pulled::Ended {
                    why: Ended::OutOfBytes,
                    ..
                } => awaited = 0,
                // It has no more for now.
                Pulled::Ended { .. } => break,
            }
        }
        Ok(())
    }

    async fn create_consumer(&self, js: &JetStream, first: u64) -> Result<Temporary, Fault> {
        let config = ConsumerConfig {
            headers_only: !self.needs_payloads,
            ..Temporary::config(first, &self.filter)
        };
        Temporary::create(js, self.stream, config).await
    }
}

fn is_slow_to_search(js: &JetStream, stream: &StreamInfo) -> bool {
    let host = Version::read(&stream.host_version(&js.nats().server_version()));
    host < SEARCHES_BY_INDEX && stream.state.messages >= FEW
}

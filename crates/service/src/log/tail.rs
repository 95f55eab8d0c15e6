//! Reads the log in order, for as long as it grows, and passes over nothing in silence.
//!
//! A consumer is fast, but it skips what it cannot read, it may sit on a replica that is behind,
//! and a message with an odd header breaks its connection. So it is trusted only while it delivers
//! the very next sequence. Otherwise the next stretch is read from the leader with gets.

use std::cell::Cell;
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::time::Duration;

use async_nats::jetstream::consumer::pull::BatchConfig;
use futures_util::{FutureExt, TryStreamExt};
use rangemap::RangeInclusiveSet;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::StreamPosition;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::gaps;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::pull::{self, Ended};
use crate::broker::pulls::{self, Arrival, Pulls};
use crate::broker::side::{Dialer, SideConnection};
use crate::broker::temporary::TemporaryConsumer;
use crate::broker::{checked_read, damage, host, inspect, mark, scan};

/// The most messages on a page, which becomes one batch of the journal.
const PAGE: usize = 1024;
const PULL_BYTES: usize = 4 << 20;

/// How many messages are read with gets before a consumer is tried again. This many gets cost about
/// as much as opening a connection and a consumer.
const STRETCH: u64 = 256;

/// While no consumer can be created, the log is polled this often.
const POLL_EVERY: Duration = Duration::from_millis(25);
const TRY_CONSUMER_EVERY: Duration = Duration::from_secs(1);

pub enum LogPage {
    /// At least one, with consecutive sequences.
    Messages(Vec<Stored>),
    /// These have expired, been deleted, or are damaged for good.
    Lost(RangeInclusive<u64>),
}

pub struct Tail<'a> {
    js: &'a JetStream,
    dialer: &'a Dialer,
    /// The last message that was read.
    cursor: StreamPosition,
    /// The log is known to have reached this sequence.
    known_end: &'a Cell<u64>,
    erased: RangeInclusiveSet<u64>,
}

/// Whether a consumer is still delivering every message in order.
#[derive(PartialEq)]
enum ConsumerStep {
    InStep,
    OutOfStep,
}

impl<'a> Tail<'a> {
    pub fn new(
        js: &'a JetStream,
        dialer: &'a Dialer,
        after: StreamPosition,
        known_end: &'a Cell<u64>,
    ) -> Self {
        Self {
            js,
            dialer,
            cursor: after,
            known_end,
            erased: RangeInclusiveSet::new(),
        }
    }

    /// Hands each page to `take`. It fails on any sign that a server has restarted, as that may have
    /// lost messages.
    pub async fn read(
        mut self,
        take: impl AsyncFn(LogPage) -> Result<(), BrokerFault>,
    ) -> Result<Infallible, BrokerFault> {
        let mut try_consumer_at = Instant::now();
        loop {
            if Instant::now() >= try_consumer_at {
                match self.open_consumer().await {
                    Ok((side, consumer)) => {
                        let followed = self.follow(&side, &consumer, &take).await;
                        consumer.delete(self.js, Stream::Guesses).await?;
                        if side.lost.is_cancelled() && followed.is_ok() {
                            warn!(
                                "lost the connection that reads the log; unless the broker is away, a guess's header or subject is not UTF-8"
                            );
                        }
                        followed?;
                    }
                    Err(fault) => {
                        warn!("reading the log with gets, which is slower: {fault}");
                        try_consumer_at = Instant::now() + TRY_CONSUMER_EVERY;
                    }
                }
            }
            let before = self.cursor;
            self.read_stretch(&take).await?;
            if self.cursor == before {
                sleep(POLL_EVERY).await;
            }
        }
    }

    async fn open_consumer(&self) -> Result<(SideConnection, TemporaryConsumer), BrokerFault> {
        let side = self.dialer.open().await?;
        let config = TemporaryConsumer::config(self.cursor.sequence + 1, ">");
        let consumer = TemporaryConsumer::create(&side.js, Stream::Guesses, config).await?;
        Ok((side, consumer))
    }

    /// Returns when the consumer is out of step.
    async fn follow(
        &mut self,
        side: &SideConnection,
        consumer: &TemporaryConsumer,
        take: &impl AsyncFn(LogPage) -> Result<(), BrokerFault>,
    ) -> Result<(), BrokerFault> {
        // Limit the bytes, so that a message too large for a leaf node's link ends the pull instead
        // of breaking the link.
        let max_bytes = if host::is_behind_leaf(&side.js) {
            side.js.nats().max_payload()
        } else {
            PULL_BYTES
        };
        let largest = BatchConfig {
            no_wait: false,
            expires: Some(pulls::EXPIRY),
            ..consumer.request(2 * PAGE, max_bytes)
        };
        let mut pulls = Pulls::open(&side.js, Stream::Guesses, &consumer.name, largest).await?;
        pulls.top_up(2 * PAGE).await?;
        // Check only now that the consumer exists: any later loss of the tail also ends the
        // consumer.
        self.check_cursor().await?;

        let mut refusals = 0;
        loop {
            let first = tokio::select! {
                biased;
                // Deliveries that are still buffered are dropped, and read again with gets.
                () = side.lost.cancelled() => return Ok(()),
                arrival = pulls.next() => arrival?,
            };
            let mut page = Vec::new();
            let mut state = self.note(first, &mut page, &mut refusals)?;
            while state == ConsumerStep::InStep
                && page.len() < PAGE
                && !side.lost.is_cancelled()
                && let Some(arrival) = pulls.next().now_or_never()
            {
                state = self.note(arrival?, &mut page, &mut refusals)?;
            }
            // The server sends the next page while this one is decided.
            if !side.lost.is_cancelled() {
                pulls.top_up(2 * PAGE).await?;
            }
            if !page.is_empty() {
                take(LogPage::Messages(page)).await?;
            }
            if state == ConsumerStep::OutOfStep {
                return Ok(());
            }
        }
    }

    /// Adds a delivery to `page` if it is the next in sequence. `refusals` counts the pulls in a
    /// row that had no room for the next message.
    fn note(
        &mut self,
        arrival: Arrival,
        page: &mut Vec<Stored>,
        refusals: &mut u32,
    ) -> Result<ConsumerStep, BrokerFault> {
        let is_in_step = match arrival {
            Arrival::Delivery(message, receipt) if receipt.sequence == self.cursor.sequence + 1 => {
                let stored = pull::into_stored(message, receipt);
                self.cursor = mark::position_of(&stored);
                page.push(stored);
                *refusals = 0;
                true
            }
            Arrival::Delivery(..) => false,
            Arrival::Notice(Ended::OutOfBytes) => {
                *refusals += 1;
                *refusals < 3
            }
            Arrival::Notice(Ended::Expired) => self.known_end.get() <= self.cursor.sequence,
            Arrival::Notice(_) => true,
            Arrival::Silence { unanswered_for } if unanswered_for.is_zero() => true,
            Arrival::Silence { .. } => return Err(BrokerFault::ConsumerSilent),
        };
        Ok(if is_in_step {
            ConsumerStep::InStep
        } else {
            ConsumerStep::OutOfStep
        })
    }

    async fn check_cursor(&self) -> Result<(), BrokerFault> {
        super::check_has(self.js, Stream::Guesses, self.cursor).await
    }

    async fn read_stretch(
        &mut self,
        take: &impl AsyncFn(LogPage) -> Result<(), BrokerFault>,
    ) -> Result<(), BrokerFault> {
        let end = inspect::position(self.js, Stream::Guesses).await?;
        self.known_end.set(end);
        if end != self.cursor.sequence {
            self.check_cursor().await?;
        }
        let last = end.min(self.cursor.sequence + STRETCH);
        while self.cursor.sequence < last {
            let sequences = self.cursor.sequence + 1..=last;
            let mut slots = pin!(scan::slots(self.js, Stream::Guesses, sequences));
            let mut page = Vec::new();
            while let Some((_, Some(stored))) = slots.try_next().await? {
                page.push(stored);
            }
            match page.last() {
                Some(newest) => {
                    self.cursor = mark::position_of(newest);
                    take(LogPage::Messages(page)).await?;
                }
                None => self.cross_gap(end, take).await?,
            }
        }
        Ok(())
    }

    /// Moves the cursor past missing messages, and reports them as lost unless they were erased on
    /// purpose. `end` is the log's last sequence.
    async fn cross_gap(
        &mut self,
        end: u64,
        take: &impl AsyncFn(LogPage) -> Result<(), BrokerFault>,
    ) -> Result<(), BrokerFault> {
        let after = self.cursor.sequence;
        let next = self.js.next(Stream::Guesses, ">", after).await?;
        let gap = after + 1..=next.map_or(end, |next| next.sequence - 1);
        if gap.is_empty() {
            return Ok(());
        }
        if self.erased.gaps(&gap).next().is_some() {
            self.erased = super::erased_after(self.js, after).await?;
        }
        if self.erased.gaps(&gap).next().is_some() {
            let is_gone =
                damage::retry_unreadable(async || gaps::is_gone(self.js, &gap).await).await?;
            match is_gone {
                // The gap has a readable message after all, so the caller reads on from the cursor.
                Some(false) => return Ok(()),
                // Nothing after the gap is readable either, so the stream is failing as a whole.
                None if *gap.end() == end => {
                    return Err(checked_read::unreadable(
                        self.js,
                        Stream::Guesses,
                        "the latest messages",
                    ));
                }
                // The messages have left the log, or have stayed unreadable for too long.
                Some(true) | None => {}
            }
            take(LogPage::Lost(gap.clone())).await?;
        }
        debug!("the log lacks {gap:?}");
        self.cursor = StreamPosition::unstamped(*gap.end());
        Ok(())
    }
}

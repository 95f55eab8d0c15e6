//! Reads a long run of a stream quickly, whatever its messages look like.
//!
//! A consumer is many times faster than a get for each message. But delivering a message with an
//! odd header or subject makes async-nats drop the connection. So the consumer has a connection of
//! its own, and wherever it fails, for any reason, the next stretch is read with gets.

use std::ops::RangeInclusive;
use std::pin::pin;
use std::time::Duration;
use std::vec;

use async_nats::jetstream::consumer::pull::BatchConfig;
use futures_util::future::{Fuse, LocalBoxFuture};
use futures_util::{FutureExt, TryStreamExt};
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::coop;
use tracing::debug;

use super::config::{ConsumerConfig, Period};
use super::fault::BrokerFault;
use super::link::JetStream;
use super::pull::{self, Ended, Pulled, Puller};
use super::side::{Dialer, SideConnection};
use super::temporary::TemporaryConsumer;
use super::{consumer, host, scan};

/// The filter that takes every subject.
pub const EVERYTHING: &str = ">";

/// Up to this many messages are read with gets, which cost less than a connection and a consumer.
const GETS_BEFORE_CONSUMER: u64 = 256;

/// The same threshold for gets with a filter. It is lower, as each must wait for the one before.
const FILTERED_GETS_BEFORE_CONSUMER: u64 = 16;

const PAGE: usize = 4096;
const PAGE_BYTES: usize = 4 << 20;

/// The server deletes a consumer that is left alone for this long, as when its process has died.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// A part of a stream.
#[derive(Clone)]
pub struct StreamRange {
    pub stream: Stream,
    pub sequences: RangeInclusive<u64>,
    /// A subject, which may have wildcards.
    pub filter: String,
}

/// Gives a part's messages in order. Those that are gone or damaged are passed over.
pub struct BulkReader {
    fetching: Fuse<LocalBoxFuture<'static, Result<(), BrokerFault>>>,
    pages: mpsc::Receiver<Vec<Stored>>,
    page: vec::IntoIter<Stored>,
}

impl BulkReader {
    /// `dialer` leads to the same broker as `js`.
    pub fn start(js: &JetStream, dialer: &Dialer, part: StreamRange) -> Self {
        let (sender, pages) = mpsc::channel(1);
        let fetcher = Fetcher {
            js: js.clone(),
            dialer: dialer.clone(),
            next: (*part.sequences.start()).max(1),
            // Capped, so that `last + 1` cannot overflow.
            last: (*part.sequences.end()).min(u64::MAX - 1),
            part,
            pages: sender,
        };
        Self {
            fetching: fetcher.fetch_all().boxed_local().fuse(),
            pages,
            page: Vec::new().into_iter(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<Stored>, BrokerFault> {
        // Yield now and then. While messages are buffered this never waits, so the caller would
        // starve the connections on its thread, and its own requests would time out.
        coop::consume_budget().await;
        loop {
            if let Some(stored) = self.page.next() {
                return Ok(Some(stored));
            }
            tokio::select! {
                // The fetcher goes first, so that it has asked for more before a page is taken.
                biased;
                fetched = &mut self.fetching => fetched?,
                page = self.pages.recv() => match page {
                    Some(page) => self.page = page.into_iter(),
                    None => return Ok(None),
                },
            }
        }
    }
}

/// Keeps a [`BulkReader`] supplied.
struct Fetcher {
    js: JetStream,
    dialer: Dialer,
    part: StreamRange,
    /// The first sequence that has not been read.
    next: u64,
    last: u64,
    pages: mpsc::Sender<Vec<Stored>>,
}

impl Fetcher {
    async fn fetch_all(mut self) -> Result<(), BrokerFault> {
        if self.part.filter != EVERYTHING {
            // However long the range, it may have only a few matches.
            self.fetch_matches(FILTERED_GETS_BEFORE_CONSUMER).await?;
        }
        let mut stretch = GETS_BEFORE_CONSUMER;
        while self.next <= self.last {
            let began_at = self.next;
            if self.last - self.next >= GETS_BEFORE_CONSUMER
                && let Err(error) = self.fetch_through_consumer().await
            {
                debug!("reading from {} with gets: {error}", self.next);
            }
            // Where consumers keep failing, they are tried less and less often.
            let got_far = self.next - began_at > GETS_BEFORE_CONSUMER;
            stretch = if got_far {
                GETS_BEFORE_CONSUMER
            } else {
                stretch.saturating_mul(2)
            };
            self.fetch_with_gets(stretch).await?;
        }
        Ok(())
    }

    /// Only gets may decide that the range has no more messages. They ask the leader, whereas a
    /// consumer may sit on a replica that is behind.
    async fn fetch_with_gets(&mut self, stretch: u64) -> Result<(), BrokerFault> {
        if self.part.filter != EVERYTHING {
            return self.fetch_matches(stretch).await;
        }
        // Search for the next message first, which skips a gap of any length in one request.
        self.fetch_matches(1).await?;
        let through = self.last.min(self.next.saturating_add(stretch));
        let mut found = pin!(scan::range(&self.js, self.part.stream, self.next..=through));
        while let Some(stored) = found.try_next().await? {
            self.send_page(vec![stored]).await;
        }
        self.next = through + 1;
        Ok(())
    }

    /// Has the broker search for each of the next `most` messages.
    async fn fetch_matches(&mut self, most: u64) -> Result<(), BrokerFault> {
        let StreamRange { stream, filter, .. } = &self.part;
        for _ in 0..most {
            if self.next > self.last {
                break;
            }
            match self.js.next(*stream, filter, self.next - 1).await? {
                Some(stored) if stored.sequence <= self.last => {
                    self.next = stored.sequence + 1;
                    self.send_page(vec![stored]).await;
                }
                _ => self.next = self.last + 1,
            }
        }
        Ok(())
    }

    async fn fetch_through_consumer(&mut self) -> Result<(), BrokerFault> {
        let side = self.dialer.open().await?;
        let config = ConsumerConfig {
            inactive_threshold: Period::of(ABANDONED_AFTER),
            ..TemporaryConsumer::config(self.next, &self.part.filter)
        };
        let stream = self.part.stream;
        let temporary = TemporaryConsumer::create(&side.js, stream, config).await?;
        let drained = self.drain(&side, &temporary).await;

        let delete = consumer::api_subject(&self.js, "CONSUMER.DELETE", stream, &temporary.name);
        self.js.call::<IgnoredAny>(delete, &json!({})).await?;
        drained
    }

    async fn drain(
        &mut self,
        side: &SideConnection,
        consumer: &TemporaryConsumer,
    ) -> Result<(), BrokerFault> {
        // A message that would break a leaf node's link ends the pull instead.
        let max_bytes = if host::is_behind_leaf(&side.js) {
            side.js.nats().max_payload()
        } else {
            PAGE_BYTES
        };
        let mut pages = PagePuller {
            puller: Puller::open(&side.js, self.part.stream, &consumer.name).await?,
            request: consumer.request(PAGE, max_bytes),
            side,
            delivered: 0,
        };
        loop {
            let mut page = Vec::new();
            // What came before a fault is good, and need not be read again.
            let filled = pages.fill(&mut page, self.next..=self.last).await;
            if let Some(newest) = page.last() {
                self.next = newest.sequence + 1;
                self.send_page(page).await;
            }
            if filled? == More::No {
                return Ok(());
            }
        }
    }

    async fn send_page(&self, page: Vec<Stored>) {
        let sent = self.pages.send(page).await;
        sent.expect("the reader owns both this future and the receiver");
    }
}

/// A consumer's deliveries, one pull at a time.
struct PagePuller<'a> {
    puller: Puller<'a>,
    request: BatchConfig,
    side: &'a SideConnection,
    delivered: u64,
}

#[derive(PartialEq)]
enum More {
    Maybe,
    No,
}

impl PagePuller<'_> {
    async fn fill(
        &mut self,
        page: &mut Vec<Stored>,
        wanted: RangeInclusive<u64>,
    ) -> Result<More, BrokerFault> {
        self.puller.pull(&self.request).await?;
        while page.len() < self.request.batch {
            let (message, receipt) = match self.side.next(&mut self.puller).await? {
                Pulled::Delivery(message, receipt) => (message, receipt),
                Pulled::Ended { why, .. } => match why {
                    // This notice is for the previous pull, which ended when its page was full.
                    Ended::Filled => continue,
                    Ended::OutOfBytes if !page.is_empty() => break,
                    _ => return Ok(More::No),
                },
            };
            self.delivered += 1;
            if receipt.serial != self.delivered || receipt.sequence < *wanted.start() {
                return Err(BrokerFault::ConsumerOutOfOrder);
            }
            if receipt.sequence <= *wanted.end() {
                page.push(pull::as_stored(&message, receipt));
            }
            if receipt.sequence >= *wanted.end() {
                return Ok(More::No);
            }
        }
        Ok(More::Maybe)
    }
}

//! Reads guesses from behind a leaf node, without breaking its link.
//!
//! A leaf node closes its link when a message arrives that is larger than its `max_payload`. A get
//! answers in base64, a third larger than the guess, and nothing tells a guess's size beforehand.
//! But a pull can set a limit in bytes. So each guess is first pulled under such a limit. One that
//! comes is small, and is then read with a get as anywhere else. One that does not is delivered as
//! it is, without base64.

mod large;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use futures_util::future::BoxFuture;
use rangemap::RangeInclusiveSet;
use scoring_client::Stream;
use scoring_client::jetstream::{self, GuessReader, Place, Stored};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::backoff::Backoff;
use super::config::ConsumerConfig;
use super::fault::BrokerFault;
use super::info::StreamInfo;
use super::link::JetStream;
use super::pull::{Ended, Pulled, Puller};
use super::side::{Dial, Dialer, SideConnection};
use super::temporary::TemporaryConsumer;
use super::{host, inspect};

/// The most guesses whose size one pull checks.
const BATCH: usize = 1024;

/// A stream that has gone back gives its sequences to other guesses, so sizes are soon forgotten.
const REMEMBER_FOR: Duration = Duration::from_secs(10);

/// A consumer on a lagging replica delivers nothing. The next consumer may land on another replica.
const TRIES: u32 = 4;

/// Where an account allows few consumers, a reader waits this long for others to finish.
const WAIT_FOR_CONSUMER: Duration = Duration::from_secs(3);

/// Routes every read of a guess through a `LeafReader`, if `js` is behind a leaf node.
pub fn protect(js: JetStream, dial: &(impl Dial + Clone + 'static)) -> JetStream {
    if !host::is_behind_leaf(&js) {
        return js;
    }
    let reader = LeafReader {
        js: js.clone(),
        dial: Arc::new(dial.clone()),
        cache: Arc::default(),
    };
    js.reading_guesses_with(Arc::new(reader))
}

#[derive(Clone)]
struct LeafReader {
    /// Reads with plain gets, and not through this reader.
    js: JetStream,
    dial: Dialer,
    /// Readers take turns, so that a scan's many gets share one pull.
    cache: Arc<Mutex<SizeCache>>,
}

#[derive(Default)]
struct SizeCache {
    side: Option<SideConnection>,
    /// Sequences that are safe for a get: the first guess at or after each of them is small.
    small: RangeInclusiveSet<u64>,
    forget_at: Option<Instant>,
}

/// The first guess from some sequence on.
enum NextGuess {
    Nothing,
    Small,
    Large(Stored),
}

/// What came of a pull that has room only for small guesses.
enum SizeProbe {
    SmallThrough(u64),
    LargerThan(usize),
    Nothing,
}

impl fmt::Debug for LeafReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a reader behind a leaf node")
    }
}

impl GuessReader for LeafReader {
    fn read(&self, place: Place) -> BoxFuture<'_, Result<Option<Stored>, jetstream::Fault>> {
        let reader = self.clone();
        Box::pin(async move {
            // Spawned, or a scan that is not being polled would hold the lock and block other
            // reads.
            let read = tokio::spawn(async move { reader.read_at(place).await }).await;
            let failed = |cause: String| jetstream::Fault::LeafRead { cause };
            match read.map_err(|error| failed(error.to_string()))? {
                Ok(guess) => Ok(guess),
                Err(BrokerFault::Call(fault)) => Err(fault),
                Err(fault) => Err(failed(fault.to_string())),
            }
        })
    }
}

impl LeafReader {
    async fn read_at(&self, place: Place) -> Result<Option<Stored>, BrokerFault> {
        let first = match place {
            Place::At(sequence) | Place::From(sequence) => sequence,
            Place::Last => self.leaders_info().await?.state.last_seq,
        };
        let takes_later = matches!(place, Place::From(_));
        Ok(match self.next_guess_from(first).await? {
            NextGuess::Nothing => None,
            NextGuess::Small if takes_later => {
                self.js.next(Stream::Guesses, ">", first - 1).await?
            }
            NextGuess::Small => self.js.get(Stream::Guesses, first).await?,
            NextGuess::Large(guess) => (takes_later || guess.sequence == first).then_some(guess),
        })
    }

    /// Only the leader may say where the stream ends, just as only it answers a get.
    async fn leaders_info(&self) -> Result<StreamInfo, BrokerFault> {
        let info = inspect::stream(&self.js, Stream::Guesses).await?;
        if !info.is_from_leader() {
            let stream = info.config.name;
            return Err(BrokerFault::Behind { stream });
        }
        Ok(info)
    }

    async fn next_guess_from(&self, first: u64) -> Result<NextGuess, BrokerFault> {
        let mut cache = self.cache.lock().await;
        if cache.forget_at.is_none_or(|then| then <= Instant::now()) {
            cache.small.clear();
            cache.forget_at = Some(Instant::now() + REMEMBER_FOR);
        }
        if cache.small.contains(&first) {
            return Ok(NextGuess::Small);
        }
        let StreamInfo { state, config, .. } = self.leaders_info().await?;
        if state.messages == 0 || !(1..=state.last_seq).contains(&first) {
            return Ok(NextGuess::Nothing);
        }
        let largest = state
            .bytes
            .min(config.max_msg_size.get().unwrap_or(u64::MAX));
        if largest <= host::largest_readable(&self.js) as u64 {
            cache.small.insert(1..=state.last_seq);
            return Ok(NextGuess::Small);
        }

        let mut backoff = Backoff::default();
        for _ in 0..TRIES {
            let side = self.side(&mut cache).await?;
            let through = match probe_sizes(&self.js, &side, first).await {
                Ok(SizeProbe::SmallThrough(through)) => through,
                Ok(SizeProbe::LargerThan(bytes)) => {
                    let guess = large::read(&self.js, &side, first, bytes).await?;
                    return Ok(guess.map_or(NextGuess::Nothing, NextGuess::Large));
                }
                Ok(SizeProbe::Nothing) => {
                    sleep(backoff.pause()).await;
                    continue;
                }
                // A user who may only get messages has no other way to read them.
                Err(denial) if denial.is_denial() => {
                    warn!("reading guesses of any size, which may break a leaf's link: {denial}");
                    state.last_seq
                }
                Err(fault) => return Err(fault),
            };
            cache.small.insert(first..=through.max(first));
            return Ok(NextGuess::Small);
        }
        Ok(NextGuess::Nothing)
    }

    async fn side(&self, cache: &mut SizeCache) -> Result<SideConnection, BrokerFault> {
        if let Some(side) = cache.side.as_ref().filter(|side| !side.is_lost()) {
            return Ok(side.clone());
        }
        let side = self.dial.open().await?;
        Ok(cache.side.insert(side).clone())
    }
}

async fn probe_sizes(
    js: &JetStream,
    side: &SideConnection,
    first: u64,
) -> Result<SizeProbe, BrokerFault> {
    let consumer = create_consumer(js, TemporaryConsumer::config(first, ">")).await?;
    let request = consumer.request(BATCH, host::largest_readable(&side.js));
    let mut puller = Puller::open(&side.js, Stream::Guesses, &consumer.name).await?;
    puller.pull(&request).await?;
    let mut last_small = None;
    let mut ending = None;
    for _ in 0..request.batch {
        match side.next(&mut puller).await {
            Ok(Pulled::Delivery(_, receipt)) => last_small = Some(receipt.sequence),
            other => {
                ending = Some(other);
                break;
            }
        }
    }
    consumer.delete(js, Stream::Guesses).await?;
    Ok(match (last_small, ending) {
        // An unparsable guess broke the connection. It was delivered, so it is small.
        (_, Some(Err(BrokerFault::Disconnected))) => {
            SizeProbe::SmallThrough(last_small.map_or(first, |sequence| sequence + 1))
        }
        (Some(sequence), _) => SizeProbe::SmallThrough(sequence),
        (
            None,
            Some(Ok(Pulled::Ended {
                why: Ended::OutOfBytes,
                ..
            })),
        ) => SizeProbe::LargerThan(request.max_bytes),
        (None, Some(Err(fault))) => return Err(fault),
        (None, _) => SizeProbe::Nothing,
    })
}

async fn create_consumer(
    js: &JetStream,
    config: ConsumerConfig,
) -> Result<TemporaryConsumer, BrokerFault> {
    let deadline = Instant::now() + WAIT_FOR_CONSUMER;
    let mut backoff = Backoff::default();
    loop {
        match TemporaryConsumer::create(js, Stream::Guesses, config.clone()).await {
            Err(fault) if fault.is(ErrorCode::MAXIMUM_CONSUMERS_LIMIT) => {
                if Instant::now() >= deadline {
                    return Err(BrokerFault::NoRoomForReader);
                }
                sleep(backoff.pause()).await;
            }
            created => return created,
        }
    }
}

//! Pulls guesses from the shared consumer, never more than there is room for.

use std::pin::Pin;
use std::time::Duration;

use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{Message, Subject};
use bytes::Bytes;
use scoring_client::{CONSUMER, Stream};
use tokio::time::{Instant, Sleep, sleep};

use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::pull::{self, Ended, Pulled, Puller};
use crate::broker::receipt::Receipt;
use crate::broker::{host, inspect};
use crate::model::outcome::{Origin, Source};
use crate::broker::trace_parent::{self, TraceParent};
use crate::broker::trace_state::{self, TraceState};

/// The most guesses that a worker holds or has asked for. This bounds its memory.
pub const WINDOW: usize = 1024;

/// The least that is worth a pull while another is open. A pull delivers each guess as it arrives,
/// so this delays nothing.
const SMALLEST_PULL: usize = WINDOW / 4;

/// Where the consumer takes only small pulls, several make up the window. But it lets only so many
/// wait, over all workers.
const MOST_PULLS: usize = 8;

/// How often a guess is pulled to nowhere in vain, before it is taken whatever its size.
const TRIES_TO_NOWHERE: u32 = 20;

/// If another worker has got the consumer past the large guess, such a pull takes the next one.
const NOWHERE_EXPIRY: Duration = Duration::from_millis(50);

/// The most bytes that one pull delivers, unless the server allows a single message to be larger.
const PULL_BYTES: usize = 4 << 20;

/// How long a pull waits. Its expiry notice serves as a heartbeat, and this is also how long an
/// idle worker takes to stop.
const PULL_EXPIRY: Duration = Duration::from_secs(1);

/// After this much silence the pulls are taken for lost, as they are when the consumer's leader
/// dies.
const SILENCE: Duration = Duration::from_secs(2);

/// A guess in hand.
pub struct Delivery {
    pub source: Source,
    pub payload: Bytes,
    pub ack: Subject,
    /// Whether the broker says that it has delivered this before.
    pub is_repeat: bool,
}

pub enum Arrival {
    Guess(Delivery),
    /// The consumer has answered, if only to say that a pull is over.
    Notice,
    /// Nothing has come, but it may be time to ask again.
    Silence {
        /// For how long pulls have been lost, one after another.
        unanswered_for: Duration,
    },
}

pub struct Pulls<'a> {
    puller: Puller<'a>,
    /// The largest pull that the consumer and the connection take.
    largest: BatchConfig,
    is_behind_leaf: bool,
    /// Whether a guess has come since the last pull was sent.
    has_had_guess: bool,
    /// Whether the next guess seems to be larger than a whole pull.
    is_blocked: bool,
    /// Since the last guess came.
    tries_to_nowhere: u32,
    /// Guesses asked for and not yet delivered.
    awaited: usize,
    /// Rings when a period of [`SILENCE`] is over. Resetting it for every guess would be costly, so
    /// `has_heard` says whether the period really was silent.
    timer: Pin<Box<Sleep>>,
    has_heard: bool,
    unanswered_for: Duration,
}

impl<'a> Pulls<'a> {
    pub async fn open(js: &'a JetStream) -> Result<Self, Fault> {
        let is_behind_leaf = host::is_behind_leaf(js);
        let max_payload = js.nats().max_payload();
        let wanted = BatchConfig {
            batch: WINDOW,
            // A hub may hold a guess that would break its leaf node's link.
            max_bytes: if is_behind_leaf {
                max_payload
            } else {
                PULL_BYTES.max(2 * max_payload)
            },
            expires: Some(PULL_EXPIRY),
            ..BatchConfig::default()
        };
        Ok(Self {
            puller: Puller::open(js, Stream::Guesses, CONSUMER).await?,
            largest: pull::within_limits(&inspect::consumer(js).await?.config, wanted),
            is_behind_leaf,
            has_had_guess: false,
            is_blocked: false,
            tries_to_nowhere: 0,
            awaited: 0,
            timer: Box::pin(sleep(SILENCE)),
            has_heard: false,
            unanswered_for: Duration::ZERO,
        })
    }

    /// Asks for more guesses, so that `room` are awaited in all.
    pub async fn top_up(&mut self, room: usize) -> Result<(), Fault> {
        let most = self.largest.batch;
        let room = room.min(most * MOST_PULLS);
        loop {
            let batch = room.saturating_sub(self.awaited).min(most);
            let smallest = if self.is_idle() {
                1
            } else {
                SMALLEST_PULL.min(most)
            };
            if batch < smallest {
                return Ok(());
            }
            self.send(BatchConfig {
                batch,
                ..self.largest.clone()
            })
            .await?;
        }
    }

    async fn send(&mut self, request: BatchConfig) -> Result<(), Fault> {
        self.puller.pull(&request).await?;
        self.awaited += request.batch;
        self.has_had_guess = false;
        self.restart_timer();
        Ok(())
    }

    /// Gets the consumer past a guess that is larger than a whole pull, if it is stuck at one.
    ///
    /// Behind a leaf node that guess must not be delivered here. It is delivered to nowhere, which
    /// leaves it pending, and this then returns true: the caller is to read it by its sequence.
    pub async fn unblock(&mut self) -> Result<bool, Fault> {
        if !std::mem::take(&mut self.is_blocked) {
            return Ok(false);
        }
        let one_of_any_size = BatchConfig {
            batch: 1,
            max_bytes: 0,
            ..self.largest.clone()
        };
        if self.is_behind_leaf && self.tries_to_nowhere < TRIES_TO_NOWHERE {
            self.tries_to_nowhere += 1;
            let briefly = BatchConfig {
                expires: Some(NOWHERE_EXPIRY),
                ..one_of_any_size
            };
            self.puller.pull_to_nowhere(&briefly).await?;
            return Ok(true);
        }
        self.tries_to_nowhere = 0;
        self.send(one_of_any_size).await?;
        Ok(false)
    }

    /// Notes that a guess has been read by its sequence.
    pub fn note_recovered(&mut self) {
        self.tries_to_nowhere = 0;
    }

    pub fn is_idle(&self) -> bool {
        self.awaited == 0
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Arrival, Fault> {
        let pulled = tokio::select! {
            biased;
            pulled = self.puller.next() => pulled?,
            () = &mut self.timer => return Ok(self.on_timer()),
        };
        self.has_heard = true;
        match pulled {
            Pulled::Delivery(message, receipt) => {
                self.awaited = self.awaited.saturating_sub(1);
                self.has_had_guess = true;
                self.tries_to_nowhere = 0;
                Ok(Arrival::Guess(Delivery::new(message, receipt)))
            }
            Pulled::Ended {
                why: Ended::Other(reason),
                ..
            } => Err(Fault::PullFailed { reason }),
            Pulled::Ended { why, unfilled } => {
                self.is_blocked |= why == Ended::OutOfBytes && !self.has_had_guess;
                // If the server does not say how much that pull was for, start again from nothing.
                self.awaited = self.awaited.saturating_sub(unfilled.unwrap_or(usize::MAX));
                Ok(Arrival::Notice)
            }
        }
    }

    fn on_timer(&mut self) -> Arrival {
        if std::mem::take(&mut self.has_heard) {
            self.unanswered_for = Duration::ZERO;
        } else if std::mem::take(&mut self.awaited) > 0 {
            self.unanswered_for += SILENCE;
        }
        self.restart_timer();
        Arrival::Silence {
            unanswered_for: self.unanswered_for,
        }
    }

    fn restart_timer(&mut self) {
        self.timer.as_mut().reset(Instant::now() + SILENCE);
    }
}

impl Delivery {
    fn new(message: Message, receipt: Receipt) -> Self {
        let values = |name| header_values(&message, name);
        let trace = TraceParent::of(values(trace_parent::HEADER));
        let origin = Origin {
            sequence: receipt.sequence,
            stamp: receipt.stamp,
            trace,
        };
        let trace_state = trace.and_then(|_| TraceState::of(values(trace_state::HEADER)));
        Self {
            source: Source {
                origin,
                trace_state,
            },
            payload: message.payload,
            ack: message
                .reply
                .expect("the receipt was read from this subject"),
            is_repeat: receipt.deliveries > 1,
        }
    }
}

/// Every value of a header, whose name may be in any case.
fn header_values<'a>(message: &'a Message, name: &str) -> impl Iterator<Item = &'a str> {
    let headers = message.headers.iter().flat_map(|headers| headers.iter());
    headers
        .filter(move |(key, _)| name.eq_ignore_ascii_case(key.as_ref()))
        .flat_map(|(_, values)| values)
        .map(|value| value.as_str())
}

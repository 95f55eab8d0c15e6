//! Keeps pulls open on a consumer, never for more messages than there is room for.

use std::pin::Pin;
use std::time::Duration;

use async_nats::Message;
use async_nats::jetstream::consumer::pull::BatchConfig;
use scoring_client::Stream;
use tokio::time::{Instant, Sleep, sleep};

use super::fault::BrokerFault;
use super::link::JetStream;
use super::pull::{Ended, Pulled, Puller};
use super::receipt::DeliveryInfo;

/// How long a pull waits. Its expiry notice serves as a heartbeat.
pub const EXPIRY: Duration = Duration::from_secs(1);

/// After this much silence the pulls are taken for lost, as they are when the consumer's server
/// dies.
const SILENCE: Duration = Duration::from_secs(2);

/// Where the consumer limits a pull's size, up to this many are open at once. More would use up its
/// `max_waiting`, which all workers share.
const MAX_OPEN_PULLS: usize = 8;

pub enum Arrival {
    /// The message's reply subject acknowledges it.
    Delivery(Message, DeliveryInfo),
    /// A pull is over.
    Notice(Ended),
    /// Nothing has come, but it may be time to ask again.
    Silence {
        /// For how long pulls have been lost, one after another.
        unanswered_for: Duration,
    },
}

pub struct Pulls<'a> {
    puller: Puller<'a>,
    largest: BatchConfig,
    /// Messages asked for and not yet delivered.
    awaited: usize,
    /// Fires after each period of [`SILENCE`]. Resetting it for every message would be costly, so
    /// `has_heard` says whether the period really was silent.
    timer: Pin<Box<Sleep>>,
    has_heard: bool,
    unanswered_for: Duration,
}

impl<'a> Pulls<'a> {
    /// `largest` is the largest pull that the consumer and the connection take.
    pub async fn open(
        js: &'a JetStream,
        stream: Stream,
        consumer: &str,
        largest: BatchConfig,
    ) -> Result<Self, BrokerFault> {
        Ok(Self {
            puller: Puller::open(js, stream, consumer).await?,
            largest,
            awaited: 0,
            timer: Box::pin(sleep(SILENCE)),
            has_heard: false,
            unanswered_for: Duration::ZERO,
        })
    }

    /// Asks for more messages, so that about `room` are awaited in all.
    pub async fn top_up(&mut self, room: usize) -> Result<(), BrokerFault> {
        let most = self.largest.batch;
        let room = room.min(most * MAX_OPEN_PULLS);
        loop {
            let batch = room.saturating_sub(self.awaited).min(most);
            // Skip a small pull while another is open. The open one still delivers at once.
            let smallest = if self.is_idle() { 1 } else { most.div_ceil(2) };
            if batch < smallest {
                return Ok(());
            }
            let request = BatchConfig {
                batch,
                ..self.largest.clone()
            };
            self.puller.pull(&request).await?;
            self.awaited += batch;
            self.restart_timer();
        }
    }

    /// Whether no message is on its way.
    pub fn is_idle(&self) -> bool {
        self.awaited == 0
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Arrival, BrokerFault> {
        let pulled = tokio::select! {
            biased;
            pulled = self.puller.next() => pulled?,
            () = &mut self.timer => return Ok(self.on_timer()),
        };
        self.has_heard = true;
        match pulled {
            Pulled::Delivery(message, receipt) => {
                self.awaited = self.awaited.saturating_sub(1);
                Ok(Arrival::Delivery(message, receipt))
            }
            Pulled::Ended {
                why: Ended::Other(reason),
                ..
            } => Err(BrokerFault::PullFailed { reason }),
            Pulled::Ended { why, unfilled } => {
                // If the server does not say how much was left unfilled, assume that nothing is
                // awaited.
                self.awaited = self.awaited.saturating_sub(unfilled.unwrap_or(usize::MAX));
                Ok(Arrival::Notice(why))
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

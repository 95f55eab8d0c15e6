//! Takes batches from the consumer that all workers share, and acknowledges each once its outputs
//! are stored.

use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::consumer::pull::BatchConfig;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::jetstream::Stored;
use scoring_client::{CONSUMER, Stream};
use scoring_referee::stored::JournalBatch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Outbox, StoreReason, WINDOW};
use crate::broker::fault::BrokerFault;
use crate::broker::pulls::{self, Arrival, Pulls};
use crate::broker::{inspect, pull};
use crate::journal;
use crate::sabotage::{self, Sabotage};

/// How many batches a worker asks for at a time, and the most that it holds. It also stops asking
/// while it holds twice [`WINDOW`] entries, which leaves the rest of a backlog to other workers.
const PULL: usize = 8;
const MOST_BATCHES: usize = 256;

/// How long a stopping worker goes on with what it holds, before it hands the rest back.
const DRAIN: Duration = Duration::from_secs(5);

/// How long the broker keeps a batch that cannot be stored before it offers it again.
const PUT_OFF_FOR: Duration = Duration::from_secs(5);

/// What a delivered message of the journal has for the outbox.
enum Unpacked {
    Batch(JournalBatch),
    Damaged,
    /// The message is not the last of its batch, or the batch's outputs are known to be stored.
    Nothing,
}

impl Outbox {
    /// Works until `stop`, then finishes or hands back what it holds. `on_answer` is called
    /// whenever the consumer answers.
    pub async fn run(
        &self,
        stop: &CancellationToken,
        on_answer: impl Fn(),
    ) -> Result<(), BrokerFault> {
        let out_of_time = async {
            stop.cancelled().await;
            self.metrics.health.set_consuming(false);
            sleep(DRAIN).await;
        };
        tokio::select! {
            biased;
            () = out_of_time => self.hand_back().await?,
            drained = self.work_until(stop, on_answer) => drained?,
        }
        // Acks are only queued. An answer to a later request shows that the server has had them.
        if let Err(fault) = inspect::consumer(&self.js).await {
            warn!("the last acks may be lost, and their batches will then come again: {fault}");
        }
        Ok(())
    }

    async fn work_until(
        &self,
        stop: &CancellationToken,
        on_answer: impl Fn(),
    ) -> Result<(), BrokerFault> {
        let wanted = BatchConfig {
            batch: PULL,
            expires: Some(pulls::EXPIRY),
            ..BatchConfig::default()
        };
        let largest = pull::within_limits(&inspect::consumer(&self.js).await?.config, wanted);
        let mut pulls = Pulls::open(&self.js, Stream::Journal, CONSUMER, largest).await?;
        let mut working = FuturesUnordered::new();
        info!("scoring {}", self.js.names().root(Stream::Guesses));
        // Lost outputs must be stored again before any new one.
        stop.run_until_cancelled(self.replica.outputs_redone.cancelled())
            .await;
        loop {
            let is_stopping = stop.is_cancelled();
            // Waiting for the last pull to expire leaves no batch on its way to a worker that has
            // gone.
            if is_stopping && working.is_empty() && pulls.is_idle() {
                return Ok(());
            }
            let has_room = working.len() < MOST_BATCHES && self.entries_in_hand.get() < 2 * WINDOW;
            let busy_until = self.replica.busy_deciding_until.get();
            let is_busy = Instant::now() < busy_until;
            if has_room && !is_busy && !is_stopping {
                pulls.top_up(PULL).await?;
            }
            // Finishing a batch comes before taking another.
            let arrival = tokio::select! {
                biased;
                Some(finished) = working.next() => {
                    finished?;
                    continue;
                }
                arrival = pulls.next() => arrival?,
                () = async { sleep_until(busy_until).await }, if is_busy => continue,
            };
            if let Arrival::Silence { unanswered_for } = arrival {
                self.metrics.health.set_unanswered(unanswered_for);
            } else {
                self.metrics.health.set_consuming(!stop.is_cancelled());
                on_answer();
            }
            if let Arrival::Delivery(message, receipt) = arrival {
                if receipt.deliveries > 1 {
                    self.metrics.redeliveries.inc();
                }
                let stored = pull::as_stored(&message, receipt);
                let ack = message
                    .reply
                    .expect("the receipt was read from this subject");
                // A batch that is held past `ack_wait` is delivered again, perhaps to this same
                // worker.
                let held_already = self.held.borrow_mut().insert(stored.sequence, ack.clone());
                if held_already.is_none() {
                    self.ack_guard.expect_ack();
                    // Unpack before the next pull, so that `has_room` counts this batch's entries.
                    let batch = self.unpack(&stored).await?;
                    working.push(self.handle(stored.sequence, batch, ack));
                }
            }
        }
    }

    async fn unpack(&self, stored: &Stored) -> Result<Unpacked, BrokerFault> {
        if stored.sequence <= self.floor {
            return Ok(Unpacked::Nothing);
        }
        match journal::read(&self.js, stored).await {
            Ok(Some(batch)) => {
                self.count_in_hand(|count| count + batch.entries.len());
                Ok(Unpacked::Batch(batch))
            }
            Ok(None) => Ok(Unpacked::Nothing),
            Err(BrokerFault::Damaged { .. }) => Ok(Unpacked::Damaged),
            Err(fault) => Err(fault),
        }
    }

    /// Stores one batch's outputs, and then acknowledges it.
    async fn handle(
        &self,
        sequence: u64,
        batch: Unpacked,
        ack: Subject,
    ) -> Result<(), BrokerFault> {
        if sabotage::is_on(Sabotage::AckBeforePublish) {
            self.acknowledge(ack.clone()).await?;
        }
        let stored = match batch {
            Unpacked::Batch(batch) => {
                self.store_batch(sequence, &batch, StoreReason::Delivery)
                    .await
            }
            Unpacked::Damaged => self.check_passed_over(sequence).await,
            Unpacked::Nothing => Ok(()),
        };
        match stored {
            Ok(()) => self.acknowledge(ack).await?,
            Err(fault) if fault.is_about_one_record() => {
                warn!(sequence, "a batch has to wait: {fault}");
                let later = pull::redeliver_after(PUT_OFF_FOR);
                self.js.nats().publish(ack, None, later.into()).await?;
            }
            Err(fault) => return Err(fault),
        }
        self.held.borrow_mut().remove(&sequence);
        Ok(())
    }

    /// An empty body is the shortest ack. It is not confirmed: losing one costs a redelivery and
    /// nothing else.
    async fn acknowledge(&self, ack: Subject) -> Result<(), BrokerFault> {
        self.ack_guard.wait_until_fresh().await;
        self.js.nats().publish(ack, None, Bytes::new()).await
    }

    /// Has the broker give what this worker holds to the others at once, oldest first.
    async fn hand_back(&self) -> Result<(), BrokerFault> {
        let held = self.held.take();
        warn!(
            batches = held.len(),
            "handing back what could not be stored in time"
        );
        for ack in held.into_values() {
            self.js.nats().publish(ack, None, "-NAK".into()).await?;
        }
        Ok(())
    }
}

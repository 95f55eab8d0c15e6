//! The worker's main job: take a guess, store its outcome, and only then acknowledge it.
//!
//! Each guess is one future, [`Pipeline::handle`], and up to [`WINDOW`] of them run at once on one
//! thread. A worker may die between any two lines: the guess then comes back, and the broker
//! refuses whatever was already stored.

pub mod ack_guard;
mod intake;
mod recovery;
pub mod scorer;
pub mod store;

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Subject;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::jetstream::{Fault, JetStream};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use self::intake::{Delivery, Intake};
use crate::broker::inspect;
use crate::pipeline::ack_guard::AckGuard;
use crate::pipeline::scorer::Scorer;
use crate::sabotage::{self, Sabotage};
use crate::setup::provision::Installed;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::trace::Span;
use crate::worker::session::{Role, SessionError};

/// The most guesses that a worker holds or has asked for. This bounds its memory.
pub const WINDOW: usize = 1024;

/// How long a stopping worker goes on with what it holds, before it hands the rest back.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Pipeline {
    js: JetStream,
    scorer: Scorer,
    /// How far the consumer had delivered when a lost session's guesses may have been left pending.
    recover_through: u64,
    ack_guard: AckGuard,
    metrics: Arc<Metrics>,
    /// The guesses in hand, by sequence, with the subjects that acknowledge them.
    held: RefCell<HashMap<u64, Subject>>,
}

impl Pipeline {
    /// `resumed` says that this worker has lost a session before.
    pub fn new(js: JetStream, installed: Installed, resumed: bool, metrics: Arc<Metrics>) -> Self {
        let recover_through = if resumed {
            installed.consumer.delivered.stream_seq
        } else {
            0
        };
        let scorer = Scorer::new(&js, metrics.clone());
        Self {
            scorer,
            recover_through,
            ack_guard: AckGuard::new(installed),
            held: RefCell::default(),
            js,
            metrics,
        }
    }

    /// Scores until `stop`, then finishes or hands back what it holds. `alive` is called whenever
    /// the consumer answers.
    pub async fn run(
        &self,
        stop: &CancellationToken,
        alive: impl Fn(),
    ) -> Result<(), SessionError> {
        let overdue = async {
            stop.cancelled().await;
            self.metrics.health.set_consuming(false);
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            drained = self.pump(stop, alive) => drained?,
            fault = self.ack_guard.keep(&self.js, async |now| self.metrics.survey(&self.js, now).await) => return Err(fault.into()),
            () = overdue => self.hand_back().await?,
        }
        // Acks are only queued. An answer to a later request shows that the server has had them.
        if let Err(fault) = inspect::consumer(&self.js).await {
            warn!("the last acks may be lost, and their guesses will then be redelivered: {fault}");
        }
        Ok(())
    }

    async fn pump(&self, stop: &CancellationToken, alive: impl Fn()) -> Result<(), Fault> {
        let alive = || {
            self.metrics.health.set_consuming(!stop.is_cancelled());
            alive();
        };
        let mut recovery = pin!(recovery::pending(&self.js, self.recover_through).fuse());
        let mut intake = Intake::open(&self.js).await?;
        let mut working = FuturesUnordered::new();
        info!(
            "scoring {}",
            self.js.names().root(scoring_client::Stream::Guesses)
        );
        loop {
            let room = if stop.is_cancelled() {
                0
            } else {
                WINDOW.saturating_sub(working.len())
            };
            self.metrics.in_flight.set(working.len() as i64);
            if working.is_empty() {
                self.metrics.health.pulse(Role::Pipeline);
            }
            if recovery.is_done() {
                intake.ask(room).await?;
            }
            // Waiting for the last pull to expire leaves no guess on its way to a worker that has
            // gone.
            if room == 0 && working.is_empty() && intake.is_idle() {
                return Ok(());
            }
            let delivery = tokio::select! {
                biased;
                Some(handled) = working.next() => Result::map(handled, |()| None)?,
                delivery = recovery.next(), if room > 0 && !recovery.is_done() => delivery.transpose()?.inspect(|_| alive()),
                delivery = intake.next(), if recovery.is_done() => delivery.inspect(|_| if intake.has_heard() { alive() })?,
            };
            if delivery.as_ref().is_some_and(|delivery| delivery.is_repeat) {
                self.metrics.redeliveries.inc();
            }
            // A guess that is held past `ack_wait` is delivered again, perhaps to its holder.
            if let Some(delivery) = delivery
                && self
                    .held
                    .borrow_mut()
                    .insert(delivery.origin.sequence, delivery.ack.clone())
                    .is_none()
            {
                working.push(self.handle(delivery));
            }
        }
    }

    async fn handle(
        &self,
        Delivery {
            mut origin,
            payload,
            ack,
            ..
        }: Delivery,
    ) -> Result<(), Fault> {
        if sabotage::is_on(Sabotage::AckBeforePublish) {
            self.acknowledge(ack.clone()).await?;
        }
        let span = Span::start(&mut origin);
        let decision = self.scorer.decide(&payload, origin).await;
        drop(payload);
        let ending = self.scorer.carry_out(decision, origin).await;
        debug!(sequence = origin.sequence, ?ending, "handled");
        self.metrics.count(ending, origin.stamp);
        if let Some(span) = span {
            span.end(ending);
        }
        self.acknowledge(ack).await?;
        self.held.borrow_mut().remove(&origin.sequence);
        self.metrics.health.pulse(Role::Pipeline);
        Ok(())
    }

    /// An empty body is the shortest ack. It is not confirmed: losing one costs a redelivery and
    /// nothing else.
    async fn acknowledge(&self, ack: Subject) -> Result<(), Fault> {
        self.ack_guard.valid().await;
        self.js
            .nats()
            .publish(ack, Bytes::new())
            .await
            .map_err(Fault::other)
    }

    async fn hand_back(&self) -> Result<(), Fault> {
        let held = self.held.take();
        warn!(
            guesses = held.len(),
            "handing back what could not be stored in time"
        );
        for ack in held.into_values() {
            self.js
                .nats()
                .publish(ack, "-NAK".into())
                .await
                .map_err(Fault::other)?;
        }
        Ok(())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.metrics.health.set_consuming(false);
        self.metrics.in_flight.set(0);
    }
}

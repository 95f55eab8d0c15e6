//! The worker's main job: take a guess, store its outcome, and only then acknowledge it.
//!
//! Each guess is one future, [`Pipeline::handle`], and up to [`WINDOW`] of them run at once on one
//! thread. A worker may die between any two lines. The guess then comes back, and the broker
//! refuses whatever was already stored.

mod ack_guard;
mod batcher;
mod intake;
mod pulls;
mod recovery;
pub mod scorer;
mod store;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Subject;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::Stream;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use self::ack_guard::AckGuard;
use self::batcher::Batcher;
use self::intake::Intake;
use self::pulls::{Arrival, Delivery, WINDOW};
use self::scorer::Scorer;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::setup::installed::Installed;
use crate::model::maybe_rejected::MaybeRejected;
use crate::model::precedent::History;
use scoring_service::sabotage::{self, Sabotage};
use scoring_service::setup::alarm::Alarm;
use scoring_service::setup::watch;
use scoring_service::telemetry::health::Role;
use scoring_service::telemetry::metrics::Metrics;
use scoring_service::telemetry::trace::Span;

/// How long a stopping worker goes on with what it holds, before it hands the rest back.
const DRAIN: Duration = Duration::from_secs(5);

/// How long the broker keeps a guess that cannot be scored before it offers it again.
const PUT_OFF_FOR: Duration = Duration::from_secs(5);

pub struct Pipeline {
    js: JetStream,
    /// The streams and the consumer, as they were when this session began.
    installed: Installed,
    /// A session that this worker lost may have left guesses up to this sequence unacknowledged.
    recover_through: u64,
    /// Guesses after this sequence were stored during this session.
    stored_before: u64,
    scorer: Scorer,
    batchers: [Rc<Batcher>; 2],
    ack_guard: AckGuard,
    alarm: Arc<Alarm>,
    metrics: Arc<Metrics>,
    /// The guesses in hand, by sequence, with the subjects that acknowledge them.
    held: RefCell<HashMap<u64, Subject>>,
    /// Thousands of guesses may wait for one record, and one warning does for them all.
    put_off_warned_at: Cell<Option<Instant>>,
}

impl Pipeline {
    /// `is_resumed` says that this worker has lost a session before. The `maybe_rejected` guesses
    /// may have been handled already, whatever the consumer says.
    pub fn new(
        js: JetStream,
        installed: Installed,
        is_resumed: bool,
        maybe_rejected: MaybeRejected,
        alarm: Arc<Alarm>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let delivered = installed.consumer.delivered.stream_seq;
        let batcher = |stream| Rc::new(Batcher::new(&js, stream, metrics.batched.clone()));
        let batchers = [Stream::Results, Stream::Sealed].map(batcher);
        Self {
            recover_through: if is_resumed { delivered } else { 0 },
            stored_before: installed.stream(Stream::Guesses).state.last_seq,
            scorer: Scorer::new(&js, metrics.clone())
                .keeping_conflicts_of(maybe_rejected)
                .with_batchers(&batchers),
            batchers,
            ack_guard: AckGuard::new(),
            held: RefCell::default(),
            put_off_warned_at: Cell::new(None),
            js,
            installed,
            alarm,
            metrics,
        }
    }

    /// Scores until `stop`, then finishes or hands back what it holds. `on_answer` is called
    /// whenever the consumer answers.
    pub async fn run(&self, stop: &CancellationToken, on_answer: impl Fn()) -> Result<(), Fault> {
        self.allow_batches(&self.installed);
        let streams_changed = watch::until_changed(
            &self.js,
            &self.installed,
            &self.alarm,
            async |began, now| {
                self.ack_guard.renew(began);
                self.allow_batches(now);
                self.metrics.survey(&self.js, now).await
            },
        );
        let out_of_time = async {
            stop.cancelled().await;
            self.metrics.health.set_consuming(false);
            tokio::time::sleep(DRAIN).await;
        };
        let [results, sealed] = &self.batchers;
        tokio::select! {
            biased;
            Err(fault) = streams_changed => return Err(fault),
            () = out_of_time => self.hand_back().await?,
            drained = self.score_until(stop, on_answer) => drained?,
            never = results.run() => match never {},
            never = sealed.run() => match never {},
        }
        // Acks are only queued. An answer to a later request shows that the server has had them.
        if let Err(fault) = inspect::consumer(&self.js).await {
            warn!("the last acks may be lost, and their guesses will then be redelivered: {fault}");
        }
        Ok(())
    }

    fn allow_batches(&self, installed: &Installed) {
        for batcher in &self.batchers {
            let config = &installed.stream(batcher.stream).config;
            batcher.takes_batches.set(config.allow_atomic);
        }
    }

    /// Keeps the window full until `stop`, and returns once it is empty.
    async fn score_until(
        &self,
        stop: &CancellationToken,
        on_answer: impl Fn(),
    ) -> Result<(), Fault> {
        let mut intake = Intake::open(&self.js, self.recover_through).await?;
        let mut working = FuturesUnordered::new();
        info!("scoring {}", self.js.names().root(Stream::Guesses));
        loop {
            self.report_load(working.len());
            let is_stopping = stop.is_cancelled();
            // Waiting for the last pull to expire leaves no guess on its way to a worker that has
            // gone.
            if is_stopping && working.is_empty() && intake.is_idle() {
                return Ok(());
            }
            let room = if is_stopping {
                0
            } else {
                WINDOW.saturating_sub(working.len())
            };
            intake.ask_for(room).await?;

            // Finishing a guess comes before taking another.
            let arrival = tokio::select! {
                biased;
                Some(finished) = working.next() => {
                    finished?;
                    continue;
                }
                arrival = intake.next(room) => arrival?,
            };
            if let Arrival::Silence { unanswered_for } = arrival {
                self.metrics.health.set_unanswered(unanswered_for);
            } else {
                self.metrics.health.set_consuming(!stop.is_cancelled());
                on_answer();
            }
            if let Arrival::Guess(delivery) = arrival
                && self.hold(&delivery)
            {
                if working.is_empty() {
                    self.alarm.ring();
                }
                working.push(self.handle(delivery));
            }
        }
    }

    /// Returns false if the guess is in hand already. One that is held past `ack_wait` is delivered
    /// again, perhaps to its holder.
    fn hold(&self, delivery: &Delivery) -> bool {
        if delivery.is_repeat {
            self.metrics.redeliveries.inc();
        }
        let mut held = self.held.borrow_mut();
        held.insert(delivery.source.origin.sequence, delivery.ack.clone())
            .is_none()
    }

    /// The way of one guess.
    async fn handle(&self, delivery: Delivery) -> Result<(), Fault> {
        let Delivery {
            mut source,
            payload,
            ack,
            is_repeat,
        } = delivery;
        let sequence = source.origin.sequence;
        if sabotage::is_on(Sabotage::AckBeforePublish) {
            self.acknowledge(ack.clone()).await?;
        }
        let span = Span::start(&mut source, self.js.names(), payload.len());
        let history = if is_repeat || sequence <= self.stored_before {
            History::Unknown
        } else {
            History::NeverDelivered
        };

        let source = &source;
        let scored = async move {
            let decision = self
                .scorer
                .decide_knowing(&payload, &source.origin, history)
                .await?;
            // Storing may take as long as an outage, and the payload is not needed for it.
            drop(payload);
            self.scorer.carry_out_for(decision, source).await
        };
        let handled = match scored.await {
            Ok(handled) => handled,
            Err(fault) => {
                if let Some(span) = span {
                    span.fail();
                }
                return Box::pin(self.put_off(sequence, ack, fault)).await;
            }
        };

        debug!(sequence, ?handled, "handled");
        self.metrics
            .count(handled, self.js.nats().age(source.origin.stamp));
        if let Some(span) = span {
            span.end(handled);
        }
        self.acknowledge(ack).await?;
        self.held.borrow_mut().remove(&sequence);
        self.metrics.health.pulse(Role::Pipeline);
        Ok(())
    }

    /// Gives a guess back for a while, as it needs a record that cannot be read. It stays
    /// unacknowledged, and is scored once the record is mended.
    async fn put_off(&self, sequence: u64, ack: Subject, fault: Fault) -> Result<(), Fault> {
        if self
            .put_off_warned_at
            .get()
            .is_none_or(|then| then.elapsed() >= PUT_OFF_FOR)
        {
            self.put_off_warned_at.set(Some(Instant::now()));
            warn!(sequence, "a guess has to wait: {fault}");
        }
        self.held.borrow_mut().remove(&sequence);
        self.metrics.health.pulse(Role::Pipeline);
        let later = format!(r#"-NAK {{"delay":{}}}"#, PUT_OFF_FOR.as_nanos());
        self.js.nats().publish(ack, None, later.into()).await
    }

    /// An empty body is the shortest ack. It is not confirmed: losing one costs a redelivery and
    /// nothing else.
    async fn acknowledge(&self, ack: Subject) -> Result<(), Fault> {
        self.ack_guard.wait_until_fresh(&self.alarm).await;
        self.js.nats().publish(ack, None, Bytes::new()).await
    }

    /// Has the broker give what this worker holds to the others at once, oldest first.
    async fn hand_back(&self) -> Result<(), Fault> {
        let mut held = Vec::from_iter(self.held.take());
        held.sort_by_key(|&(sequence, _)| sequence);
        warn!(
            guesses = held.len(),
            "handing back what could not be stored in time"
        );
        for (_, ack) in held {
            self.js.nats().publish(ack, None, "-NAK".into()).await?;
        }
        Ok(())
    }

    fn report_load(&self, in_flight: usize) {
        self.metrics.in_flight.set(in_flight as i64);
        // Having nothing to do is not being stuck.
        if in_flight == 0 {
            self.metrics.health.pulse(Role::Pipeline);
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.metrics.health.set_consuming(false);
        self.metrics.in_flight.set(0);
    }
}

//! Takes batches from the consumer that all workers share, stores their outputs, and only then
//! acknowledges them.
//!
//! A worker may die between any two lines. The batch then comes back, and the broker refuses
//! whatever was already stored.

mod ack_guard;
mod batcher;
mod pace;
mod store;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::consumer::pull::BatchConfig;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::jetstream::Stored;
use scoring_client::{CONSUMER, Rejection, RejectionCode, Stream};
use scoring_referee::stored::{Batch, Entry};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use self::ack_guard::AckGuard;
use self::batcher::Batcher;
pub use self::store::{Done, Store};
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::mark::{self, Mark};
use crate::broker::pulls::{self, Arrival, Pulls};
use crate::broker::side::Dialer;
use crate::broker::{bulk, inspect, pull};
use crate::replica::Replica;
use crate::sabotage::{self, Sabotage};
use crate::setup::alarm::Alarm;
use crate::setup::installed::Installed;
use crate::telemetry::metrics::{Handled, Metrics};
use crate::{books, journal};

/// The most writes that a worker has under way.
const WINDOW: usize = 1024;

/// How many batches a worker asks for at a time, and the most that it holds. It asks for none while
/// it holds two windows of entries, which leaves the rest of a backlog to the others.
const PULL: usize = 4;
const MOST_BATCHES: usize = 256;

/// How long a stopping worker goes on with what it holds, before it hands the rest back.
const DRAIN: Duration = Duration::from_secs(5);

/// How long the broker keeps a batch that cannot be stored before it offers it again.
const PUT_OFF_FOR: Duration = Duration::from_secs(5);

pub struct Outbox {
    js: JetStream,
    replica: Rc<Replica>,
    store: Store,
    /// The batches up to this sequence have their outputs, whatever the consumer says. Some of those
    /// have been removed on purpose, and must not come back.
    floor: u64,
    window: Semaphore,
    /// Batches take turns to begin their writes. So with one worker, results keep the log's order.
    beginning: Mutex<()>,
    ack_guard: AckGuard,
    alarm: Arc<Alarm>,
    metrics: Arc<Metrics>,
    /// The batches in hand, by sequence, with the subjects that acknowledge them.
    held: RefCell<BTreeMap<u64, Subject>>,
    entries_in_hand: Cell<usize>,
}

/// Why a batch's outputs are being stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Delivery,
    /// They should be there already, and are stored again in case they were lost.
    Redo,
}

impl Outbox {
    /// `js` is a connection for the outbox alone, so that its writes hold up no player.
    pub async fn open(
        js: &JetStream,
        dialer: &Dialer,
        replica: &Rc<Replica>,
        installed: &Installed,
        alarm: &Arc<Alarm>,
        metrics: &Arc<Metrics>,
    ) -> Result<Self, Fault> {
        let ack_guard = AckGuard::new();
        let base = replica.state().await?.base.clone();
        let mark = books::standing_mark(js, &base).await?;

        let mut store = Store::new(js, metrics.clone());
        store.batcher = Some(Batcher::new(js, metrics.batched.clone()));
        store.announces = !installed.republishes_results();
        let mut rejections = since_mark(js, dialer, Stream::Rejected, mark).await?;
        while let Some(stored) = rejections.next().await? {
            let is_conflict = |it: Rejection| it.code == RejectionCode::IdConflict;
            if stored.json().is_ok_and(is_conflict) {
                let guess = Mark::in_headers(|name| stored.header(name));
                store
                    .conflicts
                    .extend(guess.map(scoring_referee::Position::from));
            }
        }
        let outbox = Self {
            js: js.clone(),
            replica: replica.clone(),
            store,
            floor: mark.floor,
            window: Semaphore::new(WINDOW),
            beginning: Mutex::new(()),
            ack_guard,
            alarm: alarm.clone(),
            metrics: metrics.clone(),
            held: RefCell::default(),
            entries_in_hand: Cell::new(0),
        };
        outbox.allow_batches(installed);
        Ok(outbox)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// A check of the streams, which began at this time, has passed.
    pub fn note_check(&self, began: Instant, installed: &Installed) {
        self.ack_guard.renew(began);
        self.allow_batches(installed);
    }

    fn allow_batches(&self, installed: &Installed) {
        let config = &installed.stream(Stream::Results).config;
        if let Some(batcher) = &self.store.batcher {
            batcher.takes_batches.set(config.allow_atomic);
        }
    }

    /// Works until `stop`, then finishes or hands back what it holds. `on_answer` is called
    /// whenever the consumer answers.
    pub async fn run(&self, stop: &CancellationToken, on_answer: impl Fn()) -> Result<(), Fault> {
        let out_of_time = async {
            stop.cancelled().await;
            self.metrics.health.set_consuming(false);
            sleep(DRAIN).await;
        };
        let batching = async {
            match &self.store.batcher {
                Some(batcher) => batcher.run().await,
                None => std::future::pending::<Infallible>().await,
            }
        };
        tokio::select! {
            biased;
            () = out_of_time => self.hand_back().await?,
            drained = self.work_until(stop, on_answer) => drained?,
            never = batching => match never {},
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
    ) -> Result<(), Fault> {
        let wanted = BatchConfig {
            batch: PULL,
            expires: Some(pulls::EXPIRY),
            ..BatchConfig::default()
        };
        let largest = pull::within_limits(&inspect::consumer(&self.js).await?.config, wanted);
        let mut pulls = Pulls::open(&self.js, Stream::Journal, CONSUMER, largest).await?;
        let mut working = FuturesUnordered::new();
        info!("scoring {}", self.js.names().root(Stream::Guesses));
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
            if has_room && !is_stopping {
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
                // One that is held past `ack_wait` is delivered again, perhaps to its holder.
                if self
                    .held
                    .borrow_mut()
                    .insert(stored.sequence, ack.clone())
                    .is_none()
                {
                    self.alarm.ring();
                    // A batch is counted as soon as it is unpacked, so unpack it before asking again.
                    let batch = self.unpack(&stored).await?;
                    working.push(self.handle(stored.sequence, batch, ack));
                }
            }
        }
    }

    async fn unpack(&self, stored: &Stored) -> Result<Option<Batch>, Fault> {
        if stored.sequence <= self.floor {
            return Ok(None);
        }
        let batch = read_batch(&self.js, stored).await?;
        self.count_in_hand(|count| count + batch.as_ref().map_or(0, |it| it.entries.len()));
        Ok(batch)
    }

    /// The way of one batch.
    async fn handle(&self, sequence: u64, batch: Option<Batch>, ack: Subject) -> Result<(), Fault> {
        if sabotage::is_on(Sabotage::AckBeforePublish) {
            self.acknowledge(ack.clone()).await?;
        }
        let mut stored = Ok(());
        if let Some(batch) = batch {
            stored = self.store_batch(sequence, &batch, Occasion::Delivery).await;
        }
        match stored {
            Ok(()) => self.acknowledge(ack).await?,
            Err(fault) if fault.is_about_one_record() => {
                warn!(sequence, "a batch has to wait: {fault}");
                let later = format!(r#"-NAK {{"delay":{}}}"#, PUT_OFF_FOR.as_nanos());
                self.js.nats().publish(ack, None, later.into()).await?;
            }
            Err(fault) => return Err(fault),
        }
        self.held.borrow_mut().remove(&sequence);
        Ok(())
    }

    /// Returns once the broker has confirmed all that a batch calls for, however long that takes.
    pub async fn store_batch(
        &self,
        sequence: u64,
        batch: &Batch,
        occasion: Occasion,
    ) -> Result<(), Fault> {
        let turn = self.beginning.lock().await;
        // Only the batches before it can tell whether it chains.
        self.replica.follow_to(sequence).await?;
        let is_passed_over = self.replica.state().await?.passed_over.contains(&sequence);
        let store = async |entry, _place| {
            let mut stored = Ok(());
            if !is_passed_over {
                stored = self.store_entry(entry, occasion).await;
            }
            if occasion == Occasion::Delivery {
                self.count_in_hand(|count| count - 1);
            }
            stored
        };

        let mut writes = FuturesUnordered::new();
        // One entry that has to wait does not stop the others.
        let mut stored = Ok(());
        for entry in &batch.entries {
            let mut place = pin!(self.window.acquire());
            // Each write is sent before the next is begun, which keeps them in order.
            let place = loop {
                tokio::select! {
                    biased;
                    Some(done) = writes.next() => stored = stored.and(done),
                    place = &mut place => break place,
                }
            };
            writes.push(store(entry, place));
        }
        drop(turn);
        while let Some(done) = writes.next().await {
            stored = stored.and(done);
        }
        stored
    }

    async fn store_entry(&self, entry: &Entry, occasion: Occasion) -> Result<(), Fault> {
        let Some(done) = self.store.carry_out(entry).await? else {
            return Ok(());
        };
        let at = entry.decision.at;
        debug!(at.sequence, ?done.handled, "handled");
        let is_stored_by_its_call = entry.source.as_ref().is_some_and(|it| it.token.is_some())
            && done.first_copy == Some(at.into());
        match (occasion, done.handled) {
            (Occasion::Redo, Handled::Duplicate) => return Ok(()),
            (Occasion::Redo, _) if entry.decision.events.iter().any(is_blind) => return Ok(()),
            (Occasion::Redo, _) => drop(self.metrics.healed.inc()),
            (Occasion::Delivery, _) if is_stored_by_its_call => return Ok(()),
            (Occasion::Delivery, _) => {}
        }
        let age = self.js.nats().age(mark::stamp_at(at.stamp));
        self.metrics.count(done.handled, age);
        Ok(())
    }

    /// An empty body is the shortest ack. It is not confirmed: losing one costs a redelivery and
    /// nothing else.
    async fn acknowledge(&self, ack: Subject) -> Result<(), Fault> {
        self.ack_guard.wait_until_fresh(&self.alarm).await;
        self.js.nats().publish(ack, None, Bytes::new()).await
    }

    /// Has the broker give what this worker holds to the others at once, oldest first.
    async fn hand_back(&self) -> Result<(), Fault> {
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

    fn count_in_hand(&self, change: impl FnOnce(usize) -> usize) {
        self.entries_in_hand.update(change);
        self.metrics
            .in_flight
            .set(self.entries_in_hand.get() as i64);
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.metrics.health.set_consuming(false);
        self.metrics.in_flight.set(0);
    }
}

fn is_blind(event: &scoring_referee::Event) -> bool {
    use scoring_referee::{Change, Event};
    matches!(event, Event::Changed(_, Change::Guessed(turn)) if turn.is_blind)
}

/// The batch that a message ends. A damaged one is passed over by every reader, and decided again.
pub async fn read_batch(js: &JetStream, stored: &Stored) -> Result<Option<Batch>, Fault> {
    match journal::read(js, stored).await {
        Err(Fault::Damaged { .. }) => Ok(None),
        read => read,
    }
}

/// Reads what an output stream has gained since a mark.
pub async fn since_mark(
    js: &JetStream,
    dialer: &Dialer,
    stream: Stream,
    mark: scoring_referee::stored::OutboxMark,
) -> Result<bulk::Reader, Fault> {
    let mut ends = books::OUTPUTS.into_iter().zip(mark.ends);
    let marked = ends.find(|&(output, _)| output == stream);
    let after = marked.map_or(0, |(_, end)| end.sequence);
    let part = bulk::Part {
        stream,
        sequences: after + 1..=inspect::position(js, stream).await?,
        filter: bulk::EVERYTHING.to_owned(),
    };
    Ok(bulk::Reader::start(js, dialer, part))
}

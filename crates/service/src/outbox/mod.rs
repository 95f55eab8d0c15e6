//! Stores the outputs of the journal's batches: results, rejections and settlements.
//!
//! A batch is acknowledged last, and a worker may die between any two lines. The batch then comes
//! back, and the broker refuses whatever was already stored.
//!
//! `deliveries.rs` pulls a batch, and [`Outbox::store_batch`] makes a job of each entry.
//! `write_groups.rs` makes the first try at the jobs' results, many at a time. `store.rs` does the
//! rest, one job at a time: retries, announcements, rejections and settlements. Then
//! `deliveries.rs` acknowledges the batch.

mod deliveries;
mod job;
mod repeat_rate;
mod store;
mod subject_queues;
mod write_groups;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use async_nats::Subject;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use scoring_client::jetstream::Stored;
use scoring_client::{Rejection, RejectionCode, Stream};
use scoring_referee::StreamPosition;
use scoring_referee::stored::{JournalBatch, OutboxMark};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tracing::debug;

use self::job::{OutboxJob, Task};
pub use self::store::{HandledGuess, OutputStore};
use self::write_groups::{GroupWriter, WriteGroup};
use crate::broker::batching::Batching;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::mark::{self, MessageRef};
use crate::broker::side::Dialer;
use crate::broker::{bulk, inspect};
use crate::replica::Replica;
use crate::setup::ack_guard::AckGuard;
use crate::setup::installed::Installed;
use crate::telemetry::metrics::{Handled, Metrics};
use crate::{books, journal};

/// The most writes that a worker has under way.
const WINDOW: usize = 1024;

/// The most writes that are begun together as a group, which may be one atomic batch.
const LARGEST_GROUP: usize = 256;

pub struct Outbox {
    js: JetStream,
    replica: Rc<Replica>,
    store: OutputStore,
    group_writer: GroupWriter,
    /// The batches up to this sequence are done, even if the consumer delivers them again. Some of
    /// their outputs have been removed on purpose, and must not be stored again.
    floor: u64,
    /// A permit for each entry that is being stored, up to [`WINDOW`].
    window: Semaphore,
    /// Batches take turns to begin their writes. So with one worker, results keep the log's order.
    beginning: Mutex<()>,
    ack_guard: Rc<AckGuard>,
    metrics: Arc<Metrics>,
    /// The batches in hand, by sequence, with the subjects that acknowledge them.
    held: RefCell<BTreeMap<u64, Subject>>,
    /// How many entries of those batches have yet to be finished.
    entries_in_hand: Cell<usize>,
}

/// Why a batch's outputs are being stored.
#[derive(Clone, Copy, PartialEq)]
pub enum StoreReason {
    /// The consumer has delivered the batch.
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
        batching: &Batching,
        ack_guard: &Rc<AckGuard>,
        metrics: &Arc<Metrics>,
    ) -> Result<Self, BrokerFault> {
        let base = replica.state().await?.base.clone();
        let mark = books::standing_mark(js, &base).await?;

        let mut store = OutputStore::new(js, metrics.clone());
        store.announces = !installed.republishes_results();
        let mut rejections = since_mark(js, dialer, Stream::Rejected, mark).await?;
        while let Some(stored) = rejections.next().await? {
            let is_conflict = |it: Rejection| it.code == RejectionCode::IdConflict;
            if stored.json().is_ok_and(is_conflict) {
                let guess = MessageRef::in_headers(|name| stored.header(name));
                store.conflicts.extend(guess.map(StreamPosition::from));
            }
        }
        let outbox = Self {
            js: js.clone(),
            replica: replica.clone(),
            store,
            group_writer: GroupWriter::new(js, batching, metrics.batched.clone()),
            floor: mark.floor,
            window: Semaphore::new(WINDOW),
            beginning: Mutex::new(()),
            ack_guard: ack_guard.clone(),
            metrics: metrics.clone(),
            held: RefCell::default(),
            entries_in_hand: Cell::new(0),
        };
        outbox.allow_atomic_batches(installed);
        Ok(outbox)
    }

    pub fn store(&self) -> &OutputStore {
        &self.store
    }

    /// Copies whether the results stream takes them from the latest [check](crate::setup::watch).
    pub fn allow_atomic_batches(&self, installed: &Installed) {
        let config = &installed.stream(Stream::Results).config;
        self.group_writer.allows_atomic.set(config.allow_atomic);
    }

    /// Returns once the broker has confirmed all that a batch calls for, however long that takes.
    pub async fn store_batch(
        &self,
        sequence: u64,
        batch: &JournalBatch,
        reason: StoreReason,
    ) -> Result<(), BrokerFault> {
        let turn = self.beginning.lock().await;
        let is_passed_over = self.is_passed_over(sequence).await;
        if reason == StoreReason::Delivery && !matches!(is_passed_over, Ok(false)) {
            // None of its entries will be stored now, so none may go on taking up room.
            self.count_in_hand(|count| count - batch.entries.len());
        }
        if is_passed_over? {
            drop(turn);
            return match reason {
                StoreReason::Redo => Ok(()),
                StoreReason::Delivery => self.check_passed_over(sequence).await,
            };
        }

        let mut groups = FuturesUnordered::new();
        // An entry that fails does not stop the others. The first fault is returned at the end.
        let mut stored = Ok(());
        for entries in batch.entries.chunks(LARGEST_GROUP) {
            let mut room = pin!(self.window.acquire_many(entries.len() as u32));
            let room = loop {
                tokio::select! {
                    biased;
                    Some(done) = groups.next() => stored = stored.and(done),
                    room = &mut room => break room.expect("the window is never closed"),
                }
            };
            let jobs = entries.iter().map(|entry| self.store.job(entry));
            let group = self.group_writer.begin(jobs.collect()).await?;
            groups.push(self.store_group(group, room, reason));
        }
        drop(turn);
        while let Some(done) = groups.next().await {
            stored = stored.and(done);
        }
        stored
    }

    /// Whether readers skip this batch, as it is damaged or does not name the hash of the one
    /// before it. Only a replica that has applied the earlier batches can tell.
    async fn is_passed_over(&self, sequence: u64) -> Result<bool, BrokerFault> {
        self.replica.follow_to(sequence).await?;
        let state = self.replica.state().await?;
        Ok(state.end < sequence || state.passed_over.contains(&sequence))
    }

    async fn store_group(
        &self,
        group: WriteGroup<'_>,
        mut room: SemaphorePermit<'_>,
        reason: StoreReason,
    ) -> Result<(), BrokerFault> {
        let mut stored = Ok(());
        let mut slow_ones = FuturesUnordered::new();
        for job in self.group_writer.end(group).await {
            if job.needs_the_broker() {
                let its_room = room.split(1);
                slow_ones.push(self.finish(job, reason).inspect(|_| drop(its_room)));
            } else {
                stored = stored.and(self.finish(job, reason).await);
            }
        }
        drop(room);
        while let Some(done) = slow_ones.next().await {
            stored = stored.and(done);
        }
        stored
    }

    /// Fails unless the newest checkpoint shows that the referee passed over this batch too, and so
    /// decided its messages again. Otherwise an ack would silently drop the batch's outputs.
    async fn check_passed_over(&self, sequence: u64) -> Result<(), BrokerFault> {
        let newest = books::newest(&self.js)
            .await?
            .unwrap_or_default()
            .checkpoint;
        if newest
            .passed_over
            .iter()
            .any(|range| range.contains(&sequence))
        {
            return Ok(());
        }
        let stream = self.js.names().stream(Stream::Journal).to_owned();
        Err(BrokerFault::Damaged { stream, sequence })
    }

    /// Does what is left of a job after its first try, and counts its guess in the metrics.
    async fn finish(&self, job: OutboxJob<'_>, reason: StoreReason) -> Result<(), BrokerFault> {
        let (entry, is_only_in_book) = (job.entry, matches!(job.task, Task::OnlyInBook));
        let done = self.store.finish(job).await;
        if reason == StoreReason::Delivery {
            self.count_in_hand(|count| count - 1);
        }
        let Some(done) = done? else {
            return Ok(());
        };
        let at = entry.decision.at;
        debug!(at.sequence, ?done.handled, "handled");
        // A `guess` call stores and counts a self-contained result itself. The outbox then finds
        // that result, which is no duplicate.
        let is_stored_by_its_call = entry.source.as_ref().is_some_and(|it| it.token.is_some())
            && done.first_copy == Some(at.into());
        match (reason, done.handled) {
            (StoreReason::Redo, Handled::Duplicate) => return Ok(()),
            // It has no subject, so there was nothing to lose.
            (StoreReason::Redo, _) if is_only_in_book => return Ok(()),
            (StoreReason::Redo, _) => drop(self.metrics.healed.inc()),
            (StoreReason::Delivery, _) if is_stored_by_its_call => return Ok(()),
            (StoreReason::Delivery, _) => {}
        }
        let age = self.js.nats().age(mark::stamp_at(at.stamp));
        self.metrics.count(done.handled, age);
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

/// Like [`journal::read`], but `None` for a damaged batch too.
pub async fn read_batch(
    js: &JetStream,
    stored: &Stored,
) -> Result<Option<JournalBatch>, BrokerFault> {
    match journal::read(js, stored).await {
        Err(BrokerFault::Damaged { .. }) => Ok(None),
        read => read,
    }
}

/// Reads what an output stream has gained since a mark.
pub async fn since_mark(
    js: &JetStream,
    dialer: &Dialer,
    stream: Stream,
    mark: OutboxMark,
) -> Result<bulk::BulkReader, BrokerFault> {
    let after = books::output_end(mark, stream);
    let part = bulk::StreamRange {
        stream,
        sequences: after + 1..=inspect::position(js, stream).await?,
        filter: bulk::EVERYTHING.to_owned(),
    };
    Ok(bulk::BulkReader::start(js, dialer, part))
}

//! Makes the first try at storing a *group*: up to 256 results from one batch of the journal.
//!
//! A *repeat* is a result whose subject has a message already, as after a redelivery. How a group
//! is written depends on how many recent results were repeats:
//!
//! | Few are repeats | Some are | Most are |
//! |---|---|---|
//! | Written without waiting in between, or as one atomic batch where [that pays](Batching) | The same, but each is looked for before it goes into an atomic batch | Only looked for |
//!
//! Each result keeps its own condition. Whatever does not succeed here is written alone, as any other
//! output is.

use std::cell::Cell;

use async_nats::RequestErrorKind::TimedOut;
use async_nats::jetstream::ErrorCode;
use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use scoring_client::Stream;
use scoring_client::jetstream::{Fault as CallFault, batch};
use tracing::debug;

use super::job::{FirstTry, OutboxJob};
use super::repeat_rate::RepeatRate;
use super::subject_queues::SubjectQueues;
use crate::broker::batching::Batching;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::pipeline::{PendingReplies, Pipeline};
use crate::broker::write_once::{OutcomeWriter, WriteResult};
use crate::sabotage::{self, Sabotage};

/// How many times an atomic batch is tried. Each retry leaves out the repeat that failed the last.
const TRIES: usize = 4;

pub struct GroupWriter {
    js: JetStream,
    /// Whether the results stream allows atomic batches.
    pub allows_atomic: Cell<bool>,
    batching: Batching,
    writer: OutcomeWriter,
    pipeline: Pipeline,
    repeat_rate: RepeatRate,
    subject_queues: SubjectQueues,
    /// Counts the results that atomic batches have stored.
    batched: Counter,
}

/// A group between [`GroupWriter::begin`] and [`GroupWriter::end`].
pub struct WriteGroup<'a> {
    jobs: Vec<OutboxJob<'a>>,
    /// The writes in flight. `None` if `end` is to look the results up first, or batch them.
    sent: Option<PendingReplies<'a>>,
}

impl GroupWriter {
    pub fn new(js: &JetStream, batching: &Batching, batched: Counter) -> Self {
        Self {
            js: js.clone(),
            allows_atomic: Cell::new(false),
            batching: batching.clone(),
            writer: OutcomeWriter::new(js),
            pipeline: Pipeline::new(js.nats()),
            repeat_rate: RepeatRate::default(),
            subject_queues: SubjectQueues::default(),
            batched,
        }
    }

    /// Sends the results, or reserves their subjects. Either way, no later group can write to one
    /// of those subjects first.
    pub async fn begin<'a>(
        &'a self,
        mut jobs: Vec<OutboxJob<'a>>,
    ) -> Result<WriteGroup<'a>, BrokerFault> {
        let is_for_atomic_batch = self.may_batch() && jobs.len() > 1;
        // A group that is held back is written in `end`, so each write reserves its subject until
        // then.
        let is_held_back = self.repeat_rate.are_most() || is_for_atomic_batch;
        for job in &mut jobs {
            if let Some(write) = job.result()
                && (is_held_back || self.subject_queues.has_queue(&write.subject))
            {
                job.place = Some(self.subject_queues.enqueue(&write.subject));
            }
        }
        let mut sent = None;
        if !is_held_back {
            let messages = untried(&mut jobs).map(|job| job.message());
            sent = Some(self.pipeline.send(messages).await?);
        }
        Ok(WriteGroup { jobs, sent })
    }

    /// Returns the group's jobs, each with the outcome of its first try.
    pub async fn end<'a>(
        &self,
        WriteGroup { mut jobs, sent }: WriteGroup<'a>,
    ) -> Vec<OutboxJob<'a>> {
        match sent {
            Some(sent) => self.read_replies(sent, &mut jobs).await,
            None => {
                if self.repeat_rate.would_spoil_batches() {
                    join_all(untried(&mut jobs).map(|job| self.look_for(job))).await;
                }
                if self.may_batch() {
                    self.store_together(untried(&mut jobs).collect()).await;
                }
            }
        }
        for job in jobs.iter().filter(|job| job.result().is_some()) {
            self.repeat_rate.note(is_repeat(&job.first_try));
        }
        jobs
    }

    fn may_batch(&self) -> bool {
        self.allows_atomic.get() && self.batching.pays() && !self.repeat_rate.are_most()
    }

    async fn read_replies(&self, sent: PendingReplies<'_>, jobs: &mut [OutboxJob<'_>]) {
        for (job, reply) in untried(jobs).zip(sent.replies().await) {
            let subject = &job.result().expect("it is untried").subject;
            let confirmed = match reply {
                Some(reply) => self.js.read_confirmation(Stream::Results, subject, &reply),
                None => Err(CallFault::Request {
                    subject: subject.clone(),
                    kind: TimedOut,
                }),
            };
            job.first_try = Some(
                confirmed
                    .map(|_| WriteResult::Now)
                    .map_err(BrokerFault::from),
            );
        }
    }

    async fn look_for(&self, job: &mut OutboxJob<'_>) {
        let earlier = self
            .writer
            .glance(job.result().expect("it is untried"))
            .await;
        job.first_try = earlier.map(|earlier| Ok(WriteResult::Earlier(earlier)));
    }

    async fn store_together(&self, mut jobs: Vec<&mut OutboxJob<'_>>) {
        for _ in 0..TRIES {
            let messages = jobs.iter().map(|job| job.message()).collect();
            let stored = batch::store(&self.js, Stream::Results, fastrand::u64(..), messages).await;
            let refusal = stored
                .err()
                .filter(|_| !sabotage::is_on(Sabotage::BelieveRefusedBatch));
            let Some(fault) = refusal.map(BrokerFault::from) else {
                self.batched.inc_by(jobs.len() as u64);
                for job in jobs {
                    job.first_try = Some(Ok(WriteResult::Now));
                }
                return;
            };
            if self.take_out_repeat(&mut jobs, &fault).await.is_none() {
                debug!("writing {} results one by one: {fault}", jobs.len());
                return;
            }
        }
    }

    /// Removes from `jobs` the repeat that an atomic batch was refused for. The refusal gives only
    /// the sequence of the existing message, so that is read to learn its subject.
    async fn take_out_repeat(
        &self,
        jobs: &mut Vec<&mut OutboxJob<'_>>,
        refusal: &BrokerFault,
    ) -> Option<()> {
        let in_the_way = self.js.get(Stream::Results, refusal.actual_sequence()?);
        let earlier = in_the_way.await.ok()??;
        let is_its_repeat = |job: &&mut OutboxJob<'_>| {
            job.result()
                .is_some_and(|write| write.subject.as_str() == earlier.subject)
        };
        let repeat = jobs.remove(jobs.iter().position(is_its_repeat)?);
        repeat.first_try = Some(Ok(WriteResult::Earlier(earlier.into())));
        Some(())
    }
}

/// The jobs whose result has not been tried, and is not queued behind another write. This yields
/// the same jobs in `begin` and in `end`, which is how each reply is matched to its job.
fn untried<'j, 'a>(jobs: &'j mut [OutboxJob<'a>]) -> impl Iterator<Item = &'j mut OutboxJob<'a>> {
    jobs.iter_mut().filter(|job| {
        let must_wait = job
            .place
            .as_ref()
            .is_some_and(|it| it.began_behind_another());
        job.result().is_some() && job.first_try.is_none() && !must_wait
    })
}

fn is_repeat(first_try: &FirstTry) -> bool {
    match first_try {
        Some(Ok(written)) => matches!(written, WriteResult::Earlier(_)),
        Some(Err(fault)) => fault.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE),
        None => false,
    }
}

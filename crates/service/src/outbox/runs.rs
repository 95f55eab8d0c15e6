//! Makes the first try at a *run*: up to 256 results of one batch of the journal.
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

use super::job::{FirstTry, Job};
use super::namesakes::Namesakes;
use super::repeats::Repeats;
use crate::broker::batching::Batching;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::pipeline::{Pipeline, Sent};
use crate::broker::write_once::{Writer, Written};
use crate::sabotage::{self, Sabotage};

/// How often a batch is sent, each time without the repeat that it was refused for.
const TRIES: usize = 4;

pub struct Runs {
    js: JetStream,
    /// Whether the results stream allows atomic batches.
    pub takes_batches: Cell<bool>,
    batching: Batching,
    writer: Writer,
    pipeline: Pipeline,
    repeats: Repeats,
    namesakes: Namesakes,
    /// Counts the results that batches have stored.
    batched: Counter,
}

/// A run that has been begun.
pub struct Run<'a> {
    jobs: Vec<Job<'a>>,
    /// `None` if its results are to be looked for first, or batched.
    sent: Option<Sent<'a>>,
}

impl Runs {
    pub fn new(js: &JetStream, batching: &Batching, batched: Counter) -> Self {
        Self {
            js: js.clone(),
            takes_batches: Cell::new(false),
            batching: batching.clone(),
            writer: Writer::new(js),
            pipeline: Pipeline::new(js.nats()),
            repeats: Repeats::default(),
            namesakes: Namesakes::default(),
            batched,
        }
    }

    /// Once this returns, no later run can take the subject of one of these results first.
    pub async fn begin<'a>(&'a self, mut jobs: Vec<Job<'a>>) -> Result<Run<'a>, Fault> {
        let is_for_atomic_batch = self.may_batch() && jobs.len() > 1;
        // Its writes are then made in `end`, so each has to keep its turn at its subject until then.
        let is_held_back = self.repeats.are_most() || is_for_atomic_batch;
        for job in &mut jobs {
            if let Some(write) = job.result()
                && (is_held_back || self.namesakes.has_line(&write.subject))
            {
                job.place = Some(self.namesakes.line_up(&write.subject));
            }
        }
        let mut sent = None;
        if !is_held_back {
            let messages = untried(&mut jobs).map(|job| job.message());
            sent = Some(self.pipeline.send(messages).await?);
        }
        Ok(Run { jobs, sent })
    }

    /// Returns the run's jobs, each with how its first try has ended.
    pub async fn end<'a>(&self, Run { mut jobs, sent }: Run<'a>) -> Vec<Job<'a>> {
        match sent {
            Some(sent) => self.read_replies(sent, &mut jobs).await,
            None => {
                if self.repeats.would_spoil_batches() {
                    join_all(untried(&mut jobs).map(|job| self.look_for(job))).await;
                }
                if self.may_batch() {
                    self.store_together(untried(&mut jobs).collect()).await;
                }
            }
        }
        for job in jobs.iter().filter(|job| job.result().is_some()) {
            self.repeats.note(is_repeat(&job.first_try));
        }
        jobs
    }

    fn may_batch(&self) -> bool {
        self.takes_batches.get() && self.batching.pays() && !self.repeats.are_most()
    }

    async fn read_replies(&self, sent: Sent<'_>, jobs: &mut [Job<'_>]) {
        for (job, reply) in untried(jobs).zip(sent.replies().await) {
            let subject = &job.result().expect("it is untried").subject;
            let confirmed = match reply {
                Some(reply) => self.js.read_confirmation(Stream::Results, subject, &reply),
                None => Err(CallFault::Request {
                    subject: subject.clone(),
                    kind: TimedOut,
                }),
            };
            job.first_try = Some(confirmed.map(|_| Written::Now).map_err(Fault::from));
        }
    }

    async fn look_for(&self, job: &mut Job<'_>) {
        let earlier = self
            .writer
            .glance(job.result().expect("it is untried"))
            .await;
        job.first_try = earlier.map(|earlier| Ok(Written::Earlier(earlier)));
    }

    async fn store_together(&self, mut jobs: Vec<&mut Job<'_>>) {
        for _ in 0..TRIES {
            let messages = jobs.iter().map(|job| job.message()).collect();
            let stored = batch::store(&self.js, Stream::Results, fastrand::u64(..), messages).await;
            let refusal = stored
                .err()
                .filter(|_| !sabotage::is_on(Sabotage::BelieveRefusedBatch));
            let Some(fault) = refusal.map(Fault::from) else {
                self.batched.inc_by(jobs.len() as u64);
                for job in jobs {
                    job.first_try = Some(Ok(Written::Now));
                }
                return;
            };
            if self.take_out_repeat(&mut jobs, &fault).await.is_none() {
                debug!("writing {} results one by one: {fault}", jobs.len());
                return;
            }
        }
    }

    /// Takes the write that a batch was refused for out of it. The refusal names only the sequence
    /// of the message that was in the way.
    async fn take_out_repeat(&self, jobs: &mut Vec<&mut Job<'_>>, refusal: &Fault) -> Option<()> {
        let in_the_way = self.js.get(Stream::Results, refusal.actual_sequence()?);
        let earlier = in_the_way.await.ok()??;
        let is_its_repeat = |job: &&mut Job<'_>| {
            job.result()
                .is_some_and(|write| write.subject.as_str() == earlier.subject)
        };
        let repeat = jobs.remove(jobs.iter().position(is_its_repeat)?);
        repeat.first_try = Some(Ok(Written::Earlier(earlier.into())));
        Some(())
    }
}

/// The jobs with a result that has not been tried, and need not wait for another. They are the same in
/// `begin` and in `end`, which is how each reply finds its job.
fn untried<'j, 'a>(jobs: &'j mut [Job<'a>]) -> impl Iterator<Item = &'j mut Job<'a>> {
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
        Some(Ok(written)) => matches!(written, Written::Earlier(_)),
        Some(Err(fault)) => fault.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE),
        None => false,
    }
}

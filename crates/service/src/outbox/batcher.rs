//! Stores results in atomic batches, whenever the [`Pace`] says that this pays.
//!
//! This is only ever a first attempt. Each result keeps its own condition, and waits for the
//! batch's confirmation. Whatever does not succeed here is written alone, as any other write is.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;

use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use scoring_client::Stream;
use scoring_client::jetstream::batch::{self, Outgoing};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tracing::debug;

use super::namesakes::Namesakes;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::origin::Source;
use crate::broker::pace::{Answer, Pace, Way};
use crate::broker::write_once::{self, Write, Writer, Written};
use crate::sabotage::{self, Sabotage};

const BATCH: usize = 256;

/// How many batches are under way at once. The next one gathers meanwhile.
const AT_ONCE: usize = 3;

/// How often a batch is sent, each time without the repeat that it was refused for.
const TRIES: usize = 4;

pub struct Batcher {
    js: JetStream,
    pub takes_batches: Cell<bool>,
    pace: RefCell<Pace>,
    /// What the pace's times are from.
    began: Instant,
    queue: RefCell<VecDeque<Queued>>,
    has_queued: Notify,
    namesakes: Namesakes,
    batched: Counter,
}

struct Queued {
    message: Outgoing,
    /// Dropping it has the write go alone.
    answer: oneshot::Sender<Written>,
}

impl Batcher {
    /// `batched` counts the results that batches have stored.
    pub fn new(js: &JetStream, batched: Counter) -> Self {
        Self {
            js: js.clone(),
            takes_batches: Cell::new(false),
            pace: RefCell::default(),
            began: Instant::now(),
            queue: RefCell::default(),
            has_queued: Notify::new(),
            namesakes: Namesakes::default(),
            batched,
        }
    }

    /// Makes one attempt, in the better way. `None` if the write is to go alone instead.
    pub async fn try_create(
        &self,
        writer: &Writer,
        write: &Write,
        source: &Source,
    ) -> Result<Option<Written>, Fault> {
        if let Some(turn) = self.namesakes.turn(&write.subject) {
            let _ = turn.await;
            return Ok(None);
        }
        let (attempt, looks_first) = {
            let mut pace = self.pace.borrow_mut();
            let attempt = pace.begin(self.takes_batches.get(), self.began.elapsed());
            (attempt, pace.should_look_first(attempt))
        };
        // The pace hears of the end also if this future is dropped.
        let mut answer = scopeguard::guard(Answer::None, |answer| {
            let now = self.began.elapsed();
            self.pace.borrow_mut().end(attempt, answer, now);
        });
        let written = if attempt.way == Way::Alone && !looks_first {
            writer.try_create(write, source).await.map(Some)
        } else {
            let look_and_batch = async {
                if looks_first && let Some(earlier) = writer.glance(write).await {
                    return Some(Written::Earlier(earlier));
                }
                match attempt.way {
                    Way::Together => self.enqueue(write, source).await.ok(),
                    Way::Alone => None,
                }
            };
            // Boxed, to keep the future of a write that goes alone small.
            let attempt = Box::pin(look_and_batch);
            Ok(self.namesakes.ahead(&write.subject, attempt).await)
        };
        *answer = match written {
            Ok(Some(Written::Now)) => Answer::Stored,
            Ok(Some(Written::Earlier(_))) => Answer::Repeat,
            Ok(None) | Err(_) => Answer::None,
        };
        written
    }

    fn enqueue(&self, write: &Write, source: &Source) -> oneshot::Receiver<Written> {
        let (answer, answered) = oneshot::channel();
        self.queue.borrow_mut().push_back(Queued {
            message: write_once::conditional(write, source),
            answer,
        });
        self.has_queued.notify_one();
        answered
    }

    /// Sends what is queued, for as long as it is polled.
    pub async fn run(&self) -> Infallible {
        let send_batches = async |_| -> Infallible {
            loop {
                self.store(self.next_batch().await).await;
            }
        };
        join_all((0..AT_ONCE).map(send_batches)).await[0]
    }

    /// Takes what is there, and never waits for more.
    async fn next_batch(&self) -> Vec<Queued> {
        while self.queue.borrow().is_empty() {
            self.has_queued.notified().await;
        }
        let mut queue = self.queue.borrow_mut();
        let size = queue.len().min(BATCH);
        let batch = queue.drain(..size).collect();
        if !queue.is_empty() {
            self.has_queued.notify_one();
        }
        batch
    }

    async fn store(&self, mut batch: Vec<Queued>) {
        for _ in 0..TRIES {
            let fault = match self.send(&batch).await {
                Err(fault) if !sabotage::is_on(Sabotage::BelieveRefusedBatch) => fault,
                _ => {
                    self.batched.inc_by(batch.len() as u64);
                    for queued in batch {
                        let _ = queued.answer.send(Written::Now);
                    }
                    return;
                }
            };
            if self.answer_repeat(&mut batch, &fault).await.is_none() {
                debug!("writing {} results one by one: {fault}", batch.len());
                return;
            }
        }
    }

    async fn send(&self, queued: &[Queued]) -> Result<(), Fault> {
        let messages = Vec::from_iter(queued.iter().map(|it| &it.message));
        batch::store(&self.js, Stream::Results, fastrand::u64(..), &messages).await?;
        Ok(())
    }

    /// Takes the write that a batch was refused for out of it. The refusal names only the sequence
    /// of the message that was in the way.
    async fn answer_repeat(&self, batch: &mut Vec<Queued>, refusal: &Fault) -> Option<()> {
        let earlier = self
            .js
            .get(Stream::Results, refusal.actual_sequence()?)
            .await
            .ok()??;
        let is_its_repeat = |queued: &Queued| queued.message.subject.as_str() == earlier.subject;
        let repeat = batch.remove(batch.iter().position(is_its_repeat)?);
        let _ = repeat.answer.send(Written::Earlier(earlier.into()));
        Some(())
    }
}

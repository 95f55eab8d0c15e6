//! Stores one stream's results in atomic batches, whenever the [`Pace`] says that this pays.
//!
//! This is only ever a first attempt. Each result keeps its own condition, and its guess waits for
//! the batch's confirmation. Whatever does not succeed here is written alone, as any other write is.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::time::Duration;

use async_nats::Subject;
use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use scoring_client::Stream;
use scoring_client::jetstream::batch::{Batch, Outgoing};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tracing::debug;

use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::write_once::{self, Writer, Written};
use crate::model::outcome::{Source, Write};
use crate::model::pace::{Answer, Pace, Way};
use crate::sabotage::{self, Sabotage};

/// With fewer writes than this under way, the next has no company and goes at once.
const COMPANY: usize = 4;

/// How many batches are under way at once. The next one gathers meanwhile.
const AT_ONCE: usize = 3;

/// How often a batch is sent, each time without the repeat that it was refused for.
const TRIES: usize = 4;

/// A write must soon follow its look into the [archive](crate::games::fence).
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub struct Batcher {
    js: JetStream,
    pub stream: Stream,
    /// Whether the stream takes batches.
    pub is_allowed: Cell<bool>,
    pace: RefCell<Pace>,
    /// What the pace's times are from.
    began: Instant,
    under_way: Cell<usize>,
    queue: RefCell<VecDeque<Queued>>,
    has_queued: Notify,
    /// The subjects that are queued or in a batch. Later writes to one wait for its senders to be
    /// dropped, so that of two guesses under one id the earlier still wins.
    subjects: RefCell<HashMap<String, Vec<oneshot::Sender<Infallible>>>>,
    batched: Counter,
}

struct Queued {
    message: Outgoing,
    since: Instant,
    /// Dropping it has the write go alone.
    answer: oneshot::Sender<Written>,
}

impl Batcher {
    /// `batched` counts the results that batches have stored.
    pub fn new(js: &JetStream, stream: Stream, batched: Counter) -> Self {
        Self {
            js: js.clone(),
            stream,
            is_allowed: Cell::new(false),
            pace: RefCell::default(),
            began: Instant::now(),
            under_way: Cell::new(0),
            queue: RefCell::default(),
            has_queued: Notify::new(),
            subjects: RefCell::default(),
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
        if let Some(turn) = self.turn_after_namesake(&write.subject) {
            let _ = turn.await;
            return Ok(None);
        }
        let has_company = self.under_way.get() >= COMPANY;
        let way = has_company
            .then(|| self.pace.borrow_mut().next_way())
            .flatten();
        let guess = source.origin.mark();

        self.under_way.update(|count| count + 1);
        let written = if way == Some(Way::Together) {
            let answer = self.enqueue(write_once::conditional(write, guess, Some(source)));
            let written = answer.await.ok();
            self.subjects.borrow_mut().remove(write.subject.as_str());
            Ok(written)
        } else {
            let sent_at = Instant::now();
            let written = writer.try_create(write, guess, Some(source)).await;
            self.note_answer(way, sent_at, 1, written.is_ok().into());
            written.map(Some)
        };
        self.under_way.update(|count| count - 1);
        let is_repeat = matches!(written, Ok(Some(Written::Earlier(_))));
        self.pace.borrow_mut().note_write(is_repeat);
        written
    }

    /// Sends what is queued, for as long as it is polled.
    pub async fn run(&self) -> Infallible {
        let send_batches = async |_| -> Infallible {
            loop {
                let batch = self.next_batch().await;
                let (sent_at, tried) = (Instant::now(), batch.len());
                let done = self.store(batch).await;
                self.note_answer(Some(Way::Together), sent_at, tried, done);
            }
        };
        join_all((0..AT_ONCE).map(send_batches)).await[0]
    }

    fn turn_after_namesake(&self, subject: &Subject) -> Option<oneshot::Receiver<Infallible>> {
        let mut subjects = self.subjects.borrow_mut();
        let waiting = subjects.get_mut(subject.as_str())?;
        let (sender, turn) = oneshot::channel();
        waiting.push(sender);
        Some(turn)
    }

    fn enqueue(&self, message: Outgoing) -> oneshot::Receiver<Written> {
        let (answer, answered) = oneshot::channel();
        self.subjects
            .borrow_mut()
            .insert(message.subject.to_string(), Vec::new());
        self.queue.borrow_mut().push_back(Queued {
            message,
            since: Instant::now(),
            answer,
        });
        self.has_queued.notify_one();
        answered
    }

    /// Takes what is there, and never waits for more.
    async fn next_batch(&self) -> Vec<Queued> {
        while self.queue.borrow().is_empty() {
            self.has_queued.notified().await;
        }
        let mut queue = self.queue.borrow_mut();
        let size = queue.len().min(self.pace.borrow().batch_size());
        let batch = queue.drain(..size).collect();
        if !queue.is_empty() {
            self.has_queued.notify_one();
        }
        batch
    }

    /// Returns how many of the writes it has answered.
    async fn store(&self, mut batch: Vec<Queued>) -> usize {
        let mut repeats = 0;
        for _ in 0..TRIES {
            batch.retain(|queued| queued.since.elapsed() < LONGEST_WAIT);
            let fault = match self.send(&batch).await {
                Err(fault) if !sabotage::is_on(Sabotage::BelieveRefusedBatch) => fault,
                _ => {
                    let stored = batch.len();
                    self.batched.inc_by(stored as u64);
                    for queued in batch {
                        let _ = queued.answer.send(Written::Now);
                    }
                    return repeats + stored;
                }
            };
            if self.answer_repeat(&mut batch, &fault).await.is_none() {
                debug!("writing {} results one by one: {fault}", batch.len());
                break;
            }
            repeats += 1;
        }
        repeats
    }

    async fn send(&self, queued: &[Queued]) -> Result<(), Fault> {
        let Some((last, others)) = queued.split_last() else {
            return Ok(());
        };
        let id = format!("{:x}", fastrand::u64(..));
        let mut batch = Batch::new(&self.js, self.stream, id);
        for each in others {
            batch.add(each.message.clone()).await?;
        }
        batch.commit(last.message.clone()).await?;
        Ok(())
    }

    /// Takes the write that a batch was refused for out of it. The refusal names only the sequence
    /// of the message that was in the way.
    async fn answer_repeat(&self, batch: &mut Vec<Queued>, refusal: &Fault) -> Option<()> {
        let earlier = self
            .js
            .get(self.stream, refusal.actual_sequence()?)
            .await
            .ok()??;
        let is_its_repeat = |queued: &Queued| queued.message.subject.as_str() == earlier.subject;
        let repeat = batch.remove(batch.iter().position(is_its_repeat)?);
        let _ = repeat.answer.send(Written::Earlier(earlier.into()));
        Some(())
    }

    fn note_answer(&self, way: Option<Way>, sent_at: Instant, tried: usize, done: usize) {
        self.pace.borrow_mut().note_answer(Answer {
            way,
            sent_at: sent_at - self.began,
            answered_at: self.began.elapsed(),
            tried: tried as u32,
            done: done as u32,
        });
    }
}

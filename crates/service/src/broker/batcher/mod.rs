//! Stores a stream's writes in atomic batches, whenever the [`Pace`] says that this pays.
//!
//! Each write keeps its own condition, and waits for the batch's confirmation. One whose batch is
//! refused goes alone, as any other write does.

mod namesakes;
mod pace;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::DerefMut;

use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use scoring_client::Stream;
use scoring_client::jetstream::Fault as CallFault;
use scoring_client::jetstream::batch::{Batch, Outgoing, Poster};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tracing::debug;

use self::namesakes::Namesakes;
use self::pace::{Answer, Attempt, Pace, Way};
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::origin::Source;
use crate::broker::write_once::{self, Earlier, Write, Writer, Written};
use crate::sabotage::{self, Sabotage};

const BATCH: usize = 256;

/// How many batches are under way at once. The next one gathers meanwhile.
const AT_ONCE: usize = 3;

/// How often a batch is sent, each time without the repeat that it was refused for.
const TRIES: usize = 4;

/// A larger message may be refused for its size, and so must not share the fate of others.
const ORDINARY_BYTES: usize = 4 << 10;

pub struct Batcher {
    js: JetStream,
    stream: Stream,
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
    /// Those that go `Alone` are stored one by one, and share only the last one's confirmation.
    way: Way,
    /// Dropping it has the write go alone.
    answer: oneshot::Sender<Fate>,
}

enum Fate {
    /// The stream has reached this sequence.
    Stored(u64),
    Repeat(Earlier),
    /// Its batch may have been stored.
    Unconfirmed(CallFault),
}

impl Batcher {
    /// `batched` counts the writes that batches have stored.
    pub fn new(js: &JetStream, stream: Stream, batched: Counter) -> Self {
        Self {
            js: js.clone(),
            stream,
            takes_batches: Cell::new(false),
            pace: RefCell::default(),
            began: Instant::now(),
            queue: RefCell::default(),
            has_queued: Notify::new(),
            namesakes: Namesakes::default(),
            batched,
        }
    }

    /// Sends a message that has no condition, and whose sender will see for itself that it is stored.
    /// It is stored at most once. Returns a sequence that the stream has reached since.
    pub async fn append(&self, message: Outgoing) -> Result<u64, Fault> {
        let (attempt, mut answer) = self.begin();
        let mut fate = None;
        if attempt.is_in_a_crowd && message.body.len() <= ORDINARY_BYTES {
            fate = self.enqueue(message.clone(), attempt.way).await.ok();
        }
        let sequence = match fate {
            Some(Fate::Stored(sequence)) => sequence,
            Some(Fate::Unconfirmed(fault)) => return Err(fault.into()),
            Some(Fate::Repeat(_)) | None => {
                let Outgoing {
                    subject,
                    headers,
                    body,
                } = message;
                self.js.publish(self.stream, subject, headers, body).await?
            }
        };
        *answer = Answer::Stored;
        Ok(sequence)
    }

    /// Makes one attempt at a write that must be its subject's first. `None` if the write is to go alone instead.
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
        let (attempt, mut answer) = self.begin();
        let looks_first = self.pace.borrow().should_look_first(attempt);
        let written = if attempt.way == Way::Alone && !looks_first {
            writer.try_create(write, source).await.map(Some)
        } else {
            let look_and_batch = async {
                if looks_first && let Some(earlier) = writer.glance(write).await {
                    return Some(Written::Earlier(earlier));
                }
                if attempt.way == Way::Alone {
                    return None;
                }
                match self
                    .enqueue(write_once::conditional(write, source), Way::Together)
                    .await
                    .ok()?
                {
                    Fate::Stored(_) => Some(Written::Now),
                    Fate::Repeat(earlier) => Some(Written::Earlier(earlier)),
                    Fate::Unconfirmed(_) => None,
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

    /// Chooses a write's way. The pace hears of the answer when that is dropped, with its write.
    fn begin(&self) -> (Attempt, impl DerefMut<Target = Answer>) {
        let mut pace = self.pace.borrow_mut();
        let attempt = pace.begin(self.takes_batches.get(), self.began.elapsed());
        let answer = scopeguard::guard(Answer::None, move |answer| {
            let now = self.began.elapsed();
            self.pace.borrow_mut().end(attempt, answer, now);
        });
        (attempt, answer)
    }

    fn enqueue(&self, message: Outgoing, way: Way) -> oneshot::Receiver<Fate> {
        let (answer, answered) = oneshot::channel();
        self.queue.borrow_mut().push_back(Queued {
            message,
            way,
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
        let alike = queue.iter().take_while(|it| it.way == queue[0].way);
        let size = alike.take(BATCH).count();
        let batch = queue.drain(..size).collect();
        if !queue.is_empty() {
            self.has_queued.notify_one();
        }
        batch
    }

    async fn store(&self, mut batch: Vec<Queued>) {
        for _ in 0..TRIES {
            let mut sent = self.send(&batch).await;
            if sabotage::is_on(Sabotage::BelieveRefusedBatch) {
                sent = sent.or(Ok(0));
            }
            match sent {
                Ok(last) => {
                    self.batched.inc_by(batch.len() as u64);
                    for queued in batch {
                        let _ = queued.answer.send(Fate::Stored(last));
                    }
                    return;
                }
                // Only an atomic batch is refused whole.
                Err(refusal @ CallFault::Refused { .. }) if batch[0].way == Way::Together => {
                    let refusal = Fault::from(refusal);
                    if self.answer_repeat(&mut batch, &refusal).await.is_none() {
                        return debug!("writing {} messages one by one: {refusal}", batch.len());
                    }
                }
                Err(fault) => {
                    for queued in batch {
                        let _ = queued.answer.send(Fate::Unconfirmed(fault.clone()));
                    }
                    return;
                }
            }
        }
    }

    /// Returns the last message's sequence.
    async fn send(&self, queued: &[Queued]) -> Result<u64, CallFault> {
        let Some((last, others)) = queued.split_last() else {
            return Ok(0);
        };
        if last.way == Way::Alone {
            for each in others {
                let subject = each.message.subject.clone();
                let posted = self.js.nats().post(each.message.clone()).await;
                posted.map_err(|kind| CallFault::Request { subject, kind })?;
            }
            let Outgoing {
                subject,
                headers,
                body,
            } = last.message.clone();
            return self.js.publish(self.stream, subject, headers, body).await;
        }
        let id = format!("{:x}", fastrand::u64(..));
        let mut batch = Batch::new(&self.js, self.stream, id);
        for each in others {
            batch.add(each.message.clone()).await?;
        }
        Ok(batch.commit(last.message.clone()).await?.end - 1)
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
        let _ = repeat.answer.send(Fate::Repeat(earlier.into()));
        Some(())
    }
}

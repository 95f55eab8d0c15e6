//! Appends the API's requests to the log, in the order in which they came.
//!
//! Those that wait together go as one *run*, and only its last asks for a confirmation. A caller
//! learns that a message is stored from its decision, so the confirmation only tells early of trouble.
//! Where the [`Pace`] says that it pays, a run is an atomic batch.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use scoring_client::Stream;
use scoring_client::jetstream::Fault as CallFault;
use scoring_client::jetstream::batch::{self, Outgoing, Poster};
use tokio::sync::{Notify, oneshot};
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep};

use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::pace::{Answer, Pace, Way};
use crate::setup::installed::Installed;

const LONGEST_RUN: usize = 256;

/// The next run gathers until the last is confirmed, but no longer than this, as a reply can be lost.
const GATHER_FOR: Duration = Duration::from_millis(5);

/// The most messages that are under way. A stream drops what overflows its queue of 10,000.
const WINDOW: usize = 1024;

/// A larger body may be refused for its size, and so must not share the fate of others.
const ORDINARY_BYTES: u64 = 4 << 10;

/// The most that a request's headers add to its body.
const HEADER_BYTES: u64 = 3 << 10;

pub struct Appender {
    js: JetStream,
    takes_batches: Cell<bool>,
    ordinary_bytes: Cell<u64>,
    pace: RefCell<Pace>,
    /// What the pace's times are from.
    began: Instant,
    queue: RefCell<VecDeque<Queued>>,
    has_queued: Notify,
}

struct Queued {
    message: Outgoing,
    way: Way,
    answer: oneshot::Sender<Result<u64, CallFault>>,
}

impl Appender {
    pub fn new(js: &JetStream, installed: &Installed) -> Self {
        let appender = Self {
            js: js.clone(),
            takes_batches: Cell::default(),
            ordinary_bytes: Cell::default(),
            pace: RefCell::default(),
            began: Instant::now(),
            queue: RefCell::default(),
            has_queued: Notify::new(),
        };
        appender.note_check(installed);
        appender
    }

    /// Goes by the log's settings, as they have just been read.
    pub fn note_check(&self, installed: &Installed) {
        let config = &installed.stream(Stream::Guesses).config;
        self.takes_batches.set(config.allow_atomic);
        let largest = config.max_msg_size.get().unwrap_or(u64::MAX);
        self.ordinary_bytes
            .set(ORDINARY_BYTES.min(largest.saturating_sub(HEADER_BYTES)));
    }

    /// Stores a message at most once. Returns a sequence that the log has reached since.
    pub async fn append(&self, message: Outgoing) -> Result<u64, Fault> {
        let may_batch = self.takes_batches.get();
        let attempt = self
            .pace
            .borrow_mut()
            .begin(may_batch, self.began.elapsed());
        // The pace hears of the end also if this future is dropped.
        let mut ending = scopeguard::guard(Answer::None, |ending| {
            self.pace
                .borrow_mut()
                .end(attempt, ending, self.began.elapsed());
        });
        // Nothing is awaited before this, as futures may be woken in any order.
        let (way, (answer, answered)) = (attempt.way, oneshot::channel());
        self.queue.borrow_mut().push_back(Queued {
            message,
            way,
            answer,
        });
        self.has_queued.notify_one();

        let reached = answered.await.map_err(|_| Fault::Disconnected)??;
        *ending = Answer::Stored;
        Ok(reached)
    }

    /// Sends what is queued, for as long as it is polled.
    pub async fn run(&self) -> Infallible {
        let (mut runs, mut under_way) = (FuturesUnordered::new(), 0);
        loop {
            tokio::select! {
                           biased;
                           Some(length) = runs.next() => under_way -= length,
                           run = self.next_run(under_way > 0), if under_way < WINDOW => {
                               let length = run.len();
                               under_way += length;
                               // The runtime would otherwise pause it half-way, and the next could overtake it.
            runs.push(unconstrained(self.store(run)).map(move |()| length));
                           }
                       }
        }
    }

    /// Safe to cancel.
    async fn next_run(&self, is_one_unconfirmed: bool) -> Vec<Queued> {
        while self.queue.borrow().is_empty() {
            self.has_queued.notified().await;
        }
        if is_one_unconfirmed {
            sleep(GATHER_FOR).await;
        }
        let mut queue = self.queue.borrow_mut();
        let can_share = |it: &&Queued| {
            it.way == queue[0].way && it.message.body.len() as u64 <= self.ordinary_bytes.get()
        };
        let length = queue.iter().take(LONGEST_RUN).take_while(can_share).count();
        queue.drain(..length.max(1)).collect()
    }

    async fn store(&self, run: Vec<Queued>) {
        let messages = Vec::from_iter(run.iter().map(|it| &it.message));
        let stored = match run[0].way {
            Way::Alone => self.send_one_by_one(&messages).await,
            Way::Together => {
                match batch::store(&self.js, Stream::Guesses, fastrand::u64(..), &messages).await {
                    // None of it is stored, and the trouble may be with batches alone.
                    Err(CallFault::Refused { .. }) => self.send_one_by_one(&messages).await,
                    stored => stored,
                }
            }
        };
        for queued in run {
            let _has_given_up = queued.answer.send(stored.clone());
        }
    }

    async fn send_one_by_one(&self, messages: &[&Outgoing]) -> Result<u64, CallFault> {
        let (&last, others) = messages.split_last().expect("no run is empty");
        for &message in others {
            let posted = self.js.nats().post(message.clone()).await;
            let subject = || message.subject.clone();
            posted.map_err(|kind| CallFault::Request {
                subject: subject(),
                kind,
            })?;
        }
        let Outgoing {
            subject,
            headers,
            body,
        } = last.clone();
        self.js
            .publish(Stream::Guesses, subject, headers, body)
            .await
    }
}

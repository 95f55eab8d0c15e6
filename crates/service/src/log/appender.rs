//! Appends the API's requests to the log. They go out in the order in which they came.
//!
//! Those that wait together go as one *run*, and only its last asks for a confirmation. A caller
//! learns that a message is stored from its decision, so the confirmation only tells early of trouble.
//! Where [that pays](Batching), a run is an atomic batch.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::Stream;
use scoring_client::jetstream::Fault as CallFault;
use scoring_client::jetstream::batch::{self, Outgoing, Poster};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::broker::batching::Batching;
use crate::broker::link::JetStream;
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
    batching: Batching,
    takes_batches: Cell<bool>,
    ordinary_bytes: Cell<u64>,
    /// Each message after its [token](super::TOKEN_HEADER).
    queue: RefCell<VecDeque<(u64, Outgoing)>>,
    has_queued: Notify,
}

/// What became of a run.
pub struct Appended {
    pub tokens: Vec<u64>,
    /// A sequence that the log has reached since.
    pub reached: Result<u64, CallFault>,
}

impl Appender {
    pub fn new(js: &JetStream, installed: &Installed, batching: &Batching) -> Self {
        let appender = Self {
            js: js.clone(),
            batching: batching.clone(),
            takes_batches: Cell::default(),
            ordinary_bytes: Cell::default(),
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

    /// Has a message stored at most once.
    pub fn enqueue(&self, token: u64, message: Outgoing) {
        self.queue.borrow_mut().push_back((token, message));
        self.has_queued.notify_one();
    }

    /// Sends what is queued, for as long as it is polled, and calls `report` after each run.
    /// A message that nobody awaits any more is dropped, or the queue would grow while the log is silent.
    pub async fn run(
        &self,
        is_awaited: impl Fn(u64) -> bool,
        report: impl Fn(Appended),
    ) -> Infallible {
        let (mut runs, mut under_way) = (FuturesUnordered::new(), 0);
        loop {
            let is_one_unconfirmed = !runs.is_empty();
            let run = tokio::select! {
                biased;
                Some(appended) = runs.next() => {
                    let Appended { tokens, .. } = &appended;
                    under_way -= tokens.len();
                    report(appended);
                    continue;
                }
                run = self.next_run(is_one_unconfirmed, &is_awaited), if under_way < WINDOW => run,
            };
            under_way += run.len();
            runs.push(self.store(run));
        }
    }

    /// Safe to cancel.
    async fn next_run(
        &self,
        is_one_unconfirmed: bool,
        is_awaited: impl Fn(u64) -> bool,
    ) -> Vec<(u64, Outgoing)> {
        // Callers give up in the order in which they came.
        let is_given_up = |(token, _): &mut (u64, Outgoing)| !is_awaited(*token);
        while self.queue.borrow_mut().pop_front_if(is_given_up).is_some() {}
        while self.queue.borrow().is_empty() {
            self.has_queued.notified().await;
        }
        let can_grow = self.shared_length() == self.queue.borrow().len();
        if is_one_unconfirmed && can_grow {
            sleep(GATHER_FOR).await;
        }
        let length = self.shared_length().max(1);
        self.queue.borrow_mut().drain(..length).collect()
    }

    /// How many messages at the front of the queue can go as one run.
    fn shared_length(&self) -> usize {
        let can_share =
            |(_, it): &&(_, Outgoing)| it.body.len() as u64 <= self.ordinary_bytes.get();
        let queue = self.queue.borrow();
        queue.iter().take(LONGEST_RUN).take_while(can_share).count()
    }

    async fn store(&self, run: Vec<(u64, Outgoing)>) -> Appended {
        let (tokens, messages): (_, Vec<_>) = run.into_iter().unzip();
        let reached = if messages.len() > 1 && self.takes_batches.get() && self.batching.pays() {
            self.send_as_batch(messages).await
        } else {
            self.send_one_by_one(messages).await
        };
        Appended { tokens, reached }
    }

    async fn send_as_batch(&self, messages: Vec<Outgoing>) -> Result<u64, CallFault> {
        match batch::store(
            &self.js,
            Stream::Guesses,
            fastrand::u64(..),
            messages.clone(),
        )
        .await
        {
            // None of it is stored, and the trouble may be with batches alone.
            Err(CallFault::Refused { .. }) => self.send_one_by_one(messages).await,
            stored => stored,
        }
    }

    async fn send_one_by_one(&self, mut messages: Vec<Outgoing>) -> Result<u64, CallFault> {
        let last = messages.pop().expect("no run is empty");
        for message in messages {
            let subject = message.subject.clone();
            let posted = self.js.nats().post(message).await;
            posted.map_err(|kind| CallFault::Request { subject, kind })?;
        }
        self.js
            .publish(Stream::Guesses, last.subject, last.headers, last.body)
            .await
    }
}

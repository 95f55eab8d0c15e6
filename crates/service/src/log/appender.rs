//! Appends the API's requests to the log. They go out in the order in which they came.
//!
//! Messages that wait together are sent as one *group*, and only the last asks for a confirmation.
//! A caller learns from the decision that its message is stored, so the confirmation serves only to
//! report a failure early. Where [that is faster](Batching), a group is an atomic batch.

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

const LARGEST_GROUP: usize = 256;

/// The next group collects messages until the previous one is confirmed, but for no longer than
/// this, as a confirmation can be lost.
const GATHER_FOR: Duration = Duration::from_millis(5);

/// The most unconfirmed messages. A stream drops what overflows its queue of 10,000.
const WINDOW: usize = 1024;

/// A larger body is sent alone, as it may be refused for its size and would fail its whole group.
const ORDINARY_BYTES: u64 = 4 << 10;

/// The most that a request's headers add to its body.
const HEADER_BYTES: u64 = 3 << 10;

pub struct Appender {
    js: JetStream,
    batching: Batching,
    allows_atomic: Cell<bool>,
    ordinary_bytes: Cell<u64>,
    /// Each message with its [token](super::TOKEN_HEADER).
    queue: RefCell<VecDeque<(u64, Outgoing)>>,
    has_queued: Notify,
}

/// The outcome of appending one group.
pub struct AppendOutcome {
    pub tokens: Vec<u64>,
    /// The sequence of the group's last message, or why the group may not be stored.
    pub reached: Result<u64, CallFault>,
}

impl Appender {
    pub fn new(js: &JetStream, installed: &Installed, batching: &Batching) -> Self {
        let appender = Self {
            js: js.clone(),
            batching: batching.clone(),
            allows_atomic: Cell::default(),
            ordinary_bytes: Cell::default(),
            queue: RefCell::default(),
            has_queued: Notify::new(),
        };
        appender.note_check(installed);
        appender
    }

    /// Copies the log's settings from the latest [check of the streams](crate::setup::watch).
    pub fn note_check(&self, installed: &Installed) {
        let config = &installed.stream(Stream::Guesses).config;
        self.allows_atomic.set(config.allow_atomic);
        let largest = config.max_msg_size.get().unwrap_or(u64::MAX);
        self.ordinary_bytes
            .set(ORDINARY_BYTES.min(largest.saturating_sub(HEADER_BYTES)));
    }

    /// Queues a message for [`run`](Self::run), which stores it at most once.
    pub fn enqueue(&self, token: u64, message: Outgoing) {
        self.queue.borrow_mut().push_back((token, message));
        self.has_queued.notify_one();
    }

    /// Sends what is queued, for as long as it is polled, and calls `report` after each group. A
    /// message that nobody awaits any more is dropped, or the queue would grow while the broker
    /// does not answer.
    pub async fn run(
        &self,
        is_awaited: impl Fn(u64) -> bool,
        report: impl Fn(AppendOutcome),
    ) -> Infallible {
        let (mut groups, mut under_way) = (FuturesUnordered::new(), 0);
        loop {
            let is_one_unconfirmed = !groups.is_empty();
            let group = tokio::select! {
                biased;
                Some(appended) = groups.next() => {
                    let AppendOutcome { tokens, .. } = &appended;
                    under_way -= tokens.len();
                    report(appended);
                    continue;
                }
                group = self.next_group(is_one_unconfirmed, &is_awaited), if under_way < WINDOW => group,
            };
            under_way += group.len();
            groups.push(self.store(group));
        }
    }

    /// Safe to cancel.
    async fn next_group(
        &self,
        is_one_unconfirmed: bool,
        is_awaited: impl Fn(u64) -> bool,
    ) -> Vec<(u64, Outgoing)> {
        // Callers time out in the order in which they came, so only the front needs checking.
        let is_given_up = |(token, _): &mut (u64, Outgoing)| !is_awaited(*token);
        while self.queue.borrow_mut().pop_front_if(is_given_up).is_some() {}
        while self.queue.borrow().is_empty() {
            self.has_queued.notified().await;
        }
        let can_grow = self.groupable_count() == self.queue.borrow().len();
        if is_one_unconfirmed && can_grow {
            sleep(GATHER_FOR).await;
        }
        let length = self.groupable_count().max(1);
        self.queue.borrow_mut().drain(..length).collect()
    }

    /// How many messages at the front of the queue can go as one group.
    fn groupable_count(&self) -> usize {
        let can_share =
            |(_, it): &&(_, Outgoing)| it.body.len() as u64 <= self.ordinary_bytes.get();
        let queue = self.queue.borrow();
        queue
            .iter()
            .take(LARGEST_GROUP)
            .take_while(can_share)
            .count()
    }

    async fn store(&self, group: Vec<(u64, Outgoing)>) -> AppendOutcome {
        let (tokens, messages): (_, Vec<_>) = group.into_iter().unzip();
        let reached = if messages.len() > 1 && self.allows_atomic.get() && self.batching.pays() {
            self.send_as_batch(messages).await
        } else {
            self.send_one_by_one(messages).await
        };
        AppendOutcome { tokens, reached }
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
            // Nothing was stored, and the server may be refusing only atomic batches.
            Err(CallFault::Refused { .. }) => self.send_one_by_one(messages).await,
            stored => stored,
        }
    }

    async fn send_one_by_one(&self, mut messages: Vec<Outgoing>) -> Result<u64, CallFault> {
        let last = messages.pop().expect("no group is empty");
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

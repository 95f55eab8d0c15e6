//! Appends a message to the log, and waits for its decision.
//!
//! The message carries a random [token](log::TOKEN_HEADER), which the referee copies into its entry
//! in the journal. When this worker applies that batch, `Replica::advance` hands the entry to the
//! call that waits under the token. So the referee sends no reply, and may be any worker.

use std::cell::RefCell;

use ahash::HashMap;
use async_nats::{HeaderMap, HeaderName, HeaderValue};
use scoring_referee::Input;
use scoring_referee::stored::JournalEntry;
use tokio::sync::oneshot;

use super::Replica;
use crate::broker::fault::BrokerFault;
use crate::log::{self, AppendOutcome, Appender};

/// The calls that await a decision, by their messages' tokens.
#[derive(Default)]
pub(super) struct Waiters(
    RefCell<HashMap<u64, oneshot::Sender<Result<JournalEntry, BrokerFault>>>>,
);

impl Waiters {
    pub fn answer(&self, entry: &JournalEntry) {
        let token = entry.source.as_ref().and_then(|source| source.token);
        if let Some(waiter) = token.and_then(|token| self.0.borrow_mut().remove(&token)) {
            let _has_given_up = waiter.send(Ok(entry.clone()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

/// Removes a waiter when its call ends or is cancelled.
struct WaiterGuard<'a>(&'a Waiters, u64);

impl Drop for WaiterGuard<'_> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().remove(&self.1);
    }
}

impl Replica {
    /// Appends a message once, and waits for its decision with no timeout. On return, this replica
    /// has applied the decision.
    pub async fn submit(
        &self,
        log: &Appender,
        input: &Input<'_>,
        mut headers: HeaderMap,
    ) -> Result<JournalEntry, BrokerFault> {
        let token = fastrand::u64(..);
        let (waiter, decided) = oneshot::channel();
        self.waiting.0.borrow_mut().insert(token, waiter);
        let _guard = WaiterGuard(&self.waiting, token);

        headers.insert(
            const { HeaderName::from_static(log::TOKEN_HEADER) },
            HeaderValue::from(token),
        );
        let message = log::outgoing(self.js.names(), input, headers);
        log.enqueue(token, message);
        decided.await.map_err(|_| BrokerFault::Disconnected)?
    }

    pub fn awaits(&self, token: u64) -> bool {
        self.waiting.0.borrow().contains_key(&token)
    }

    /// Takes note of an append's outcome. If it failed, the calls that wait for its messages fail
    /// too.
    pub fn note_appended(&self, AppendOutcome { tokens, reached }: AppendOutcome) {
        match reached {
            Ok(sequence) => self.log_end.update(|end| end.max(sequence)),
            Err(fault) => {
                let mut waiting = self.waiting.0.borrow_mut();
                for waiter in tokens.iter().filter_map(|token| waiting.remove(token)) {
                    let _has_given_up = waiter.send(Err(fault.clone().into()));
                }
            }
        }
    }
}

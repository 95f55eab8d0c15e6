//! Appends a message to the log, and waits for its decision.

use std::cell::RefCell;
use std::collections::HashMap;

use async_nats::HeaderMap;
use scoring_referee::Input;
use scoring_referee::stored::Entry;
use tokio::sync::oneshot;

use super::Replica;
use crate::broker::fault::Fault;
use crate::log::{self, Appended, Appender};

/// By the tokens of their messages.
#[derive(Default)]
pub(super) struct Waiting(RefCell<HashMap<u64, oneshot::Sender<Result<Entry, Fault>>>>);

impl Waiting {
    pub fn answer(&self, entry: &Entry) {
        let token = entry.source.as_ref().and_then(|source| source.token);
        if let Some(waiter) = token.and_then(|token| self.0.borrow_mut().remove(&token)) {
            let _has_given_up = waiter.send(Ok(entry.clone()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

/// Ends a wait that is given up.
struct Ticket<'a>(&'a Waiting, u64);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().remove(&self.1);
    }
}

impl Replica {
    /// Appends once, and waits for as long as it takes. The decision is in this replica by then.
    pub async fn submit(
        &self,
        log: &Appender,
        input: &Input<'_>,
        mut headers: HeaderMap,
    ) -> Result<Entry, Fault> {
        let token = fastrand::u64(..);
        let (waiter, decided) = oneshot::channel();
        self.waiting.0.borrow_mut().insert(token, waiter);
        let _ticket = Ticket(&self.waiting, token);

        headers.insert(log::TOKEN_HEADER, token.to_string());
        let message = log::outgoing(self.js.names(), input, headers);
        log.enqueue(token, message);
        decided.await.map_err(|_| Fault::Disconnected)?
    }

    pub fn awaits(&self, token: u64) -> bool {
        self.waiting.0.borrow().contains_key(&token)
    }

    /// Ends the waits of the messages that may not have been stored.
    pub fn note_appended(&self, Appended { tokens, reached }: Appended) {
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

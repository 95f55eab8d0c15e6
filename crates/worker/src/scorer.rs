//! Takes one guess from its payload to its stored outcome. Doing so again, at any time, changes nothing.

use scoring_client::jetstream::JetStream;
use scoring_client::{Guess, Namespace, Rejection, RejectionCode};

use crate::outcome::{self, Decision, Origin, Repeat, Write};
use crate::store::{Store, Written};

/// How a message ended.
#[derive(Debug, Clone, Copy)]
pub enum Ending {
    Scored,
    /// Its outcome was already there.
    Duplicate,
    Rejected(#[expect(dead_code, reason = "it is logged")] RejectionCode),
}

pub struct Scorer {
    names: Namespace,
    store: Store,
}

impl Scorer {
    pub fn new(js: &JetStream) -> Self {
        Self { names: js.names().clone(), store: Store::new(js.clone()) }
    }

    pub async fn decide(&self, payload: &[u8], _origin: Origin) -> Decision {
        match Guess::parse(payload).and_then(|guess| guess.score(None)) {
            Ok(result) => Decision::Score(result),
            Err(rejection) => Decision::Reject(rejection),
        }
    }

    /// Returns once the broker has confirmed the outcome, however long that takes.
    pub async fn carry_out(&self, decision: Decision, origin: Origin) -> Ending {
        let result = match decision {
            Decision::Score(result) => result,
            Decision::Reject(rejection) => return self.reject(rejection, origin).await,
        };
        let write = Write::result(&self.names, &result);
        match self.store.create(&write, origin).await {
            Written::Now => Ending::Scored,
            Written::Earlier(stored) => match outcome::compare(&result, &write.body, &stored.payload) {
                Repeat::Duplicate => Ending::Duplicate,
                Repeat::Conflict(rejection) => self.reject(rejection, origin).await,
            },
        }
    }

    async fn reject(&self, rejection: Rejection, origin: Origin) -> Ending {
        let code = rejection.code;
        match self.store.create(&Write::rejection(&self.names, rejection, origin), origin).await {
            Written::Now => Ending::Rejected(code),
            Written::Earlier(_) => Ending::Duplicate,
        }
    }
}

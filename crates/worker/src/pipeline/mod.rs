//! The worker's main job: take a guess, store its outcome, and only then acknowledge it.
//!
//! Each guess is one future, [`Pipeline::handle`], and up to [`WINDOW`] of them run at once on one thread. A worker
//! may die between any two lines: the guess then comes back, and the broker refuses whatever was already stored.

mod intake;
mod lease;
mod store;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use async_nats::Subject;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{Guess, Rejection};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use self::intake::{Delivery, Intake};
use self::lease::Lease;
use self::store::{Store, Written};
use crate::inspect;
use crate::outcome::{self, Repeat, Write};
use crate::provision::Installed;
use crate::session::Trouble;

/// The most guesses that a worker holds or has asked for. This bounds its memory.
pub const WINDOW: usize = 1024;

/// How long a stopping worker goes on with what it holds, before it hands the rest back.
const DRAIN: Duration = Duration::from_secs(5);

/// How a guess ended.
#[derive(Debug)]
enum Ending {
    Scored,
    Duplicate,
    Rejected(#[expect(dead_code, reason = "it is logged")] scoring_client::RejectionCode),
}

pub struct Pipeline {
    js: JetStream,
    store: Store,
    lease: Lease,
    /// The guesses in hand, by sequence, with the subjects that acknowledge them.
    held: RefCell<HashMap<u64, Subject>>,
}

impl Pipeline {
    pub fn new(js: JetStream, installed: Installed) -> Self {
        Self { store: Store::new(js.clone()), lease: Lease::new(installed), held: RefCell::default(), js }
    }

    /// Scores until `stop`, then finishes or hands back what it holds. `alive` is called whenever the consumer answers.
    pub async fn run(&self, stop: &CancellationToken, alive: impl Fn()) -> Result<(), Trouble> {
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            drained = self.pump(stop, alive) => drained?,
            trouble = self.lease.keep(&self.js) => return Err(trouble),
            () = overdue => self.hand_back().await?,
        }
        // Acks are only queued. An answer to a later request shows that the server has had them.
        if let Err(fault) = inspect::consumer(&self.js).await {
            warn!("the last acks may be lost, and their guesses will then be redelivered: {fault}");
        }
        Ok(())
    }

    async fn pump(&self, stop: &CancellationToken, alive: impl Fn()) -> Result<(), Fault> {
        let mut intake = Intake::open(&self.js).await?;
        let mut working = FuturesUnordered::new();
        info!("scoring {}", self.js.names().root(scoring_client::Stream::Guesses));
        loop {
            if !stop.is_cancelled() {
                intake.ask(WINDOW.saturating_sub(working.len())).await?;
            } else if working.is_empty() && intake.is_idle() {
                // Waiting for the last pull to expire leaves no guess on its way to a worker that has gone.
                return Ok(());
            }
            tokio::select! {
                biased;
                Some(handled) = working.next() => handled?,
                delivery = intake.next() => {
                    let delivery = delivery?;
                    alive();
                    // A guess that is held past `ack_wait` is delivered again, perhaps to its holder.
                    let is_new = |new: &Delivery| self.held.borrow_mut().insert(new.origin.sequence, new.ack.clone()).is_none();
                    working.extend(delivery.filter(is_new).map(|delivery| self.handle(delivery)));
                }
            }
        }
    }

    async fn handle(&self, delivery: Delivery) -> Result<(), Fault> {
        let Delivery { origin, payload, ack } = delivery;
        let names = self.js.names();
        let decision = Guess::parse(&payload).and_then(|guess| guess.score(None));
        drop(payload);
        let reject = async |rejection: Rejection| {
            let code = rejection.code;
            match self.store.create(&Write::rejection(names, rejection, origin), origin).await {
                Written::Now => Ending::Rejected(code),
                Written::Earlier(_) => Ending::Duplicate,
            }
        };
        let ending = match decision {
            Ok(result) => {
                let write = Write::result(names, &result);
                match self.store.create(&write, origin).await {
                    Written::Now => Ending::Scored,
                    Written::Earlier(stored) => match outcome::compare(&result, &write.body, &stored.payload) {
                        Repeat::Duplicate => Ending::Duplicate,
                        Repeat::Conflict(rejection) => reject(rejection).await,
                    },
                }
            }
            Err(rejection) => reject(rejection).await,
        };
        debug!(sequence = origin.sequence, ?ending, "handled");

        // An empty body is the shortest ack. It is not confirmed: losing one costs a redelivery and nothing else.
        self.lease.valid().await;
        self.js.nats().publish(ack, Bytes::new()).await.map_err(Fault::other)?;
        self.held.borrow_mut().remove(&origin.sequence);
        Ok(())
    }

    async fn hand_back(&self) -> Result<(), Fault> {
        let held = self.held.take();
        warn!(guesses = held.len(), "handing back what could not be stored in time");
        for ack in held.into_values() {
            self.js.nats().publish(ack, "-NAK".into()).await.map_err(Fault::other)?;
        }
        Ok(())
    }
}

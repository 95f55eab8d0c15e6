//! Writes an outcome once.
//!
//! `Nats-Expected-Last-Subject-Sequence: 0` makes the broker refuse a second message on a subject for as long as it
//! keeps the first. `Nats-Msg-Id` would forget after the duplicate window.

use std::sync::Arc;

use async_nats::{HeaderMap, HeaderName, header};
use scoring_client::jetstream::{Fault, JetStream, Stored};
use scoring_client::{SEQUENCE_HEADER, Stream};
use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::warn;

use crate::backoff::Backoff;
use crate::inspect;
use crate::observe::metrics::Metrics;
use crate::observe::trace::{self, TraceParent};
use crate::outcome::{Origin, Write};
use crate::sabotage::{self, Sabotage};
use crate::session::Role;

/// A cluster answers "not known yet" while another copy of the guess is in flight, which passes in milliseconds.
const QUICK_RETRIES: usize = 2;

/// There is no variant for failure: a broker fault is retried for as long as it lasts.
pub enum Written {
    Now,
    Earlier(Box<Stored>),
}

/// One attempt. `answers` is the guess stream sequence that goes in the header.
pub async fn try_create(
    js: &JetStream,
    write: &Write,
    answers: u64,
    trace: Option<TraceParent>,
) -> Result<Written, Fault> {
    let mut headers = HeaderMap::new();
    if !sabotage::is_on(Sabotage::NoUniquenessHeader) {
        headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
    }
    headers.insert(const { HeaderName::from_static(SEQUENCE_HEADER) }, answers.to_string());
    if let Some(parent) = trace {
        headers.insert(trace::HEADER, parent.to_string());
    }
    match js.publish(write.stream, write.subject.clone(), headers, write.body.clone()).await {
        Ok(_) => Ok(Written::Now),
        Err(fault) if fault.code() == Some(Fault::WRONG_LAST_SEQUENCE) => {
            Box::pin(earlier(js, write, &fault)).await?.map(|stored| Written::Earlier(stored.into())).ok_or(fault)
        }
        Err(fault) => Err(fault),
    }
}

/// A refusal ends with the sequence of what is there, and the server finds that faster than a subject.
async fn earlier(js: &JetStream, write: &Write, refusal: &Fault) -> Result<Option<Stored>, Fault> {
    if let Some(sequence) = inspect::actual_sequence(refusal).filter(|&sequence| sequence > 0)
        && let Some(stored) = js.get(write.stream, sequence).await?
        && stored.subject == write.subject.as_str()
    {
        return Ok(Some(stored));
    }
    js.last(write.stream, &write.subject).await
}

pub struct Store {
    js: JetStream,
    metrics: Arc<Metrics>,
    /// Whoever holds a stream's lock retries on behalf of all that are stuck on that stream, so an outage costs one
    /// attempt per pause rather than one per guess.
    scouts: Vec<Mutex<()>>,
}

impl Store {
    pub fn new(js: JetStream, metrics: Arc<Metrics>) -> Self {
        Self { js, metrics, scouts: Stream::ALL.iter().map(|_| Mutex::new(())).collect() }
    }

    pub async fn create(&self, write: &Write, origin: Origin) -> Written {
        self.persist(write.stream, async || try_create(&self.js, write, origin.sequence, origin.trace).await).await
    }

    /// Repeats an `attempt` on `stream` until it succeeds.
    pub async fn persist<T>(&self, stream: Stream, attempt: impl AsyncFn() -> Result<T, Fault>) -> T {
        let mut backoff = Backoff::default();
        let mut failures = 0;
        let mut scouting = None;
        loop {
            let fault = match attempt().await {
                Ok(done) => return done,
                Err(fault) => fault,
            };
            failures += 1;
            self.metrics.retries.inc();
            self.metrics.health.pulse(Role::Pipeline);
            if scouting.is_some() {
                let pause = backoff.next();
                warn!("{fault}; retrying in {}ms", pause.as_millis());
                sleep(pause).await;
            } else if failures > QUICK_RETRIES {
                scouting = Some((self.metrics.health.failing(), self.scouts[stream as usize].lock().await));
            } else {
                sleep(backoff.next()).await;
            }
        }
    }
}

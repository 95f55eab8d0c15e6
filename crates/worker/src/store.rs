//! Writes an outcome once.
//!
//! `Nats-Expected-Last-Subject-Sequence: 0` makes the broker refuse a second message on a subject for as long as it
//! keeps the first. `Nats-Msg-Id` would forget after the duplicate window.

use std::sync::Arc;

use async_nats::{HeaderMap, HeaderName, header};
use bytes::Bytes;
use scoring_client::jetstream::{Fault, JetStream};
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
    Earlier(Earlier),
}

/// What was on the subject already.
pub struct Earlier {
    /// The guess stream sequence in its header.
    pub answers: Option<u64>,
    pub body: Bytes,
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
            Box::pin(earlier(js, write, &fault)).await?.map(Written::Earlier).ok_or(fault)
        }
        Err(fault) => Err(fault),
    }
}

async fn earlier(js: &JetStream, write: &Write, refusal: &Fault) -> Result<Option<Earlier>, Fault> {
    if write.stream == Stream::Results
        && let Some(sequence) = inspect::actual_sequence(refusal)
        && let Some(found) = direct(js, write, sequence).await
    {
        return Ok(Some(found));
    }
    let stored = js.last(write.stream, &write.subject).await?;
    Ok(stored.map(|stored| Earlier { answers: stored.answers(), body: stored.payload }))
}

/// A direct get is the cheapest read. A replica may answer it, which is as good as the leader if it has the message,
/// since a result never changes. Anything else, a stream that allows no such gets included, is left to the leader.
async fn direct(js: &JetStream, write: &Write, sequence: u64) -> Option<Earlier> {
    let get = js.api_subject("DIRECT.GET", write.stream, "");
    let reply = js.nats().request(get, format!(r#"{{"seq":{sequence}}}"#).into()).await.ok()?;
    let headers =
        reply.headers.filter(|all| all.get(header::NATS_SUBJECT).is_some_and(|at| at.as_str() == &*write.subject))?;
    let answers = headers.get(SEQUENCE_HEADER).and_then(|value| value.as_str().parse().ok());
    Some(Earlier { answers, body: reply.payload })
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

//! Writes an outcome once.
//!
//! `Nats-Expected-Last-Subject-Sequence: 0` makes the broker refuse a second message on a subject
//! for as long as it keeps the first. `Nats-Msg-Id` would forget after the duplicate window.

use std::cell::Cell;
use std::sync::Arc;

use async_nats::{HeaderMap, HeaderName, RequestError, header};
use bytes::Bytes;
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{SEQUENCE_HEADER, Stream};
use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::broker::backoff::Backoff;
use crate::broker::inspect;
use crate::model::outcome::{Origin, Write};
use crate::sabotage::{self, Sabotage};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::trace::{self, TraceParent};
use crate::worker::session::Role;

/// A cluster answers "not known yet" while another copy of the guess is in flight, which passes in
/// milliseconds.
const QUICK_RETRIES: usize = 2;

/// There is no variant for failure: a broker fault is retried for as long as it lasts.
pub enum Written {
    Now,
    Earlier(Earlier),
}

/// What was on the subject already.
pub struct Earlier {
    /// The guess stream sequence in its header.
    pub guess_sequence: Option<u64>,
    pub body: Bytes,
}

/// One attempt. `guess_sequence` is the guess stream sequence that goes in the header. `direct` says
/// whether direct gets are worth trying.
pub async fn try_create(
    js: &JetStream,
    write: &Write,
    guess_sequence: u64,
    trace: Option<TraceParent>,
    direct: &Cell<bool>,
) -> Result<Written, Fault> {
    let mut headers = HeaderMap::new();
    if !sabotage::is_on(Sabotage::NoUniquenessHeader) {
        headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
    }
    headers.insert(
        const { HeaderName::from_static(SEQUENCE_HEADER) },
        guess_sequence.to_string(),
    );
    if let Some(parent) = trace {
        headers.insert(trace::HEADER, parent.to_string());
    }
    match js
        .publish(
            write.stream,
            write.subject.clone(),
            headers,
            write.body.clone(),
        )
        .await
    {
        Ok(_) => Ok(Written::Now),
        Err(fault) if fault.code() == Some(Fault::WRONG_LAST_SEQUENCE) => {
            Box::pin(earlier(js, write, &fault, direct))
                .await?
                .map(Written::Earlier)
                .ok_or(fault)
        }
        Err(fault) => Err(fault),
    }
}

async fn earlier(
    js: &JetStream,
    write: &Write,
    refusal: &Fault,
    direct: &Cell<bool>,
) -> Result<Option<Earlier>, Fault> {
    if let Some(sequence) = inspect::actual_sequence(refusal)
        .filter(|_| write.stream == Stream::Results && direct.get())
    {
        match get_directly(js, write, sequence).await {
            Ok(Some(found)) => return Ok(Some(found)),
            Ok(None) => {}
            Err(error) if direct.replace(false) => {
                info!("reading duplicates from the leader, as a direct get failed: {error}")
            }
            Err(_) => {}
        }
    }
    let stored = js.last(write.stream, &write.subject).await?;
    Ok(stored.map(|stored| Earlier {
        guess_sequence: stored.answers(),
        body: stored.payload,
    }))
}

/// A direct get is the cheapest read. A replica may answer it, which is as good as the leader if it
/// has the message, since a result never changes.
async fn get_directly(
    js: &JetStream,
    write: &Write,
    sequence: u64,
) -> Result<Option<Earlier>, RequestError> {
    let get = js.api_subject("DIRECT.GET", write.stream, "");
    let reply = js
        .nats()
        .request(get, format!(r#"{{"seq":{sequence}}}"#).into())
        .await?;
    let header = |name| Some(reply.headers.as_ref()?.get(name)?.as_str());
    let guess_sequence = header(SEQUENCE_HEADER).and_then(|value| value.parse().ok());
    Ok(
        (header("Nats-Subject") == Some(&write.subject)).then(|| Earlier {
            guess_sequence,
            body: reply.payload.clone(),
        }),
    )
}

pub struct Store {
    js: JetStream,
    metrics: Arc<Metrics>,
    /// Whoever holds a stream's lock retries on behalf of all that are stuck on that stream, so an
    /// outage costs one attempt per pause rather than one per guess.
    retry_locks: Vec<Mutex<()>>,
    /// Off once a direct get has failed, as when the stream or the permissions allow none.
    direct: Cell<bool>,
}

impl Store {
    pub fn new(js: JetStream, metrics: Arc<Metrics>) -> Self {
        Self {
            js,
            metrics,
            direct: Cell::new(true),
            retry_locks: Stream::ALL.iter().map(|_| Mutex::new(())).collect(),
        }
    }

    pub async fn create(&self, write: &Write, origin: Origin) -> Written {
        self.persist(write.stream, async || {
            try_create(&self.js, write, origin.sequence, origin.trace, &self.direct).await
        })
        .await
    }

    /// Repeats an `attempt` on `stream` until it succeeds.
    pub async fn persist<T>(
        &self,
        stream: Stream,
        attempt: impl AsyncFn() -> Result<T, Fault>,
    ) -> T {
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
                scouting = Some((
                    self.metrics.health.failing(),
                    self.retry_locks[stream as usize].lock().await,
                ));
            } else {
                sleep(backoff.next()).await;
            }
        }
    }
}

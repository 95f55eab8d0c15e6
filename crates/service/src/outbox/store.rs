//! Stores outcomes, and retries a broker's fault for as long as it lasts.
//!
//! The one fault that it gives up on is a stored message that cannot be read. That may never pass,
//! and the guesses that need it must not fill the worker's window.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::warn;

use super::batcher::Batcher;
use crate::broker::backoff::Backoff;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::write_once::{Writer, Written};
use crate::games::fence::{Behind, Fence};
use crate::model::outcome::{Source, Write};
use crate::telemetry::health::Role;
use crate::telemetry::metrics::Metrics;

/// A cluster answers "not known yet" while another copy of the guess is being stored, which passes
/// in milliseconds. So the first few retries are neither logged nor queued.
const QUICK_RETRIES: usize = 2;

pub struct Store {
    js: JetStream,
    writer: Writer,
    pub fence: Fence,
    pub batchers: Vec<Rc<Batcher>>,
    metrics: Arc<Metrics>,
    /// One per stream. During an outage the guesses take turns to retry, and share their pauses.
    /// That makes one attempt per pause, rather than one per guess.
    retry_locks: Vec<Mutex<Backoff>>,
}

impl Store {
    pub fn new(js: &JetStream, metrics: Arc<Metrics>) -> Self {
        Self {
            js: js.clone(),
            writer: Writer::new(js),
            fence: Fence::new(js),
            batchers: Vec::new(),
            metrics,
            retry_locks: Stream::ALL.iter().map(|_| Mutex::default()).collect(),
        }
    }

    /// Stores an outcome, unless its subject has a message or had one that is archived. `None` if
    /// its game has been forgotten, and does not take it.
    pub async fn create(&self, write: &Write, source: &Source) -> Result<Option<Written>, Fault> {
        let guess = source.origin.mark();
        let takes_it = |it: &&Rc<Batcher>| it.stream == write.stream;
        let batcher = Cell::new(self.batchers.iter().find(takes_it));
        let attempt = async || loop {
            let behind = self
                .fence
                .look(write.stream, &write.subject, guess.sequence);
            match behind.await? {
                Behind::Nothing => {}
                Behind::Archived(stored) => return Ok(Some(Written::Earlier(stored.into()))),
                Behind::Forgotten => return Ok(None),
            }
            let written = match batcher.take() {
                Some(batcher) => batcher.try_create(&self.writer, write, source).await?,
                None => Some(self.writer.try_create(write, guess, Some(source)).await?),
            };
            if written.is_some() {
                return Ok(written);
            }
        };
        self.until_done(write.stream, attempt).await
    }

    /// What is on the subject of a write for the guess at `sequence`, or is archived from there.
    /// Makes one attempt.
    pub async fn find(&self, write: &Write, sequence: u64) -> Result<Option<Stored>, Fault> {
        match self
            .fence
            .look(write.stream, &write.subject, sequence)
            .await?
        {
            Behind::Nothing => Ok(self.js.last(write.stream, &write.subject).await?),
            Behind::Archived(stored) => Ok(Some(stored)),
            Behind::Forgotten => Ok(None),
        }
    }

    /// Repeats an `attempt` on `stream` until it succeeds, or is stopped by one bad record.
    pub async fn until_done<T>(
        &self,
        stream: Stream,
        attempt: impl AsyncFn() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        match attempt().await {
            Ok(done) => Ok(done),
            // Boxed, to keep the future of an ordinary guess small.
            Err(_) => Box::pin(self.retry(stream, attempt)).await,
        }
    }

    async fn retry<T>(
        &self,
        stream: Stream,
        attempt: impl AsyncFn() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut backoff = Backoff::default();
        self.count_failure();
        for retry in 1..=QUICK_RETRIES {
            sleep(backoff.next()).await;
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(fault) if retry == QUICK_RETRIES && fault.is_about_one_record() => {
                    return Err(fault);
                }
                Err(_) => self.count_failure(),
            }
        }

        // This looks like an outage.
        let _not_ready = self.metrics.health.failing();
        loop {
            // The lock is given up after each attempt, as this guess may be the only one that
            // fails.
            let mut backoff = self.retry_locks[stream as usize].lock().await;
            let fault = match attempt().await {
                Ok(done) => {
                    *backoff = Backoff::default();
                    return Ok(done);
                }
                Err(fault) if fault.is_about_one_record() => return Err(fault),
                Err(fault) => fault,
            };
            self.count_failure();
            let pause = backoff.next();
            warn!("{fault}; retrying in {}ms", pause.as_millis());
            sleep(pause).await;
        }
    }

    fn count_failure(&self) {
        self.metrics.retries.inc();
        // Retrying is not being stuck: a restart would not help.
        self.metrics.health.pulse(Role::Pipeline);
    }
}

//! Stores what the journal's entries call for, and retries a broker's fault for as long as it lasts.
//! Doing any of it again, at any time, changes nothing.
//!
//! The only fault that is not retried is an unreadable stored message, which may stay so for ever.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use scoring_client::jetstream::batch::{Outgoing, Poster};
use scoring_client::{GameId, Rejection, Scored, Settlement, Stream};
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Command, Input, StreamPosition, id_conflict, settlements};
use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::warn;

use super::job::{FirstTry, OutboxJob, ResultKey, Task};
use crate::broker::backoff::Backoff;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::mark::MessageRef;
use crate::broker::origin::OutcomeSource;
use crate::broker::write_once::{self, OutcomeWriter, Write, WriteResult};
use crate::log;
use crate::replica::Replica;
use crate::telemetry::metrics::{Handled, Metrics};

/// A cluster answers "not known yet" while another copy is being stored, which passes in
/// milliseconds. So the first few retries are neither logged nor queued.
const QUICK_RETRIES: usize = 2;

pub struct OutputStore {
    js: JetStream,
    writer: OutcomeWriter,
    metrics: Arc<Metrics>,
    /// Whether to announce each result that is stored. False where the results stream does so
    /// itself.
    pub announces: bool,
    /// The guesses that have a stored `id_conflict` rejection. They must never take their id, even
    /// if the winner's result is lost, as that result is about to be stored again.
    pub(super) conflicts: HashSet<StreamPosition>,
    /// One per stream. During an outage the writes take turns to retry, and share their pauses.
    retry_locks: Vec<Mutex<Backoff>>,
}

/// What became of a guess.
#[derive(Debug, Clone, Copy)]
pub struct HandledGuess {
    pub handled: Handled,
    /// Whether its id has the result of a different guess.
    pub is_conflict: bool,
    /// If the id already had a result, the guess that this earlier result came from.
    pub first_copy: Option<MessageRef>,
}

impl From<Handled> for HandledGuess {
    fn from(handled: Handled) -> Self {
        Self {
            handled,
            is_conflict: false,
            first_copy: None,
        }
    }
}

impl OutputStore {
    pub fn new(js: &JetStream, metrics: Arc<Metrics>) -> Self {
        Self {
            js: js.clone(),
            writer: OutcomeWriter::new(js),
            metrics,
            announces: true,
            conflicts: HashSet::new(),
            retry_locks: Stream::ALL.iter().map(|_| Mutex::default()).collect(),
        }
    }

    /// Stores an entry's outcome and its settlements. `None` if its message is no guess.
    pub async fn store_outputs(
        &self,
        entry: &JournalEntry,
    ) -> Result<Option<HandledGuess>, BrokerFault> {
        self.finish(self.job(entry)).await
    }

    pub(super) fn job<'a>(&self, entry: &'a JournalEntry) -> OutboxJob<'a> {
        OutboxJob::new(entry, self.js.names(), &self.conflicts)
    }

    /// Does what is left of a job: stores its outcome unless the first try has, and then its
    /// entry's settlements.
    pub(super) async fn finish(
        &self,
        job: OutboxJob<'_>,
    ) -> Result<Option<HandledGuess>, BrokerFault> {
        if let Some(place) = &job.place {
            place.until_first().await;
        }
        // The rare steps are boxed, to keep the future of an ordinary guess small.
        let done = match job.task {
            Task::StoreResult(key, write) => Some(
                self.store_result(key, write, job.first_try, &job.source)
                    .await,
            ),
            Task::StoreRejection(rejection) => {
                let rejected = Box::pin(self.reject(rejection.clone(), &job.source)).await;
                Some(rejected.map(HandledGuess::from))
            }
            Task::OnlyInBook => Some(Ok(Handled::Scored.into())),
            Task::Repeat => Some(Ok(Handled::Duplicate.into())),
            Task::NoGuess => None,
        };
        match (job.span, &done) {
            (Some(span), Some(Ok(done))) => span.end(done.handled),
            (Some(span), _) => span.fail(),
            (None, _) => {}
        }
        let done = done.transpose()?;
        for settlement in &job.entry.settlements {
            Box::pin(self.settle(settlement, job.entry.decision.at)).await?;
        }
        Ok(done)
    }

    /// Stores and announces a result. If its id has one already, the guess is a duplicate, or else
    /// gets an `id_conflict` rejection.
    async fn store_result(
        &self,
        (game, id): ResultKey<'_>,
        write: Write,
        first_try: FirstTry,
        source: &OutcomeSource,
    ) -> Result<HandledGuess, BrokerFault> {
        let written = match first_try {
            Some(Ok(written)) => written,
            Some(Err(fault)) => Box::pin(self.create_after(fault, &write, source)).await?,
            None => Box::pin(self.create(&write, source)).await?,
        };
        let WriteResult::Earlier(earlier) = written else {
            if self.announces {
                self.announce((game, id), write.body, source).await;
            }
            return Ok(Handled::Scored.into());
        };
        // Equal bytes are the fast path. Otherwise compare the parsed results, as another release
        // may have written more fields.
        let parse = |body: &[u8]| serde_json::from_slice::<Scored>(body).ok();
        let is_same = earlier.body == write.body
            || parse(&earlier.body).is_some_and(|it| Some(it) == parse(&write.body));
        let mut handled = Handled::Duplicate;
        if !is_same {
            let conflict = id_conflict(id).of(game, Some(id));
            handled = Box::pin(self.reject(conflict, source)).await?;
        }
        Ok(HandledGuess {
            handled,
            is_conflict: !is_same,
            first_copy: earlier.guess,
        })
    }

    /// Announces a result to live listeners. Delivery is at most once, so a failure is not retried.
    pub async fn announce(&self, (game, id): ResultKey<'_>, body: Bytes, source: &OutcomeSource) {
        let subject = self.js.names().live(game, Some(id));
        let message = Outgoing {
            subject: subject.into(),
            headers: write_once::headers(source),
            body,
        };
        let _unheard = self.js.nats().post(message).await;
    }

    async fn reject(
        &self,
        rejection: Rejection,
        source: &OutcomeSource,
    ) -> Result<Handled, BrokerFault> {
        let code = rejection.code;
        let write = Write::rejection(self.js.names(), rejection, source.origin);
        Ok(match self.create(&write, source).await? {
            WriteResult::Now => Handled::Rejected(code),
            WriteResult::Earlier(_) => Handled::Duplicate,
        })
    }

    /// Stores a game's settlement without waiting for the outbox, unless it is known to be stored.
    /// Returns false if a different settlement is stored.
    pub async fn ensure_settlement(
        &self,
        replica: &Replica,
        id: &GameId,
    ) -> Result<bool, BrokerFault> {
        let Some((settlement, at)) = replica.unstored_settlement(id).await? else {
            return Ok(true);
        };
        let is_stored = self.settle(&settlement, at).await?;
        if is_stored {
            replica.note_stored_settlement(id);
        }
        Ok(is_stored)
    }

    /// Stores a settlement that the message `at` caused. If a different one is stored, that one
    /// stands: this appends a recall, so that the referee adopts it, and returns false.
    ///
    /// Nothing here calls the [webhook](crate::webhook), which consumes the settlements stream.
    pub async fn settle(
        &self,
        settlement: &Settlement,
        at: StreamPosition,
    ) -> Result<bool, BrokerFault> {
        let write = Write::settlement(self.js.names(), settlement);
        let WriteResult::Earlier(earlier) = self.create(&write, &at.into()).await? else {
            self.metrics.settlements.inc();
            return Ok(true);
        };
        let Ok(stored) = serde_json::from_slice::<Settlement>(&earlier.body) else {
            let subject = write.subject.to_string();
            return Err(scoring_client::jetstream::Fault::UnexpectedBody { subject }.into());
        };
        if settlements::is_same(&stored, settlement) {
            return Ok(true);
        }
        warn!("game {} has another settlement, which stands", stored.game);
        let recall = Input::Command(Command::Recall(stored.into()));
        let append = async || log::append(&self.js, &recall).await;
        self.until_done(Stream::Guesses, append).await?;
        Ok(false)
    }

    /// Writes a message unless its subject has one, and retries until it knows which.
    async fn create(
        &self,
        write: &Write,
        source: &OutcomeSource,
    ) -> Result<WriteResult, BrokerFault> {
        let attempt = async || self.writer.try_create(write, source).await;
        self.until_done(write.stream, attempt).await
    }

    /// Like [`create`](Self::create), for a write whose first try has failed with `fault`.
    async fn create_after(
        &self,
        fault: BrokerFault,
        write: &Write,
        source: &OutcomeSource,
    ) -> Result<WriteResult, BrokerFault> {
        if let Ok(earlier) = self.writer.explain(write, fault).await {
            return Ok(earlier);
        }
        self.count_failure();
        self.create(write, source).await
    }

    /// Repeats an `attempt` on `stream` until it succeeds, or is stopped by one bad record.
    async fn until_done<T>(
        &self,
        stream: Stream,
        attempt: impl AsyncFn() -> Result<T, BrokerFault>,
    ) -> Result<T, BrokerFault> {
        let mut backoff = Backoff::default();
        for _ in 0..QUICK_RETRIES {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(_) => self.count_failure(),
            }
            sleep(backoff.pause()).await;
        }

        // This looks like an outage.
        let _not_ready = self.metrics.health.failing();
        loop {
            // The lock is given up after each attempt, as this write may be the only one that fails.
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
            let pause = backoff.pause();
            warn!("{fault}; retrying in {}ms", pause.as_millis());
            sleep(pause).await;
        }
    }

    fn count_failure(&self) {
        self.metrics.retries.inc();
    }
}

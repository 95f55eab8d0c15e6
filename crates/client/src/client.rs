//! Submitting a guess and finding its outcome.

use std::time::Duration;

use async_nats::{HeaderMap, RequestErrorKind, Subject, Subscriber};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use crate::call::CallTimeouts;
use crate::jetstream::{Fault, JetStream, Stored};
use crate::search::{self, Search};
use crate::{
    ApiError, Attempt, Denials, Error, GameId, GuessId, Namespace, NewGuess, Outcome,
    ResultRequest, Stream, call, to_json,
};

const PUBLISH_RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A game service's handle on the workers. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) js: JetStream,
    timeouts: CallTimeouts,
    denials: Denials,
    pub(crate) ruling_by: Option<String>,
}

impl From<JetStream> for Client {
    fn from(js: JetStream) -> Self {
        Self {
            js,
            timeouts: CallTimeouts::default(),
            denials: Denials::default(),
            ruling_by: None,
        }
    }
}

impl Client {
    /// A client that waits up to 30 seconds for an answer. For a JetStream domain, convert a
    /// [`JetStream`].
    pub fn new(nats: async_nats::Client, names: Namespace) -> Self {
        JetStream::new(nats, names, None).into()
    }

    /// Sets how long to wait for an answer.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.total = timeout;
        self
    }

    /// Sets how long one worker gets to answer before the request is sent again, which is what a lost
    /// reply costs. The default of 10 seconds leaves time to rebuild a very large board.
    pub fn with_attempt_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.attempt = timeout;
        self
    }

    /// Sets how long a request goes on while no worker is running, before it fails with
    /// [`Error::NoWorker`]. The default is 3 seconds.
    pub fn with_no_worker_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.no_worker = timeout;
        self
    }

    /// Makes a call that lacks a permission fail with [`Fault::DENIED`], rather than time out.
    pub fn with_denials(self, denials: Denials) -> Self {
        Self { denials, ..self }
    }

    /// Sends this name as `by` in the client's settles, cancels and disqualifications.
    pub fn ruling_as(self, name: impl Into<String>) -> Self {
        let ruling_by = Some(name.into());
        Self { ruling_by, ..self }
    }

    /// Publishes a guess and waits for the outcome of that very message: for a duplicate the result
    /// that was stored earlier, and for a reused id the conflict. In a blind game the result is
    /// sealed.
    pub async fn submit(&self, guess: &NewGuess) -> Result<Outcome, Error> {
        self.submit_bytes(to_json(guess)).await
    }

    /// Like [`submit`](Self::submit), for a message that is already written, and perhaps badly.
    pub async fn submit_bytes(&self, payload: Bytes) -> Result<Outcome, Error> {
        let mut outcomes = self.submit_batch_bytes(&[payload]).await;
        outcomes.pop().expect("each payload has an outcome")
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.timeouts.total
    }

    /// Waits for a search's outcomes, and returns each with its guess's index in the batch.
    pub(crate) async fn await_outcomes(
        &self,
        search: Search<'_>,
        rejections_after: u64,
        deadline: Instant,
    ) -> Vec<(usize, Result<Outcome, Error>)> {
        // There are several ways to learn an outcome, so a denial of one does not end the wait.
        let denied_before = self.denials.count();
        let explain = |error| {
            let results = self.get_subject(Stream::Results);
            let rejections = self.get_subject(Stream::Rejected);
            let api = self.js.names().api("result");
            self.explain(error, &[&results, &rejections, &api], denied_before)
        };
        let outcomes = search
            .outcomes(rejections_after, deadline)
            .await
            .into_iter();
        outcomes
            .map(|(index, outcome)| (index, outcome.map_err(explain)))
            .collect()
    }

    /// Plays a guess in one request, in its turn, and tells whether it counts. A rejection
    /// is an [`Error::Api`] with the rejection's code.
    ///
    /// It needs a running worker, where [`submit`](Self::submit) stores the guess without one. After
    /// any other error the guess may have been stored, so send it again under the same id.
    pub async fn guess(&self, guess: &NewGuess) -> Result<Attempt, Error> {
        self.guess_bytes(to_json(guess)).await
    }

    /// Like [`guess`](Self::guess), for a message that is already written, and perhaps badly.
    pub async fn guess_bytes(&self, payload: Bytes) -> Result<Attempt, Error> {
        self.refuse_oversize(&payload)?;
        self.call_with("guess", payload).await
    }

    pub(crate) fn refuse_oversize(&self, payload: &Bytes) -> Result<(), Error> {
        let (size, limit) = (payload.len(), self.js.nats().max_payload());
        if size > limit {
            return Err(Error::TooLarge { size, limit });
        }
        Ok(())
    }

    /// Looks an id up: its result if it has one, else its latest rejection.
    pub async fn outcome(
        &self,
        game: Option<&GameId>,
        id: &GuessId,
    ) -> Result<Option<Outcome>, Error> {
        let subject = |stream| self.js.names().outcome(stream, game, Some(id));
        let result = self
            .last(Stream::Results, &subject(Stream::Results))
            .await?;
        if let Some(result) = result {
            return Ok(Some(Outcome::Scored(result.json()?)));
        }
        let mut refusal = None;
        if game.is_some() {
            // Only the API gives out a blind game's results, and an archived game's.
            let request = ResultRequest {
                id: id.clone(),
                game: game.cloned(),
                sequence: None,
            };
            match self.call("result", &request).await {
                Ok(outcome) => return Ok(Some(outcome)),
                // The API knows of no result, but there may be a rejection.
                Err(Error::Api(error)) if error.code != ApiError::UNAVAILABLE => {
                    refusal = Some(error)
                }
                Err(error) => return Err(error),
            }
        }
        let rejections = subject(Stream::Rejected) + ".*";
        match self.last(Stream::Rejected, &rejections).await? {
            Some(stored) => Ok(Some(Outcome::Rejected(stored.json()?))),
            // An archived rejection is no longer in its stream, but the API's error carries it.
            None => {
                let archived = refusal.and_then(ApiError::into_rejection);
                Ok(archived.map(|rejection| Outcome::Rejected(rejection.of(game, Some(id)))))
            }
        }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.call_with(endpoint, to_json(body)).await
    }

    async fn call_with<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        body: Bytes,
    ) -> Result<T, Error> {
        let call = call::with_retries(&self.js, endpoint, body, self.timeouts);
        self.unless_denied(&self.js.names().api(endpoint), call)
            .await
    }

    /// The newest message on a subject.
    pub(crate) async fn last(
        &self,
        stream: Stream,
        subject: &str,
    ) -> Result<Option<Stored>, Error> {
        let get = async { Ok(self.js.last(stream, subject).await?) };
        self.unless_denied(&self.get_subject(stream), get).await
    }

    fn get_subject(&self, stream: Stream) -> Subject {
        self.js.api_subject("STREAM.MSG.GET", stream, "")
    }

    /// Waits for `requests`, which go to `subject`, unless the server denies them.
    pub(crate) async fn unless_denied<T>(
        &self,
        subject: &str,
        requests: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let denied_before = self.denials.count();
        match self
            .denials
            .unless_denied(self.js.nats(), subject, requests)
            .await
        {
            Ok(answer) => answer.map_err(|error| self.explain(error, &[subject], denied_before)),
            Err(denial) => Err(denial.into_fault(subject).into()),
        }
    }

    /// Replaces a time-out with the denial that caused it, if one of `subjects` was denied.
    fn explain(&self, error: Error, subjects: &[&str], denied_before: usize) -> Error {
        if !matches!(
            error,
            Error::Pending { .. } | Error::Broker(Fault::Request { .. })
        ) {
            return error;
        }
        let denial = |subject: &&str| self.denials.explain(self.js.nats(), subject, denied_before);
        subjects
            .iter()
            .find_map(denial)
            .map_or(error, Error::Broker)
    }

    pub(crate) async fn subscribe(&self, subject: String) -> Result<Subscriber, Fault> {
        search::subscribe(&self.js, subject).await
    }

    pub(crate) async fn publish(&self, payload: &Bytes, deadline: Instant) -> Result<u64, Error> {
        self.refuse_oversize(payload)?;
        let publish = async { Ok(self.publish_with_retries(payload, deadline).await?) };
        self.unless_denied(self.js.names().root(Stream::Guesses), publish)
            .await
    }

    /// Retries until the deadline or a final refusal. A duplicate guess is harmless, so there is no
    /// `Nats-Msg-Id`.
    async fn publish_with_retries(&self, payload: &Bytes, deadline: Instant) -> Result<u64, Fault> {
        let subject = self.js.names().root(Stream::Guesses);
        let mut last_failure = Fault::Request {
            subject: subject.into(),
            kind: RequestErrorKind::TimedOut,
        };
        let attempts = async {
            loop {
                let headers = HeaderMap::new();
                let attempt =
                    self.js
                        .publish(Stream::Guesses, subject.into(), headers, payload.clone());
                match attempt.await {
                    Ok(sequence) => return Ok(sequence),
                    Err(fault) if fault.is_final() => return Err(fault),
                    Err(fault) => last_failure = fault,
                }
                sleep(PUBLISH_RETRY_PAUSE).await;
            }
        };
        timeout_at(deadline, attempts)
            .await
            .unwrap_or(Err(last_failure))
    }
}

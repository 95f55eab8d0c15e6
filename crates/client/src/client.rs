//! Submitting a guess and finding its outcome.

use std::time::Duration;

use async_nats::{HeaderMap, Message, RequestErrorKind, Subject};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::ask;
use crate::jetstream::{Fault, JetStream};
use crate::{
    ApiError, GameId, Guess, GuessId, Namespace, NewGuess, Outcome, Rejection, RejectionCode,
    ResultRequest, Scored, Stream, to_json,
};

/// Live announcements come at most once and never for a duplicate, so the streams are also polled,
/// at intervals that double from the first to the last.
const FIRST_POLL: Duration = Duration::from_millis(25);
const LAST_POLL: Duration = Duration::from_secs(1);

/// Why there is no answer. After any of these it is safe to make the same call again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The broker failed or refused.
    #[error(transparent)]
    Broker(#[from] Fault),
    /// The workers' API refused.
    #[error(transparent)]
    Api(ApiError),
    /// Nothing listens on the API's subjects.
    #[error("no worker is running in this namespace")]
    NoWorker,
    /// The message is larger than the server accepts, so it was not sent.
    #[error("message has {size} bytes, and the server takes at most {limit}")]
    TooLarge {
        /// The message's size.
        size: usize,
        /// The server's `max_payload`.
        limit: usize,
    },
    /// The guess is stored and will be scored, but its outcome did not come in time.
    #[error(
        "the guess is stored at sequence {sequence} but has no outcome yet; is a worker running?"
    )]
    Pending {
        /// Where the guess is in the guess stream.
        sequence: u64,
    },
}

/// A game service's handle on the workers. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) js: JetStream,
    pub(crate) timeout: Duration,
}

impl From<JetStream> for Client {
    fn from(js: JetStream) -> Self {
        Self {
            js,
            timeout: Duration::from_secs(30),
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
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Publishes a guess and waits for the outcome of that very message: for a duplicate the result
    /// that was stored earlier, and for a reused id the conflict. In a blind game the result is
    /// sealed.
    pub async fn submit(&self, guess: &NewGuess) -> Result<Outcome, Error> {
        self.submit_bytes(to_json(guess)).await
    }

    /// Like [`submit`](Self::submit), for a message that is already written, and perhaps badly.
    pub async fn submit_bytes(&self, payload: Bytes) -> Result<Outcome, Error> {
        let limit = self.js.nats().max_payload();
        if payload.len() > limit {
            return Err(Error::TooLarge {
                size: payload.len(),
                limit,
            });
        }
        let deadline = Instant::now() + self.timeout;
        let guess = Guess::parse(&payload);
        let (game, id) = match &guess {
            Ok(guess) => (guess.game(), Some(guess.id())),
            Err(rejection) => (rejection.game.as_ref(), rejection.id.as_ref()),
        };
        let names = self.js.names();
        let rejections = names.outcome(Stream::Rejected, game, id) + ".*";
        let subscribe = async |subject: String| {
            let subject = Subject::from(subject);
            let subscribed = self.js.nats().subscribe(subject.clone()).await;
            subscribed.map_err(|error| Fault::Subscribe {
                subject,
                kind: error.kind(),
            })
        };
        let mut live = stream::select(
            subscribe(names.live(game, id)).await?,
            subscribe(rejections.clone()).await?,
        );

        let sequence = self.publish(&payload, deadline).await?;
        let mut sent = Sent {
            js: &self.js,
            guess: guess.as_ref(),
            sequence,
            rejections,
            searched: 0,
        };
        let mut failure = Error::Pending { sequence };
        let wait = async {
            let (mut pause, mut poll) = (FIRST_POLL, Instant::now() + FIRST_POLL);
            loop {
                let found = match timeout_at(poll, live.next()).await {
                    Ok(Some(message)) => sent.heard(&message).await,
                    _ => {
                        tokio::time::sleep_until(poll).await;
                        pause = LAST_POLL.min(pause * 2);
                        poll = Instant::now() + pause;
                        sent.look_up().await
                    }
                };
                failure = match found {
                    Ok(Some(outcome)) => return outcome,
                    Ok(None) => Error::Pending { sequence },
                    Err(fault) => fault.into(),
                };
            }
        };
        timeout_at(deadline, wait).await.map_err(|_| failure)
    }

    /// Looks an id up: its result if it has one, else its latest rejection.
    pub async fn outcome(
        &self,
        game: Option<&GameId>,
        id: &GuessId,
    ) -> Result<Option<Outcome>, Error> {
        let subject = |stream| self.js.names().outcome(stream, game, Some(id));
        if let Some(result) = self
            .js
            .last(Stream::Results, &subject(Stream::Results))
            .await?
        {
            return Ok(Some(Outcome::Scored(result.json()?)));
        }
        if game.is_some() {
            // A blind game's results open through the API alone.
            match self
                .call(
                    "result",
                    &ResultRequest {
                        id: id.clone(),
                        game: game.cloned(),
                        sequence: None,
                    },
                )
                .await
            {
                Err(Error::Api(error)) if error.code != ApiError::UNAVAILABLE => {}
                answer => return answer.map(Some),
            }
        }
        let rejection = self
            .js
            .last(Stream::Rejected, &(subject(Stream::Rejected) + ".*"))
            .await?;
        Ok(rejection
            .map(|stored| stored.json())
            .transpose()?
            .map(Outcome::Rejected))
    }

    /// Retries until the deadline. A copy too many is harmless, so there is no `Nats-Msg-Id`.
    async fn publish(&self, payload: &Bytes, deadline: Instant) -> Result<u64, Fault> {
        let subject = self.js.names().root(Stream::Guesses);
        let mut failure = Fault::Request {
            subject: subject.into(),
            kind: RequestErrorKind::TimedOut,
        };
        let attempts = async {
            loop {
                match self
                    .js
                    .publish(
                        Stream::Guesses,
                        subject.into(),
                        HeaderMap::new(),
                        payload.clone(),
                    )
                    .await
                {
                    Ok(sequence) => return sequence,
                    Err(fault) => failure = fault,
                }
                sleep(LAST_POLL / 4).await;
            }
        };
        timeout_at(deadline, attempts).await.map_err(|_| failure)
    }
}

/// A stored guess that awaits its outcome.
struct Sent<'a> {
    js: &'a JetStream,
    guess: Result<&'a Guess<'a>, &'a Rejection>,
    sequence: u64,
    rejections: String,
    /// How far the id's rejections have been searched.
    searched: u64,
}

impl Sent<'_> {
    async fn heard(&self, message: &Message) -> Result<Option<Outcome>, Fault> {
        match serde_json::from_slice(&message.payload) {
            Ok(Outcome::Scored(result)) => Ok(self.own_result(result)),
            // A subscriber also sees what the stream refused, so this one counts only once it is
            // stored.
            Ok(Outcome::Rejected(rejection)) if self.is_own(&rejection) => Ok(self
                .js
                .last(Stream::Rejected, &message.subject)
                .await?
                .map(|_| Outcome::Rejected(rejection))),
            _ => Ok(None),
        }
    }

    async fn look_up(&mut self) -> Result<Option<Outcome>, Fault> {
        if let Ok(guess) = self.guess {
            let subject = self
                .js
                .names()
                .outcome(Stream::Results, guess.game(), Some(guess.id()));
            let stored = self.js.last(Stream::Results, &subject).await?;
            if let Some(outcome) = stored.and_then(|stored| self.own_result(stored.json().ok()?)) {
                return Ok(Some(outcome));
            }
        }
        if let Some(rejection) = self.find_rejection().await? {
            return Ok(Some(rejection));
        }
        let Some(guess) = self.guess.ok().filter(|guess| guess.game().is_some()) else {
            return Ok(None);
        };
        // The game may be blind. Any other answer than a result means "not yet", and the next poll
        // asks again.
        let request = ResultRequest {
            id: guess.id().clone(),
            game: guess.game().cloned(),
            sequence: Some(self.sequence),
        };
        Ok(ask(self.js, "result", &request, 2 * LAST_POLL).await.ok())
    }

    async fn find_rejection(&mut self) -> Result<Option<Outcome>, Fault> {
        // Ours is usually the newest. Messages with no id share a subject, though, so the rest may
        // need searching.
        let Some(newest) = self.js.last(Stream::Rejected, &self.rejections).await? else {
            return Ok(None);
        };
        let mut candidate = Some(newest);
        while let Some(stored) = candidate {
            if let Some(rejection) = stored
                .json()
                .ok()
                .filter(|rejection| self.is_own(rejection))
            {
                return Ok(Some(Outcome::Rejected(rejection)));
            }
            candidate = self
                .js
                .next(Stream::Rejected, &self.rejections, self.searched)
                .await?;
            self.searched = candidate
                .as_ref()
                .map_or(self.searched, |stored| stored.sequence);
        }
        Ok(None)
    }

    fn own_result(&self, result: Scored) -> Option<Outcome> {
        self.guess
            .is_ok_and(|guess| guess.has_result(&result))
            .then_some(Outcome::Scored(result))
    }

    /// A recreated guess stream uses its sequences again, so the code must also be one that this
    /// message can get.
    fn is_own(&self, rejection: &Rejection) -> bool {
        let fits = || match self.guess {
            Ok(guess) if guess.game().is_some() => true,
            Ok(guess) => {
                rejection.code
                    == guess
                        .score(None)
                        .map_or_else(|own| own.code, |_| RejectionCode::IdConflict)
            }
            Err(own) => rejection.code == own.code,
        };
        rejection.sequence == Some(self.sequence)
            && (rejection.code == RejectionCode::Unreadable || fits())
    }
}

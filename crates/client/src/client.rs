//! Submitting a guess and finding its outcome.

use std::time::Duration;

use async_nats::{HeaderMap, RequestErrorKind, Subject};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use crate::jetstream::{Fault, JetStream};
use crate::sent::{FIRST_POLL, LAST_POLL, Sent};
use crate::{
    ApiError, Error, GameId, Guess, GuessId, Namespace, NewGuess, Outcome, ResultRequest, Stream,
    to_json,
};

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

//! Finds the outcome of a guess that has been published.

use std::time::Duration;

use async_nats::Message;
use futures_util::{Stream as Items, StreamExt};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::jetstream::{Fault, JetStream};
use crate::{
    Error, Guess, Outcome, Rejection, RejectionCode, ResultRequest, Scored, Stream, call, to_json,
};

/// Live announcements come at most once and never for a duplicate, so the streams are also polled,
/// at intervals that double from the first to the last.
const FIRST_POLL: Duration = Duration::from_millis(25);
const LAST_POLL: Duration = Duration::from_secs(1);

/// How long a poll waits for the API.
const API_TIMEOUT: Duration = Duration::from_secs(2);

/// A stored guess that awaits its outcome.
pub(crate) struct Sent<'a> {
    js: &'a JetStream,
    /// The message, as a worker will read it.
    guess: Result<&'a Guess<'a>, &'a Rejection>,
    sequence: u64,
    /// Matches the subject of every rejection with this guess's id.
    rejections: String,
    /// How far those rejections have been searched.
    searched_through: u64,
}

impl<'a> Sent<'a> {
    pub(crate) fn new(
        js: &'a JetStream,
        guess: Result<&'a Guess<'a>, &'a Rejection>,
        sequence: u64,
        rejections: String,
    ) -> Self {
        Self {
            js,
            guess,
            sequence,
            rejections,
            searched_through: 0,
        }
    }

    /// Listens to `live` and polls the streams, until one of them has the outcome.
    pub(crate) async fn outcome(
        mut self,
        mut live: impl Items<Item = Message> + Unpin,
        deadline: Instant,
    ) -> Result<Outcome, Error> {
        let sequence = self.sequence;
        let mut last_failure = Error::Pending { sequence };
        let search = async {
            let mut pause = FIRST_POLL;
            let mut next_poll = Instant::now() + pause;
            loop {
                let found = if let Ok(Some(message)) = timeout_at(next_poll, live.next()).await {
                    self.heard(&message).await
                } else {
                    // A subscription that has closed ends the wait early.
                    sleep_until(next_poll).await;
                    pause = LAST_POLL.min(pause * 2);
                    next_poll = Instant::now() + pause;
                    self.look_up().await
                };
                match found {
                    Ok(Some(outcome)) => return outcome,
                    Ok(None) => last_failure = Error::Pending { sequence },
                    Err(fault) => last_failure = fault.into(),
                }
            }
        };
        timeout_at(deadline, search).await.map_err(|_| last_failure)
    }

    async fn heard(&self, message: &Message) -> Result<Option<Outcome>, Fault> {
        match serde_json::from_slice(&message.payload) {
            Ok(Outcome::Scored(result)) => Ok(self.own_result(result)),
            Ok(Outcome::Rejected(rejection)) if self.is_own(&rejection) => {
                // A subscriber hears a worker's write even if the stream refuses it, so a rejection
                // counts only once it is stored.
                let stored = self.js.last(Stream::Rejected, &message.subject).await?;
                Ok(stored.is_some().then_some(Outcome::Rejected(rejection)))
            }
            _ => Ok(None),
        }
    }

    async fn look_up(&mut self) -> Result<Option<Outcome>, Fault> {
        if let Some(result) = self.find_result().await? {
            return Ok(Some(result));
        }
        if let Some(rejection) = self.find_rejection().await? {
            return Ok(Some(rejection));
        }
        self.ask_workers().await
    }

    async fn find_result(&self) -> Result<Option<Outcome>, Fault> {
        let Ok(guess) = self.guess else {
            return Ok(None);
        };
        let names = self.js.names();
        let subject = names.outcome(Stream::Results, guess.game(), Some(guess.id()));
        let stored = self.js.last(Stream::Results, &subject).await?;
        Ok(stored.and_then(|stored| self.own_result(stored.json().ok()?)))
    }

    async fn find_rejection(&mut self) -> Result<Option<Outcome>, Fault> {
        // This guess's is usually the newest. But all messages with no id share a subject, so the
        // older ones may need searching too.
        let mut candidate = self.js.last(Stream::Rejected, &self.rejections).await?;
        while let Some(stored) = candidate {
            if let Ok(rejection) = stored.json()
                && self.is_own(&rejection)
            {
                return Ok(Some(Outcome::Rejected(rejection)));
            }
            let after = self.searched_through;
            candidate = self
                .js
                .next(Stream::Rejected, &self.rejections, after)
                .await?;
            if let Some(next) = &candidate {
                self.searched_through = next.sequence;
            }
        }
        Ok(None)
    }

    /// The guess's game may be blind, and then only the API can tell that it was scored.
    async fn ask_workers(&self) -> Result<Option<Outcome>, Fault> {
        let Some((guess, game)) = self.guess.ok().and_then(|it| Some((it, it.game()?))) else {
            return Ok(None);
        };
        let request = ResultRequest {
            id: guess.id().clone(),
            game: Some(game.clone()),
            sequence: Some(self.sequence),
        };
        match call::once(self.js, "result", to_json(&request), API_TIMEOUT).await {
            Err(Error::Broker(fault @ Fault::AnsweredByStream { .. })) => Err(fault),
            // Any other error means "not yet", and the next poll asks again.
            answer => Ok(answer.ok()),
        }
    }

    fn own_result(&self, result: Scored) -> Option<Outcome> {
        let is_own = self
            .guess
            .is_ok_and(|guess| guess.in_any_reading(|guess| guess.has_result(&result)));
        is_own.then_some(Outcome::Scored(result))
    }

    /// A recreated guess stream uses its sequences again, so the code must also be one that this
    /// message can get.
    fn is_own(&self, rejection: &Rejection) -> bool {
        rejection.sequence == Some(self.sequence) && self.can_get(rejection.code)
    }

    fn can_get(&self, code: RejectionCode) -> bool {
        match self.guess {
            Err(own) => code == own.code,
            // It depends on the game, which only the workers know.
            Ok(guess) if guess.game().is_some() => true,
            Ok(guess) => guess.in_any_reading(|guess| match guess.score(None) {
                Ok(_) => code == RejectionCode::IdConflict,
                Err(own) => code == own.code,
            }),
        }
    }
}

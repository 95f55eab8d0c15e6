//! Finds the outcome of a guess that has been published.

use std::time::Duration;

use async_nats::Message;

use crate::call::ask;
use crate::jetstream::{Fault, JetStream};
use crate::{Guess, Outcome, Rejection, RejectionCode, ResultRequest, Scored, Stream};

/// Live announcements come at most once and never for a duplicate, so the streams are also polled,
/// at intervals that double from the first to the last.
pub(crate) const FIRST_POLL: Duration = Duration::from_millis(25);
pub(crate) const LAST_POLL: Duration = Duration::from_secs(1);

/// A stored guess that awaits its outcome.
pub(crate) struct Sent<'a> {
    pub js: &'a JetStream,
    pub guess: Result<&'a Guess<'a>, &'a Rejection>,
    pub sequence: u64,
    pub rejections: String,
    /// How far the id's rejections have been searched.
    pub searched: u64,
}

impl Sent<'_> {
    pub(crate) async fn heard(&self, message: &Message) -> Result<Option<Outcome>, Fault> {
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

    pub(crate) async fn look_up(&mut self) -> Result<Option<Outcome>, Fault> {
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

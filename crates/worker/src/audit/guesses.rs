//! The first pass: does every guess have its outcome?

use std::time::Duration;

use anyhow::{Context, Result};
use scoring_client::jetstream::Stored;
use scoring_client::{Rejection, Stream};

use super::context::{AT_ONCE, Audit};
use super::findings::Kind;
use super::outcomes::{Verdict, has_code};
use crate::broker::inspect;
use crate::model::outcome::{self, Correction, Decision, Origin, Repeat, Write};

/// A worker retries for ever, but somebody is waiting for an audit.
const REPAIR_TIMEOUT: Duration = Duration::from_secs(15);

impl Audit<'_> {
    pub(super) async fn check_guesses(&self) -> Result<()> {
        self.each(Stream::Guesses, AT_ONCE, async |guess| {
            self.summary.borrow_mut().guesses += 1;
            let origin = Origin::of(&guess);
            let decision = self.scorer.decide(&guess.payload, origin).await;
            match self.lacks(&decision, origin).await? {
                Some(write) => self.missing(&write, decision, origin).await,
                None => Ok(()),
            }
        })
        .await
    }

    /// What should be stored for a guess and is not. What is stored and wrong is left to the second
    /// pass.
    async fn lacks(&self, decision: &Decision, origin: Origin) -> Result<Option<Write>> {
        let (result, game) = match decision {
            Decision::Score(result, game) => (result, game.as_deref()),
            Decision::Reject(rejection) => {
                return self.lacks_rejection(rejection.clone(), origin).await;
            }
        };
        let write = Write::result(self.js.names(), result, game);
        let Some(stored) = self.js.last(write.stream, &write.subject).await? else {
            // A conflict is an outcome too. Whether it was right is for the second pass, so it is
            // not counted.
            let conflict = Write::rejection(self.js.names(), outcome::conflict(result), origin);
            return Ok(self
                .js
                .last(conflict.stream, &conflict.subject)
                .await?
                .is_none()
                .then_some(write));
        };
        match outcome::compare(result, &write.body, &stored.payload) {
            Repeat::Duplicate => {
                self.count_match(write.stream, &stored, origin);
                let Some(correction) =
                    Correction::needed(self.js.names(), result, stored.answers(), origin)
                else {
                    return Ok(None);
                };
                Ok(self
                    .js
                    .last(correction.stream, &correction.subject)
                    .await?
                    .is_none()
                    .then_some(correction))
            }
            Repeat::Conflict(rejection) => match self.lacks_rejection(rejection, origin).await? {
                // Only a sound result makes a conflict. Against a corrupt one, this guess may be in
                // the right.
                Some(lacking)
                    if matches!(
                        self.judge(write.stream, &stored).await?,
                        Verdict::Sound | Verdict::Expired
                    ) =>
                {
                    Ok(Some(lacking))
                }
                _ => Ok(None),
            },
        }
    }

    async fn lacks_rejection(&self, rejection: Rejection, origin: Origin) -> Result<Option<Write>> {
        let code = rejection.code;
        let write = Write::rejection(self.js.names(), rejection, origin);
        let Some(stored) = self.js.last(write.stream, &write.subject).await? else {
            return Ok(Some(write));
        };
        if has_code(&stored, code) {
            self.count_match(write.stream, &stored, origin);
        }
        Ok(None)
    }

    fn count_match(&self, stream: Stream, stored: &Stored, origin: Origin) {
        if stored.answers() == Some(origin.sequence)
            && stored.sequence <= self.before.stream(stream).state.last_seq
        {
            self.matched[stream as usize].update(|count| count + 1);
        }
    }

    async fn missing(&self, write: &Write, decision: Decision, origin: Origin) -> Result<()> {
        if origin.sequence > self.before.consumer.done_through() {
            self.summary.borrow_mut().waiting += 1;
            return Ok(());
        }
        let found = |kind, detail| self.found(kind, &write.subject, Some(origin.sequence), detail);
        if write.stream != Stream::Rejected && self.has_begun_to_expire(write.stream).await? {
            return found(
                Kind::Unverifiable,
                "no result is kept; if the guess is a late copy, it had one",
            );
        }
        if self
            .js
            .get(Stream::Guesses, origin.sequence)
            .await?
            .is_none()
        {
            // It expired while it was being checked.
            return Ok(());
        }
        if !self.repair {
            return found(
                Kind::Missing,
                "the guess is acknowledged, and has no outcome",
            );
        }
        let stored =
            tokio::time::timeout(REPAIR_TIMEOUT, self.scorer.carry_out(decision, origin)).await;
        stored
            .ok()
            .with_context(|| format!("the broker does not take {}", write.subject))?;
        found(Kind::Repaired, "the guess had no outcome, and has one now")
    }

    /// Uniqueness runs from an id's first copy, so a later copy can be kept for longer than the
    /// result is.
    pub(super) async fn has_begun_to_expire(&self, stream: Stream) -> Result<bool> {
        let can_expire = self.before.stream(stream).config.max_age.is_set();
        Ok(can_expire
            && inspect::stream(self.js, stream)
                .await?
                .has_begun_to_expire(self.js.nats().now().into()))
    }
}

//! The second pass: is every outcome the right answer to the guess that it names?

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{Rejection, RejectionCode, Scored, Stream};

use super::context::{AT_ONCE, Audit};
use super::findings::Kind;
use crate::broker::inspect;
use crate::model::outcome::{self, Decision, Origin, Repeat, Write};

pub enum Verdict {
    Sound,
    /// Its guess is no longer kept, so there is nothing to compare it with.
    Expired,
    Wrong(Kind, &'static str),
}

/// A rejection's wording may change between releases, so only its code is compared.
pub fn has_code(stored: &Stored, code: RejectionCode) -> bool {
    stored
        .json()
        .is_ok_and(|rejection: Rejection| rejection.code == code)
}

impl Audit<'_> {
    pub(super) async fn check_outcomes(&self, stream: Stream) -> Result<()> {
        self.each(stream, AT_ONCE, async |stored| {
            let verdict = match self.is_second(stream, &stored).await? {
                true => Verdict::Wrong(Kind::Orphaned, "it is a second outcome on its subject"),
                false => self.judge(stream, &stored).await?,
            };
            match verdict {
                Verdict::Sound => {}
                Verdict::Expired => self.summary.borrow_mut().expired += 1,
                Verdict::Wrong(kind, detail) => {
                    self.found(kind, &stored.subject, stored.answers(), detail)?
                }
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn is_second(&self, stream: Stream, stored: &Stored) -> Result<bool> {
        let state = &self.before.stream(stream).state;
        Ok(state.num_subjects != state.messages
            && self
                .js
                .next(stream, &stored.subject, 0)
                .await?
                .is_some_and(|first| first.sequence < stored.sequence))
    }

    pub(super) async fn judge(&self, stream: Stream, stored: &Stored) -> Result<Verdict> {
        let Some(sequence) = stored.answers().filter(|&sequence| sequence > 0) else {
            return Ok(Verdict::Wrong(
                Kind::Orphaned,
                "it has no Scoring-Sequence header",
            ));
        };
        let guesses = self.before.stream(Stream::Guesses);
        if sequence < guesses.state.first_seq {
            return Ok(Verdict::Expired);
        }
        let guess = self.js.get(Stream::Guesses, sequence).await?;
        // An outcome from before the guess stream was recreated names a sequence that now means
        // something else.
        if stored.time < guesses.created
            && guess.as_ref().is_none_or(|guess| stored.time < guess.time)
        {
            return Ok(Verdict::Expired);
        }
        Ok(match guess {
            Some(guess) => self.compare(stream, stored, &guess).await?,
            None if sequence
                < inspect::stream(self.js, Stream::Guesses)
                    .await?
                    .state
                    .first_seq =>
            {
                Verdict::Expired
            }
            None => Verdict::Wrong(Kind::Orphaned, "there is no guess at its sequence"),
        })
    }

    /// Whether a guess's id has another guess's result, or may have had one that has expired.
    async fn has_rival(&self, result: &Scored, write: &Write) -> Result<bool> {
        match self.js.last(write.stream, &write.subject).await? {
            Some(stored) => {
                Ok(outcome::compare(result, &write.body, &stored.payload) != Repeat::Duplicate)
            }
            None => self.has_begun_to_expire(write.stream).await,
        }
    }

    async fn compare(&self, stream: Stream, stored: &Stored, guess: &Stored) -> Result<Verdict> {
        let (origin, names) = (Origin::of(guess), self.js.names());
        let decision = self.scorer.decide(&guess.payload, origin).await;
        let (subject, agrees) = match decision {
            Decision::Score(result, game) if stream != Stream::Rejected => {
                let write = Write::result(names, &result, game.as_deref());
                (
                    write.subject,
                    outcome::compare(&result, &write.body, &stored.payload) == Repeat::Duplicate,
                )
            }
            Decision::Reject(rejection) if stream != Stream::Rejected => (
                names
                    .outcome(stream, rejection.game.as_ref(), rejection.id.as_ref())
                    .into(),
                false,
            ),
            Decision::Score(result, game) => {
                let conflict = Write::rejection(names, outcome::conflict(&result), origin);
                let has_rival = self
                    .has_rival(&result, &Write::result(names, &result, game.as_deref()))
                    .await?;
                (
                    conflict.subject,
                    has_rival && has_code(stored, RejectionCode::IdConflict),
                )
            }
            Decision::Reject(rejection) => {
                let agrees = has_code(stored, rejection.code);
                (Write::rejection(names, rejection, origin).subject, agrees)
            }
        };
        Ok(match (subject.as_str() == stored.subject, agrees) {
            (true, true) => Verdict::Sound,
            (true, false) => Verdict::Wrong(Kind::Differing, "its guess deserves another outcome"),
            (false, _) => {
                Verdict::Wrong(Kind::Orphaned, "the guess at its sequence is another one")
            }
        })
    }
}

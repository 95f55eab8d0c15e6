//! Judges a stored outcome: is it the right answer to the guess that it names?

use anyhow::Result;
use async_nats::Subject;
use scoring_client::jetstream::Stored;
use scoring_client::{Namespace, Reading, Rejection, RejectionCode, Scored, Stream};

use super::context::Audit;
use scoring_service::broker::inspect;
use scoring_service::broker::item::Item;
use crate::model::outcome::{self, Decision, Origin, Repeat, Write};

pub enum Verdict {
    Sound,
    /// Its guess is no longer kept, so there is nothing to compare it with.
    Expired,
    /// It answers no guess, for this reason.
    Orphaned(&'static str),
    /// It answers this guess wrongly.
    Differing(Stored),
    /// Its guess's game has a record that cannot be read.
    Unverifiable,
}

/// A rejection's wording may change between releases, so only its code is compared.
pub fn has_code(stored: &Stored, code: RejectionCode) -> bool {
    stored
        .json()
        .is_ok_and(|rejection: Rejection| rejection.code == code)
}

/// Fetches the guess that an outcome names, and holds the outcome against it.
pub async fn judge(audit: &Audit<'_>, stream: Stream, stored: &Stored) -> Result<Verdict> {
    let Some(sequence @ 1..) = stored.guess_sequence() else {
        return Ok(Verdict::Orphaned("it has no Scoring-Sequence header"));
    };
    let witness = Item::of(stored).witness();
    if witness.is_some_and(|witness| witness.is_of_lost_guess(&audit.rewinds)) {
        return Ok(Verdict::Expired);
    }
    let guesses = audit.before.stream(Stream::Guesses);
    if sequence < guesses.state.first_seq {
        return Ok(Verdict::Expired);
    }
    let guess = audit.js.get(Stream::Guesses, sequence).await?;
    // An outcome from before the guess stream was recreated names a sequence that now means
    // something else.
    let predates_guess = guess.as_ref().is_none_or(|guess| stored.time < guess.time);
    if stored.time < audit.guesses_began && predates_guess {
        return Ok(Verdict::Expired);
    }
    if let Some(guess) = guess {
        return compare(audit, stream, stored, guess).await;
    }
    // The guess may have expired since the start.
    let guesses = inspect::stream(audit.js, Stream::Guesses).await?;
    if sequence < guesses.state.first_seq {
        return Ok(Verdict::Expired);
    }
    Ok(Verdict::Orphaned("there is no guess at its sequence"))
}

/// How a stored outcome stands with what its guess deserves.
struct Comparison {
    /// Where that guess's outcome would be, in the stream that this one is in.
    due_subject: Subject,
    body_agrees: bool,
}

/// Holds an outcome against a guess, whichever one its header names.
pub async fn compare(
    audit: &Audit<'_>,
    stream: Stream,
    stored: &Stored,
    guess: Stored,
) -> Result<Verdict> {
    let Some(decision) = audit.decide(&guess).await? else {
        return Ok(Verdict::Unverifiable);
    };
    let verdict = compare_with(audit, stream, stored, &guess, decision).await?;
    if matches!(verdict, Verdict::Sound) {
        return Ok(verdict);
    }
    // An older store may hold two outcomes for one message, one from each release's reading.
    let origin = Origin::of(&guess);
    for reading in [Reading::Current, Reading::Verbatim] {
        let read = audit.scorer.read(&guess.payload, &origin, reading);
        if let Ok((decision, _)) = read.await
            && let Verdict::Sound = compare_with(audit, stream, stored, &guess, decision).await?
        {
            return Ok(Verdict::Sound);
        }
    }
    Ok(verdict)
}

async fn compare_with(
    audit: &Audit<'_>,
    stream: Stream,
    stored: &Stored,
    guess: &Stored,
    decision: Decision,
) -> Result<Verdict> {
    let origin = Origin::of(guess);
    let comparison = match stream {
        Stream::Rejected => compare_rejection(audit, stored, decision, origin).await?,
        _ => compare_result(audit.js.names(), stream, stored, decision),
    };
    if comparison.due_subject.as_str() != stored.subject {
        Ok(Verdict::Orphaned(
            "the guess at its sequence is another one",
        ))
    } else if comparison.body_agrees {
        Ok(Verdict::Sound)
    } else {
        Ok(Verdict::Differing(guess.clone()))
    }
}

fn compare_result(
    names: &Namespace,
    stream: Stream,
    stored: &Stored,
    decision: Decision,
) -> Comparison {
    match decision {
        Decision::Score(result, game) => {
            let write = Write::result(names, &result, game.as_deref());
            let repeat = outcome::compare(&result, &write.body, &stored.payload);
            Comparison {
                due_subject: write.subject,
                body_agrees: repeat == Repeat::Duplicate,
            }
        }
        Decision::Reject(Rejection { game, id, .. }) => Comparison {
            due_subject: names.outcome(stream, game.as_ref(), id.as_ref()).into(),
            body_agrees: false,
        },
    }
}

async fn compare_rejection(
    audit: &Audit<'_>,
    stored: &Stored,
    decision: Decision,
    origin: Origin,
) -> Result<Comparison> {
    let names = audit.js.names();
    match decision {
        Decision::Reject(rejection) => Ok(Comparison {
            body_agrees: has_code(stored, rejection.code),
            due_subject: Write::rejection(names, rejection, origin).subject,
        }),
        // A guess that can be scored is rightly rejected only if its id was taken.
        Decision::Score(result, game) => {
            let write = Write::result(names, &result, game.as_deref());
            let is_taken = has_rival(audit, &result, &write, origin).await?;
            Ok(Comparison {
                due_subject: Write::rejection(names, outcome::conflict(&result), origin).subject,
                body_agrees: is_taken && has_code(stored, RejectionCode::IdConflict),
            })
        }
    }
}

/// Whether a guess's id has another guess's result, or may have had one that has expired.
async fn has_rival(
    audit: &Audit<'_>,
    result: &Scored,
    write: &Write,
    origin: Origin,
) -> Result<bool> {
    let Some(stored) = audit.scorer.find(write, origin).await? else {
        return audit.has_begun_to_expire(write.stream).await;
    };
    Ok(outcome::compare(result, &write.body, &stored.payload) != Repeat::Duplicate)
}

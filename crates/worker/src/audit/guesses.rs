//! Asks the broker whether one guess has its outcome.

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{Rejection, Scored, Stream};

use super::context::{Audit, Round};
use super::findings::Kind;
use super::repair;
use super::verdict::{self, Verdict};
use crate::model::outcome::{self, Correction, Decision, Origin, Repeat, Write};
use crate::model::registered::Registered;

/// What is stored and wrong is reported when its own turn comes, and not here.
pub async fn check(audit: &Audit<'_>, guess: &Stored, decision: Decision) -> Result<()> {
    let origin = Origin::of(guess);
    let lacking = match &decision {
        Decision::Score(result, game) => {
            lacking_for_result(audit, guess, result, game.as_deref()).await?
        }
        Decision::Reject(rejection) => lacking_rejection(audit, rejection.clone(), origin).await?,
    };
    match lacking {
        Some(write) => report_or_repair(audit, &write, decision, origin).await,
        None => Ok(()),
    }
}

async fn is_stored(audit: &Audit<'_>, write: &Write, origin: Origin) -> Result<bool> {
    Ok(audit.scorer.find(write, origin).await?.is_some())
}

/// What should be stored for a guess that can be scored, and is not: its result, a correction to
/// that result's place, or the rejection for reusing an id.
async fn lacking_for_result(
    audit: &Audit<'_>,
    guess: &Stored,
    result: &Scored,
    game: Option<&Registered>,
) -> Result<Option<Write>> {
    let names = audit.js.names();
    let origin = Origin::of(guess);
    let write = Write::result(names, result, game);
    let Some(stored) = audit.scorer.find(&write, origin).await? else {
        // A conflict is an outcome too. Whether it was right is judged with the other outcomes.
        if audit.scorer.has_conflict(result, origin).await? {
            return Ok(None);
        }
        return Ok(Some(write));
    };
    if repair::junk_in_the_way(audit, write.stream, &stored, guess, result).await? {
        return Ok(None);
    }
    match outcome::compare(result, &write.body, &stored.payload) {
        Repeat::Duplicate => {
            match Correction::needed(names, result, stored.guess_sequence(), origin) {
                Some(correction) if !is_stored(audit, &correction, origin).await? => {
                    Ok(Some(correction))
                }
                _ => Ok(None),
            }
        }
        Repeat::Conflict(rejection) => {
            let Some(conflict) = lacking_rejection(audit, rejection, origin).await? else {
                return Ok(None);
            };
            // Only a sound result makes a conflict. Against a corrupt one, this guess may be in the
            // right.
            match verdict::judge(audit, write.stream, &stored).await? {
                Verdict::Sound | Verdict::Expired => Ok(Some(conflict)),
                Verdict::Orphaned(_) | Verdict::Differing(_) | Verdict::Unverifiable => Ok(None),
            }
        }
    }
}

async fn lacking_rejection(
    audit: &Audit<'_>,
    rejection: Rejection,
    origin: Origin,
) -> Result<Option<Write>> {
    let write = Write::rejection(audit.js.names(), rejection, origin);
    if is_stored(audit, &write, origin).await? {
        return Ok(None);
    }
    Ok(Some(write))
}

async fn report_or_repair(
    audit: &Audit<'_>,
    lacking: &Write,
    decision: Decision,
    origin: Origin,
) -> Result<()> {
    let Write {
        stream, subject, ..
    } = lacking;
    if origin.sequence > audit.before.consumer.done_through() {
        audit.summary.borrow_mut().waiting += 1;
        return Ok(());
    }
    let found = |kind, detail| audit.found(kind, subject, Some(origin.sequence), detail);
    if *stream != Stream::Rejected && audit.has_begun_to_expire(*stream).await? {
        let detail = "no result is kept; if the guess is a late copy, it had one";
        return found(Kind::Unverifiable, detail);
    }
    let guess = audit.js.get(Stream::Guesses, origin.sequence).await?;
    if guess.is_none() {
        // It expired while it was being checked.
        return Ok(());
    }
    if audit.round == Round::Report {
        let detail = "the guess is acknowledged, and has no outcome";
        return found(Kind::Missing, detail);
    }
    repair::store(audit, decision, origin, subject).await?;
    found(Kind::Repaired, "the guess had no outcome, and has one now")
}

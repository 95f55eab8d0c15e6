//! Replaces wrong outcomes.
//!
//! The wrong message is removed by its sequence, and its guess is then handled as a worker would
//! handle it. Both steps can be taken twice, so two repairs may run at once. A repair that dies
//! between them leaves a guess with no outcome, which a worker or the next repair stores.
//!
//! Removing cannot be undone. So a result stays if it may be all that is left of a real guess.

use std::time::Duration;

use anyhow::{Result, bail};
use scoring_client::jetstream::Stored;
use scoring_client::{RejectionCode, Scored, Stream};

use super::context::{Audit, Round};
use super::findings::Kind;
use super::verdict::{self, Verdict};
use scoring_service::broker::{checked_read, remove};
use crate::model::archive::Address;
use scoring_service::broker::mark::stamp_of;
use crate::model::outcome::{Decision, Origin, Write};
use crate::model::witness::CLOCK_SKEW;

/// A worker retries for ever, but somebody is waiting for an audit.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Stores all that a guess calls for. `subject` is for the error.
pub async fn store(
    audit: &Audit<'_>,
    decision: Decision,
    origin: Origin,
    subject: &str,
) -> Result<()> {
    let stored = audit.scorer.carry_out(decision, origin);
    let Ok(handled) = tokio::time::timeout(TIMEOUT, stored).await else {
        bail!("the broker does not take {subject}");
    };
    handled?;
    Ok(())
}

/// Mends an outcome if its verdict calls for that and it is safe. Returns whether it is gone.
pub async fn outcome(
    audit: &Audit<'_>,
    stream: Stream,
    stored: &Stored,
    verdict: &Verdict,
) -> Result<bool> {
    let is_wrong = matches!(verdict, Verdict::Differing(_) | Verdict::Orphaned(_));
    if audit.round == Round::Report || !is_wrong {
        return Ok(false);
    }
    if stream == Stream::Rejected {
        return rejection(audit, stored).await;
    }
    match verdict {
        Verdict::Differing(guess) => differing_result(audit, stream, stored, guess).await,
        _ => orphaned_result(audit, stream, stored).await,
    }
}

async fn differing_result(
    audit: &Audit<'_>,
    stream: Stream,
    stored: &Stored,
    guess: &Stored,
) -> Result<bool> {
    let Some(decision) = audit.decide(guess).await? else {
        return Ok(false);
    };
    // In these two cases, what is at fault may be a stream that has lost something.
    let answers_lost_guess = stored.time < guess.time;
    let has_lost_game = matches!(
        &decision,
        Decision::Reject(rejection) if rejection.code == RejectionCode::UnknownGame
    );
    if (answers_lost_guess || has_lost_game) && !is_junk(audit, stream, stored) {
        return Ok(false);
    }
    replace(audit, stream, stored, decision, Origin::of(guess)).await?;
    Ok(true)
}

/// Removes a result that answers no guess, if it is junk or the one that stands is on its subject.
async fn orphaned_result(audit: &Audit<'_>, stream: Stream, stored: &Stored) -> Result<bool> {
    // Of two real results, the one that was stored first stands.
    let rival = if audit.is_second(stream, stored).await? {
        audit.js.next(stream, &stored.subject, 0).await?
    } else if is_junk(audit, stream, stored) {
        audit.js.last(stream, &stored.subject).await?
    } else {
        None
    };
    let Some(rival) = rival else {
        return Ok(false);
    };
    if rival.sequence == stored.sequence {
        return lone_junk(audit, stream, stored).await;
    }
    if !matches!(verdict::judge(audit, stream, &rival).await?, Verdict::Sound) {
        return Ok(false);
    }
    audit.ask_for(Round::MendRejections);
    if remove::message(audit.js, stream, stored).await? {
        let detail = "a stray message beside the result has been removed";
        let sequence = rival.guess_sequence();
        audit.found(Kind::Repaired, &stored.subject, sequence, detail)?;
    }
    Ok(true)
}

/// Removes junk that is alone on its subject, once any guess with that id has had a round in which
/// to replace it.
async fn lone_junk(audit: &Audit<'_>, stream: Stream, stored: &Stored) -> Result<bool> {
    if audit.round < Round::MendRejections {
        audit.ask_for(Round::MendRejections);
        return Ok(false);
    }
    if remove::message(audit.js, stream, stored).await? {
        let detail = "a message that was no result has been removed";
        audit.found(Kind::Repaired, &stored.subject, None, detail)?;
    }
    // A guess with that id may have been passed while the junk was still there.
    audit.ask_for(Round::Report);
    Ok(true)
}

/// Replaces what is `stored` on the subject of a guess's `result`, if that is junk which names no
/// guess of this id. Returns whether it is gone.
pub async fn junk_in_the_way(
    audit: &Audit<'_>,
    stream: Stream,
    stored: &Stored,
    guess: &Stored,
    result: &Scored,
) -> Result<bool> {
    let is_archived = Address::from_number(stored.sequence).is_some();
    if audit.round == Round::Report || is_archived || !is_junk(audit, stream, stored) {
        return Ok(false);
    }
    let Verdict::Orphaned(_) = verdict::judge(audit, stream, stored).await? else {
        return Ok(false);
    };
    let origin = Origin::of(guess);
    if audit.scorer.has_conflict(result, origin).await? && !may_take_free_id(audit, stored).await? {
        audit.ask_for(Round::MendRejections);
        return Ok(false);
    }
    let Some(decision) = audit.decide(guess).await? else {
        return Ok(false);
    };
    replace(audit, stream, stored, decision, origin).await?;
    Ok(true)
}

/// Goes by the guess that the subject names, as the header may be what is wrong.
async fn rejection(audit: &Audit<'_>, stored: &Stored) -> Result<bool> {
    let Some(sequence) = sequence_in_subject(&stored.subject) else {
        return Ok(false);
    };
    let Some(guess) = audit.js.get(Stream::Guesses, sequence).await? else {
        return Ok(false);
    };
    let verdict = verdict::compare(audit, Stream::Rejected, stored, guess.clone()).await?;
    if !matches!(verdict, Verdict::Sound | Verdict::Differing(_)) {
        return Ok(false);
    }
    if audit.round < Round::MendRejections {
        audit.ask_for(Round::MendRejections);
        return Ok(false);
    }
    let Some(decision) = audit.decide(&guess).await? else {
        return Ok(false);
    };
    let origin = Origin::of(&guess);
    if !may_take_free_id(audit, stored).await?
        && would_take_free_id(audit, &decision, origin).await?
    {
        return Ok(false);
    }
    replace(audit, Stream::Rejected, stored, decision, origin).await?;
    Ok(true)
}

/// A rejection's subject ends in `<sequence>-<stamp>`.
fn sequence_in_subject(subject: &str) -> Option<u64> {
    let (_, copy) = subject.rsplit_once('.')?;
    let (sequence, _) = copy.split_once('-')?;
    sequence.parse().ok().filter(|&sequence| sequence > 0)
}

/// Whether a guess that was rejected may now have its id. The id's owner is the guess that was not
/// rejected, so every guess from before the `wrong` message must have had its turn.
async fn may_take_free_id(audit: &Audit<'_>, wrong: &Stored) -> Result<bool> {
    if audit.round != Round::MendRejections || audit.scope.since.is_some() {
        return Ok(false);
    }
    // A guess that waits for a worker gets no turn in a repair.
    let first_waiting = audit.before.consumer.done_through() + 1;
    if first_waiting > audit.before.stream(Stream::Guesses).state.last_seq {
        return Ok(true);
    }
    let waiting = checked_read::first_from(audit.js, Stream::Guesses, first_waiting).await?;
    Ok(waiting.is_none_or(|guess| stamp_of(&guess) > stamp_of(wrong) + CLOCK_SKEW))
}

async fn would_take_free_id(
    audit: &Audit<'_>,
    decision: &Decision,
    origin: Origin,
) -> Result<bool> {
    let Decision::Score(result, game) = decision else {
        return Ok(false);
    };
    let write = Write::result(audit.js.names(), result, game.as_deref());
    Ok(audit.scorer.find(&write, origin).await?.is_none())
}

/// Whether no worker can have stored this message as a result on its subject.
fn is_junk(audit: &Audit<'_>, stream: Stream, stored: &Stored) -> bool {
    let Ok(Scored { game, id, .. }) = stored.json() else {
        return true;
    };
    let own_subject = audit.js.names().outcome(stream, game.as_ref(), Some(&id));
    let names_a_guess = matches!(stored.guess_sequence(), Some(1..));
    own_subject != stored.subject || !names_a_guess
}

async fn replace(
    audit: &Audit<'_>,
    stream: Stream,
    wrong: &Stored,
    decision: Decision,
    origin: Origin,
) -> Result<()> {
    if stream != Stream::Rejected {
        // The other guesses with this id were judged against the wrong result.
        audit.ask_for(Round::MendRejections);
    }
    let is_removed_here = remove::message(audit.js, stream, wrong).await?;
    // If somebody else removed it, they may not have got any further.
    store(audit, decision, origin, &wrong.subject).await?;
    if !is_removed_here {
        return Ok(());
    }
    let detail = "the outcome was wrong, and the guess has the right one now";
    let sequence = Some(origin.sequence);
    audit.found(Kind::Repaired, &wrong.subject, sequence, detail)
}

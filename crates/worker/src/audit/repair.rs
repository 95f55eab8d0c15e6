//! Stores what is missing, removes what is wrong, and has the referee build bad books again.
//!
//! Every step is idempotent, so a repair may be interrupted, and two may run at once. A removal
//! cannot be undone, so a result stays if it may be the only trace of a real guess.

use std::time::Duration;

use anyhow::{Context, Result};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, RejectionCode, Stream};
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Command, Decision, Event, Input};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::origin::Origin;
use scoring_service::broker::{mark, remove};
use scoring_service::log;
use scoring_service::replica::Replica;
use scoring_service::telemetry::metrics::Handled;
use tokio::time::{Instant, sleep, timeout};

use super::context::{AuditContext, Round};
use super::findings::FindingKind;
use super::verdict::{self, ExpectedOutcome, OutcomeVerdict};

/// How long a repair waits for a write or a rebuild. A worker would retry for ever, but here an
/// operator is waiting.
pub const TIMEOUT: Duration = Duration::from_secs(15);

/// If nothing is decided for this long while a command waits, there is no referee.
const NO_REFEREE_AFTER: Duration = Duration::from_secs(5);

/// The most by which two servers' clocks are taken to differ.
pub const CLOCK_SKEW: time::Duration = time::Duration::seconds(2);

/// Asks the referee to replay some games. Waits until it has finished, or has stopped making
/// progress.
pub async fn rebuild(js: &JetStream, games: impl Iterator<Item = &GameId>) -> Result<()> {
    let mut last = 0;
    for game in games {
        last = log::append(js, &Input::Command(Command::Replay(game.clone()))).await?;
    }
    let replica = Replica::open(js).await?;
    let (mut progress, mut since) = (None, Instant::now());
    loop {
        replica.catch_up().await?;
        let state = replica.state().await?;
        let decided = state.head.log.sequence.min(last);
        let set_aside = state.games.roster().set_aside.len();
        drop(state);
        if progress.replace((decided, set_aside)) != Some((decided, set_aside)) {
            since = Instant::now();
        }
        let patience = if decided < last {
            NO_REFEREE_AFTER
        } else {
            TIMEOUT
        };
        if (decided, set_aside) == (last, 0) || since.elapsed() > patience {
            return Ok(());
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// Stores a guess's outcome as a worker would, and reports that under `subject`.
pub async fn store(
    audit: &AuditContext<'_>,
    guess: &Stored,
    deserved: &ExpectedOutcome,
    subject: &str,
) -> Result<()> {
    let event = match deserved {
        // A result in a game is stored in the same way.
        ExpectedOutcome::Result(result) => Event::SelfContained(result.clone()),
        ExpectedOutcome::Rejection(rejection) => Event::Rejected(rejection.clone()),
        _ => return Ok(()),
    };
    let entry = JournalEntry {
        decision: Decision {
            at: mark::position_of(guess),
            events: vec![event],
        },
        source: Some(log::source(guess)),
        settlements: Vec::new(),
    };
    let stored = timeout(TIMEOUT, audit.store.store_outputs(&entry)).await;
    let done = stored.with_context(|| format!("the broker does not take {subject}"))??;
    if done.is_none_or(|done| matches!(done.handled, Handled::Duplicate)) {
        return Ok(());
    }
    let detail = match audit.removed.borrow_mut().remove(subject) {
        Some(_) => "the outcome was wrong, and the guess has the right one now",
        None => "the guess had no outcome, and has one now",
    };
    audit.found(FindingKind::Repaired, subject, Some(guess.sequence), detail)
}

/// Removes or replaces a wrong outcome, if that is safe and belongs to the current round. Returns
/// whether the wrong outcome is gone.
pub async fn fix_wrong_outcome(
    audit: &AuditContext<'_>,
    stream: Stream,
    stored: &Stored,
    verdict: &OutcomeVerdict,
) -> Result<bool> {
    match (stream, audit.round) {
        (_, Round::Report) => Ok(false),
        (Stream::Rejected, _) => replace_rejection(audit, stored).await,
        (_, Round::RemoveWrongResults) if is_safe_to_remove(audit, stored, verdict) => {
            audit.request_round(Round::StoreMissing);
            remove(audit, stream, stored).await?;
            Ok(true)
        }
        _ => Ok(false),
    }
}

/// Only junk, or a result that contradicts its guess, may be removed. A well-formed result whose
/// guess or game cannot be found stays, as the fault may be that the log has lost them.
fn is_safe_to_remove(audit: &AuditContext<'_>, result: &Stored, verdict: &OutcomeVerdict) -> bool {
    let contradicts_its_guess = match verdict {
        OutcomeVerdict::Differing(ExpectedOutcome::Rejection(due)) => {
            due.code != RejectionCode::UnknownGame
        }
        verdict => matches!(verdict, OutcomeVerdict::Differing(_)),
    };
    contradicts_its_guess || verdict::is_junk(audit, Stream::Results, result)
}

async fn remove(audit: &AuditContext<'_>, stream: Stream, wrong: &Stored) -> Result<()> {
    if remove::message(audit.js, stream, wrong).await? {
        let mut removed = audit.removed.borrow_mut();
        removed.insert(wrong.subject.clone(), wrong.guess_sequence());
    }
    Ok(())
}

/// Finds the guess by the rejection's subject and not by its header, which may be what is wrong.
async fn replace_rejection(audit: &AuditContext<'_>, wrong: &Stored) -> Result<bool> {
    let token = wrong.subject.rsplit('.').next().unwrap_or_default();
    let sequence = token.split('-').next().and_then(|it| it.parse().ok());
    let Some(sequence @ 1..) = sequence else {
        return Ok(false);
    };
    let guess = audit.js.get(Stream::Guesses, sequence).await?;
    let Some(guess) = guess.filter(|guess| Origin::of(guess).token() == token) else {
        return Ok(false);
    };
    if audit.round < Round::ReplaceWrongRejections {
        audit.request_round(Round::ReplaceWrongRejections);
        return Ok(false);
    }
    let due = verdict::expectation(audit, &guess).await?;
    let may_replace = match &due.outcome {
        ExpectedOutcome::Result(result) => {
            verdict::stored_under_id_of(audit, result).await?.is_some()
                || may_give_id_away(audit, wrong).await?
        }
        ExpectedOutcome::Rejection(_) | ExpectedOutcome::Nothing => true,
        ExpectedOutcome::Forgotten | ExpectedOutcome::Unknown => false,
    };
    if !may_replace || !verdict::is_on_subject_of(audit, Stream::Rejected, wrong, &guess, &due) {
        return Ok(false);
    }
    remove(audit, Stream::Rejected, wrong).await?;
    store(audit, &guess, &due.outcome, &wrong.subject).await?;
    Ok(true)
}

/// Whether a wrongly rejected guess may store a result under its id, which is free. The id could
/// belong to another guess that was not rejected, so this repair must have covered every guess from
/// before the `wrong` rejection.
async fn may_give_id_away(audit: &AuditContext<'_>, wrong: &Stored) -> Result<bool> {
    if audit.request.scope.since.is_some() {
        return Ok(false);
    }
    // A repair does not cover the guesses that the workers have yet to store outcomes for.
    let done = audit.snapshot.stored_through;
    let waiting = audit.js.next(Stream::Guesses, ">", done).await?;
    Ok(waiting.is_none_or(|guess| guess.time > wrong.time + CLOCK_SKEW))
}

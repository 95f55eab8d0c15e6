//! The pass through the guesses and their outcomes.
//!
//! Nearly every guess comes out of the [`Join`] with exactly the outcome that it deserves, and is
//! done with. Anything else goes to [`guesses`] and [`outcomes`], which ask the broker. Only they
//! make findings.

use anyhow::Result;
use futures_util::{TryStreamExt, stream};
use scoring_client::jetstream::Stored;

use super::context::{AT_ONCE, Audit, Round};
use super::join::{Join, Outcome, Step};
use super::verdict::has_code;
use super::{guesses, outcomes};
use crate::model::outcome::{self, Decision, Origin, Repeat, Write};

pub async fn check(audit: &Audit<'_>) -> Result<()> {
    let at_once = match audit.round {
        // In the stream's order, so that an id which has become free goes to its earliest guess.
        Round::MendRejections => 1,
        Round::MendResults | Round::Report => AT_ONCE,
    };
    let join = Box::new(Join::start(audit).await?);
    let steps = stream::try_unfold(join, async |mut join| {
        let step = join.next().await?;
        Ok(step.map(|step| (step, join)))
    });
    // The rare paths are boxed, to keep the future of an ordinary step small.
    let check_step = async |step| {
        audit.despite_damage(match step {
            Step::Guess(guess, outcomes) => check_guess(audit, &guess, &outcomes).await,
            Step::Stray(outcome) => Box::pin(outcomes::check(audit, &outcome)).await,
        })
    };
    steps.try_for_each_concurrent(at_once, &check_step).await
}

async fn check_guess(audit: &Audit<'_>, guess: &Stored, outcomes: &[Outcome]) -> Result<()> {
    audit.summary.borrow_mut().guesses += 1;
    let origin = Origin::of(guess);
    if outcomes.is_empty() && origin.sequence > audit.before.consumer.delivered.stream_seq {
        // No worker had been given it. A backlog may be long, so the broker is not asked.
        audit.summary.borrow_mut().waiting += 1;
        return Ok(());
    }
    let Some(decision) = audit.decide(guess).await? else {
        audit.summary.borrow_mut().unverifiable += 1;
        return Ok(());
    };
    let has_its_own = matches!(outcomes, [only] if is_deserved(audit, only, &decision, origin));
    let is_done = match claim(audit, &decision, origin).await? {
        None => has_its_own,
        Some(is_archived) => is_archived && (has_its_own || outcomes.is_empty()),
    };
    if is_done {
        return Ok(());
    }
    if Box::pin(audit.is_forgotten(decision.game(), origin.sequence)).await? {
        audit.summary.borrow_mut().forgotten += 1;
        return Ok(());
    }
    Box::pin(guesses::check(audit, guess, decision)).await?;
    for outcome in outcomes {
        Box::pin(outcomes::check(audit, outcome)).await?;
    }
    Ok(())
}

/// Whether the result that a guess deserves is archived. `None` if there is no archive to look in.
async fn claim(audit: &Audit<'_>, decision: &Decision, origin: Origin) -> Result<Option<bool>> {
    let Decision::Score(result, Some(game)) = decision else {
        return Ok(None);
    };
    let Some(archive) = &game.archive else {
        return Ok(None);
    };
    let due = Write::result(audit.js.names(), result, Some(game));
    let claim = audit
        .claims
        .claim(audit.js, (&game.id, archive), &due, origin);
    Ok(Some(Box::pin(claim).await?))
}

fn is_deserved(audit: &Audit<'_>, outcome: &Outcome, decision: &Decision, origin: Origin) -> bool {
    let names = audit.js.names();
    let stored = &outcome.stored;
    let is_in_place = |due: &Write| {
        due.stream == outcome.stream
            && due.subject.as_str() == stored.subject
            && !outcome.may_be_second
    };
    match decision {
        Decision::Score(result, game) => {
            let due = Write::result(names, result, game.as_deref());
            is_in_place(&due)
                && outcome::compare(result, &due.body, &stored.payload) == Repeat::Duplicate
        }
        Decision::Reject(rejection) => {
            let due = Write::rejection(names, rejection.clone(), origin);
            is_in_place(&due) && has_code(stored, rejection.code)
        }
    }
}

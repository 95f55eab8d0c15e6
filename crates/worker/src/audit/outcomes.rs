//! Checks that each guess has its expected outcome, and that each outcome has its guess.
//!
//! Nearly every guess comes out of the [`Join`] with exactly that outcome, and needs no more work.
//! Anything else is looked up on the broker before it can become a finding.

use anyhow::Result;
use futures_util::{TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Reading, Stream};
use scoring_referee::id_conflict;
use scoring_service::broker::origin::Origin;
use scoring_service::broker::write_once::Write;
use scoring_service::broker::{mark, scan};

use super::context::{AuditContext, Round};
use super::findings::FindingKind;
use super::join::{Join, JoinItem, ReplayedGuess, StoredOutcome};
use super::verdict::{self, Expectation, ExpectedOutcome, OutcomeVerdict};
use super::{books, repair};

pub async fn check(audit: &AuditContext<'_>) -> Result<()> {
    let at_once = match audit.round {
        // In the log's order, so that an id which has become free goes to its earliest guess.
        Round::ReplaceWrongRejections => 1,
        _ => 2 * scan::IN_FLIGHT,
    };
    let mut books = books::BookCheck::start(audit).await?;
    let join = Box::new(Join::start(audit, &mut books).await?);
    let steps = stream::try_unfold(join, async |mut join| {
        let step = join.next().await?;
        Ok(step.map(|step| (step, join)))
    });
    // The rare paths are boxed, to keep the future of an ordinary step small.
    let check_step = async |step| match step {
        JoinItem::Guess(guess, outcomes) => check_guess(audit, guess, &outcomes).await,
        JoinItem::Stray(outcome) => Box::pin(check_outcome(audit, &outcome)).await,
    };
    let pass = steps.try_for_each_concurrent(at_once, &check_step);
    audit.in_bounded_memory(pass).await?;
    books.finish().await
}

async fn check_guess(
    audit: &AuditContext<'_>,
    taken: ReplayedGuess,
    outcomes: &[StoredOutcome],
) -> Result<()> {
    let guess = &taken.stored;
    audit.summary.borrow_mut().guesses += 1;
    if !audit.snapshot.has_decided(mark::position_of(guess)) {
        audit.summary.borrow_mut().waiting += u64::from(outcomes.is_empty());
        return Ok(());
    }
    let due = match taken.replayed.and_then(Expectation::from_replay) {
        Some(due) => due,
        None => Box::pin(verdict::expectation(audit, guess)).await?,
    };
    let is_deserved = |outcome: &StoredOutcome| {
        let StoredOutcome { stream, stored, .. } = outcome;
        let is_right = verdict::is_on_subject_of(audit, *stream, stored, guess, &due)
            && verdict::has_body(*stream, stored, &due.outcome);
        !outcome.may_repeat_subject
            && (is_right || verdict::is_taken_on_trust(audit, *stream, stored, guess))
    };
    if matches!(outcomes, [only] if is_deserved(only)) {
        return Ok(());
    }
    let is_result = matches!(due.outcome, ExpectedOutcome::Result(_));
    let may_lack_it = |game: &GameId| audit.snapshot.may_lack_outcome(game, guess, is_result);
    match due.outcome {
        ExpectedOutcome::Forgotten => audit.summary.borrow_mut().forgotten += 1,
        _ if due.game.as_ref().is_some_and(may_lack_it) => {}
        ExpectedOutcome::Unknown => audit.summary.borrow_mut().unverifiable += 1,
        _ => Box::pin(check_not_missing(audit, guess, &due)).await?,
    }
    for outcome in outcomes {
        Box::pin(check_outcome(audit, outcome)).await?;
    }
    Ok(())
}

async fn check_not_missing(
    audit: &AuditContext<'_>,
    guess: &Stored,
    due: &Expectation,
) -> Result<()> {
    let Some(lacking) = lacking(audit, guess, &due.outcome).await? else {
        return Ok(());
    };
    let snapshot = &audit.snapshot;
    let may_read_otherwise =
        guess.sequence <= snapshot.imported_through || verdict::is_too_large(guess);
    if may_read_otherwise && has_other_outcome(audit, guess).await? {
        return Ok(());
    }
    if guess.sequence > snapshot.stored_through {
        audit.summary.borrow_mut().waiting += 1;
        return Ok(());
    }
    let found = |kind, detail| audit.found(kind, &lacking.subject, Some(guess.sequence), detail);
    if lacking.stream == Stream::Results && audit.have_results_begun_to_expire().await? {
        let detail = "no result is kept; if the guess is a late copy, it had one";
        return found(FindingKind::Unverifiable, detail);
    }
    // The guess may have expired since the snapshot, or its game's outcomes may have been removed.
    if audit
        .js
        .get(Stream::Guesses, guess.sequence)
        .await?
        .is_none()
    {
        return Ok(());
    }
    if let Some(game) = &due.game
        && audit.may_be_removed_now(game).await?
    {
        return Ok(());
    }
    match audit.round {
        Round::Report => found(
            FindingKind::Missing,
            "the workers are done with the guess, and it has no outcome",
        ),
        Round::RemoveWrongResults => {
            audit.request_round(Round::StoreMissing);
            Ok(())
        }
        _ => repair::store(audit, guess, &due.outcome, &lacking.subject).await,
    }
}

/// The write that is missing for a guess, if any. A stored outcome that is wrong is left to
/// [`check_outcome`].
async fn lacking(
    audit: &AuditContext<'_>,
    guess: &Stored,
    deserved: &ExpectedOutcome,
) -> Result<Option<Write>> {
    let names = audit.js.names();
    let unless_stored = async |rejection| {
        let write = Write::rejection(names, rejection, Origin::of(guess));
        let stored = audit.js.last(Stream::Rejected, &write.subject).await?;
        Ok(stored.is_none().then_some(write))
    };
    let result = match deserved {
        ExpectedOutcome::Result(result) => result,
        ExpectedOutcome::Rejection(rejection) => return unless_stored(rejection.clone()).await,
        _ => return Ok(None),
    };
    let conflict = id_conflict(&result.id).of(result.game.as_ref(), Some(&result.id));
    let Some(rival) = verdict::stored_under_id_of(audit, result).await? else {
        // The result is not missing if the guess has an `id_conflict` rejection.
        let has_none: Result<_> = unless_stored(conflict).await;
        return Ok(has_none?.map(|_| Write::result(names, result)));
    };
    if verdict::is_result(&rival, result) {
        return Ok(None);
    }
    // Only a sound result under the same id calls for a conflict. If that result is corrupt, the id
    // may belong to this guess.
    match verdict::judge(audit, Stream::Results, &rival).await? {
        OutcomeVerdict::Sound | OutcomeVerdict::Expired => unless_stored(conflict).await,
        OutcomeVerdict::Orphaned(_) | OutcomeVerdict::Differing(_) => Ok(None),
    }
}

/// Whether the guess has an outcome from a worker that parsed it differently: any rejection, or the
/// result of a verbatim reading.
async fn has_other_outcome(audit: &AuditContext<'_>, guess: &Stored) -> Result<bool> {
    let (js, token) = (audit.js, Origin::of(guess).token());
    let any_rejection = format!("{}.*.*.{token}", js.names().root(Stream::Rejected));
    if js.last(Stream::Rejected, &any_rejection).await?.is_some() {
        return Ok(true);
    }
    let parsed = Guess::parse_as(&guess.payload, Reading::Verbatim);
    let Ok(result) = parsed.and_then(|guess| guess.score(None)) else {
        return Ok(false);
    };
    let stored = verdict::stored_under_id_of(audit, &result).await?;
    Ok(stored.is_some_and(|stored| verdict::is_result(&stored, &result)))
}

async fn check_outcome(audit: &AuditContext<'_>, outcome: &StoredOutcome) -> Result<()> {
    let StoredOutcome { stream, stored, .. } = outcome;
    let found = |kind, detail| audit.found(kind, &stored.subject, stored.guess_sequence(), detail);
    let game = verdict::game_in_subject(stored);
    if game
        .as_ref()
        .is_some_and(|it| audit.snapshot.is_forgotten(it))
    {
        return Ok(());
    }
    let verdict = verdict::judge(audit, *stream, stored).await?;
    if matches!(
        verdict,
        OutcomeVerdict::Differing(_) | OutcomeVerdict::Orphaned(_)
    ) {
        if let Some(game) = &game
            && audit.is_forgotten_now(game).await?
        {
            return Ok(());
        }
        if repair::fix_wrong_outcome(audit, *stream, stored, &verdict).await? {
            return Ok(());
        }
    }
    if outcome.may_repeat_subject && audit.repeats_subject(*stream, stored).await? {
        return found(
            FindingKind::Orphaned,
            "it is a second outcome on its subject",
        );
    }
    match verdict {
        OutcomeVerdict::Sound => {}
        OutcomeVerdict::Expired => audit.summary.borrow_mut().expired += 1,
        OutcomeVerdict::Orphaned(reason) => found(FindingKind::Orphaned, reason)?,
        OutcomeVerdict::Differing(_) => {
            found(FindingKind::Differing, "its guess deserves another outcome")?
        }
    }
    Ok(())
}

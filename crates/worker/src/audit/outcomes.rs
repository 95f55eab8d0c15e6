//! Does each guess have the outcome that it deserves, and each outcome its guess?
//!
//! Nearly every guess comes out of the [`Join`] with just that outcome, and is done with. For
//! anything else the broker is asked, and only its answers make findings.

use anyhow::Result;
use futures_util::{TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Reading, Stream};
use scoring_referee::id_conflict;
use scoring_service::broker::origin::Origin;
use scoring_service::broker::write_once::Write;
use scoring_service::broker::{mark, scan};

use super::context::{Audit, Round};
use super::findings::Kind;
use super::join::{Join, Outcome, Step, Taken};
use super::verdict::{self, Deserved, Due, Verdict};
use super::{books, repair};

pub async fn check(audit: &Audit<'_>) -> Result<()> {
    let at_once = match audit.round {
        // In the log's order, so that an id which has become free goes to its earliest guess.
        Round::ReplaceWrongRejections => 1,
        _ => 2 * scan::IN_FLIGHT,
    };
    let mut books = books::Pass::start(audit).await?;
    let join = Box::new(Join::start(audit, &mut books).await?);
    let steps = stream::try_unfold(join, async |mut join| {
        let step = join.next().await?;
        Ok(step.map(|step| (step, join)))
    });
    // The rare paths are boxed, to keep the future of an ordinary step small.
    let check_step = async |step| match step {
        Step::Guess(guess, outcomes) => check_guess(audit, guess, &outcomes).await,
        Step::Stray(outcome) => Box::pin(check_outcome(audit, &outcome)).await,
    };
    let pass = steps.try_for_each_concurrent(at_once, &check_step);
    audit.in_bounded_memory(pass).await?;
    books.finish().await
}

async fn check_guess(audit: &Audit<'_>, taken: Taken, outcomes: &[Outcome]) -> Result<()> {
    let guess = &taken.stored;
    audit.summary.borrow_mut().guesses += 1;
    if !audit.snapshot.has_decided(mark::position_of(guess)) {
        audit.summary.borrow_mut().waiting += u64::from(outcomes.is_empty());
        return Ok(());
    }
    let due = match taken.replayed.and_then(Due::from_replay) {
        Some(due) => due,
        None => Box::pin(verdict::due(audit, guess)).await?,
    };
    let is_deserved = |outcome: &Outcome| {
        let Outcome { stream, stored, .. } = outcome;
        let is_right = verdict::is_on_subject_of(audit, *stream, stored, guess, &due)
            && verdict::has_body(*stream, stored, &due.outcome);
        !outcome.may_be_second
            && (is_right || verdict::is_taken_on_trust(audit, *stream, stored, guess))
    };
    if matches!(outcomes, [only] if is_deserved(only)) {
        return Ok(());
    }
    let is_result = matches!(due.outcome, Deserved::Result(_));
    let may_lack_it = |game: &GameId| audit.snapshot.may_lack_outcome(game, guess, is_result);
    match due.outcome {
        Deserved::Forgotten => audit.summary.borrow_mut().forgotten += 1,
        _ if due.game.as_ref().is_some_and(may_lack_it) => {}
        Deserved::Unknown => audit.summary.borrow_mut().unverifiable += 1,
        _ => Box::pin(check_not_missing(audit, guess, &due)).await?,
    }
    for outcome in outcomes {
        Box::pin(check_outcome(audit, outcome)).await?;
    }
    Ok(())
}

async fn check_not_missing(audit: &Audit<'_>, guess: &Stored, due: &Due) -> Result<()> {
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
        return found(Kind::Unverifiable, detail);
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
            Kind::Missing,
            "the workers are done with the guess, and it has no outcome",
        ),
        Round::RemoveWrongResults => {
            audit.ask_for(Round::StoreMissing);
            Ok(())
        }
        _ => repair::store(audit, guess, &due.outcome, &lacking.subject).await,
    }
}

/// What should be stored for a guess, and is not. What is stored and wrong has a turn of its own.
async fn lacking(audit: &Audit<'_>, guess: &Stored, deserved: &Deserved) -> Result<Option<Write>> {
    let names = audit.js.names();
    let unless_stored = async |rejection| {
        let write = Write::rejection(names, rejection, Origin::of(guess));
        let stored = audit.js.last(Stream::Rejected, &write.subject).await?;
        Ok(stored.is_none().then_some(write))
    };
    let result = match deserved {
        Deserved::Result(result) => result,
        Deserved::Rejection(rejection) => return unless_stored(rejection.clone()).await,
        _ => return Ok(None),
    };
    let conflict = id_conflict(&result.id).of(result.game.as_ref(), Some(&result.id));
    let Some(rival) = verdict::under_id_of(audit, result).await? else {
        // A conflict is an outcome too.
        let has_none: Result<_> = unless_stored(conflict).await;
        return Ok(has_none?.map(|_| Write::result(names, result)));
    };
    if verdict::is_result(&rival, result) {
        return Ok(None);
    }
    // Only a sound result makes a conflict. Against a corrupt one, this guess may be in the right.
    match verdict::judge(audit, Stream::Results, &rival).await? {
        Verdict::Sound | Verdict::Expired => unless_stored(conflict).await,
        Verdict::Orphaned(_) | Verdict::Differing(_) => Ok(None),
    }
}

/// Whether a worker that read the guess otherwise has rejected it, or given it a result.
async fn has_other_outcome(audit: &Audit<'_>, guess: &Stored) -> Result<bool> {
    let (js, token) = (audit.js, Origin::of(guess).token());
    let any_rejection = format!("{}.*.*.{token}", js.names().root(Stream::Rejected));
    if js.last(Stream::Rejected, &any_rejection).await?.is_some() {
        return Ok(true);
    }
    let parsed = Guess::parse_as(&guess.payload, Reading::Verbatim);
    let Ok(result) = parsed.and_then(|guess| guess.score(None)) else {
        return Ok(false);
    };
    let stored = verdict::under_id_of(audit, &result).await?;
    Ok(stored.is_some_and(|stored| verdict::is_result(&stored, &result)))
}

async fn check_outcome(audit: &Audit<'_>, outcome: &Outcome) -> Result<()> {
    let Outcome { stream, stored, .. } = outcome;
    let found = |kind, detail| audit.found(kind, &stored.subject, stored.guess_sequence(), detail);
    let game = stored.subject.split('.').nth(2);
    let game = game.and_then(|token| token.parse::<GameId>().ok());
    if game
        .as_ref()
        .is_some_and(|it| audit.snapshot.is_forgotten(it))
    {
        return Ok(());
    }
    let verdict = verdict::judge(audit, *stream, stored).await?;
    if matches!(verdict, Verdict::Differing(_) | Verdict::Orphaned(_)) {
        if let Some(game) = &game
            && audit.is_forgotten_now(game).await?
        {
            return Ok(());
        }
        if repair::wrong_outcome(audit, *stream, stored, &verdict).await? {
            return Ok(());
        }
    }
    if outcome.may_be_second && audit.is_second(*stream, stored).await? {
        return found(Kind::Orphaned, "it is a second outcome on its subject");
    }
    match verdict {
        Verdict::Sound => {}
        Verdict::Expired => audit.summary.borrow_mut().expired += 1,
        Verdict::Orphaned(reason) => found(Kind::Orphaned, reason)?,
        Verdict::Differing(_) => found(Kind::Differing, "its guess deserves another outcome")?,
    }
    Ok(())
}

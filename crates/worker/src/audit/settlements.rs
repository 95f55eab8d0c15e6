//! The last pass: does each settled game have the settlement in its book, and no other?

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Settlement, Stream};
use scoring_referee::{Game, Position, settlements};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::{checked_read, host};
use tokio::time::timeout;

use super::context::Audit;
use super::findings::Kind;
use super::reading::Reading;
use super::repair::TIMEOUT;

/// Each takes its whole game in memory.
const GAMES_AT_ONCE: usize = 8;

pub async fn check(audit: &Audit<'_>) -> Result<()> {
    let settled = audit.request.scope.settled_games(&audit.snapshot);
    let checks = stream::iter(settled).map(|(id, game)| check_game(audit, id, game.settled));
    let pass = checks.buffered(GAMES_AT_ONCE).try_collect();
    audit.in_bounded_memory(pass).await?;

    let mut reading = Reading::start(audit, Stream::Settlements).await?;
    while let Some(stored) = reading.next().await? {
        check_not_orphaned(audit, &stored).await?;
    }
    Ok(())
}

/// A game that has been brought into line with its stored settlement may no longer know all whom that
/// owes. So the count is of the transfers that it gives.
pub fn due_from(game: &Game) -> Option<Settlement> {
    let mut settlement = game.settlement()?;
    settlement.transfer_count = game.transfer_count();
    Some(settlement)
}

async fn check_game(audit: &Audit<'_>, id: &GameId, settled: Position) -> Result<()> {
    let js = audit.js;
    audit.summary.borrow_mut().settlements += 1;
    let settlement_of = |game: Option<&Game>| due_from(game?);
    let replayed = audit.replayed_settlements.borrow_mut().remove(id);
    let due = match replayed {
        Some(replayed) => Ok(Some(replayed)),
        None => audit.snapshot.replica.with_game(id, settlement_of).await,
    };
    let due = match due {
        // The book has been reported.
        Err(Fault::BadBook(_)) => None,
        due => due?.filter(|_| !audit.has_bad_book(id)),
    };
    let Some(due) = due else {
        return Ok(());
    };
    let subject = js.names().settled(id);
    let found = |kind, detail| audit.found(kind, &subject, None, detail);
    let is_due = |stored: Settlement| settlements::is_same(&stored, &due);
    let differs_only_in_transfers = |mut stored: Settlement| {
        stored.transfer_count = None;
        is_due(stored)
    };
    match checked_read::last(js, Stream::Settlements, &subject).await {
        Ok(Some(stored)) if stored.json().is_ok_and(is_due) => Ok(()),
        Ok(Some(stored)) if stored.json().is_ok_and(differs_only_in_transfers) => found(
            Kind::Differing,
            "the game does not have as many transfers as its settlement says",
        ),
        Ok(Some(_)) => found(
            Kind::Differing,
            "the game calls for another settlement, which is never sent",
        ),
        Ok(None) if settled.sequence > audit.snapshot.stored_through => Ok(()),
        Ok(None) if !audit.request.repair => {
            found(Kind::Missing, "the game is settled, and has no settlement")
        }
        Ok(None) => {
            let fitting = settlements::cut_to_fit(due.clone(), host::largest_readable(js));
            let stored = timeout(TIMEOUT, audit.store.settle(&fitting, settled)).await;
            stored.with_context(|| format!("the broker does not take {subject}"))??;
            found(Kind::Repaired, "the game has its settlement again")
        }
        Err(Fault::Unreadable { .. }) => found(Kind::Differing, "the settlement cannot be read"),
        Err(fault) => Err(fault.into()),
    }
}

async fn check_not_orphaned(audit: &Audit<'_>, stored: &Stored) -> Result<()> {
    let orphaned = |detail| audit.found(Kind::Orphaned, &stored.subject, None, detail);
    let snapshot = &audit.snapshot;
    let last_token = stored.subject.rsplit('.').next().unwrap_or_default();
    let is_known = |id: GameId| snapshot.settled.contains_key(&id) || audit.has_bad_book(&id);
    // What the journal has lost is about to be decided again.
    let is_undecided = stored.guess_sequence() > Some(snapshot.decided.sequence);
    if !last_token.parse().is_ok_and(is_known) && !is_undecided {
        return orphaned("it settles no game that has ended");
    }
    if audit.is_second(Stream::Settlements, stored).await? {
        return orphaned("it is a second settlement");
    }
    Ok(())
}

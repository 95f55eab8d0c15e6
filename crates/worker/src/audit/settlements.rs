//! The last pass: checks that each settled game has the settlement that its book gives, and that
//! the stream has no others.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Settlement, Stream};
use scoring_referee::{Game, StreamPosition, settlements};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::{checked_read, host};
use tokio::time::timeout;

use super::context::AuditContext;
use super::findings::FindingKind;
use super::repair::TIMEOUT;
use super::scoped_reader::ScopedReader;

/// Each check holds a whole game in memory.
const GAMES_AT_ONCE: usize = 8;

pub async fn check(audit: &AuditContext<'_>) -> Result<()> {
    let settled = audit.request.scope.settled_games(&audit.snapshot);
    let checks = stream::iter(settled).map(|(id, game)| check_game(audit, id, game.settled));
    let pass = checks.buffered(GAMES_AT_ONCE).try_collect();
    audit.in_bounded_memory(pass).await?;

    let mut reading = ScopedReader::start(audit, Stream::Settlements).await?;
    while let Some(stored) = reading.next().await? {
        check_not_orphaned(audit, &stored).await?;
    }
    Ok(())
}

/// The settlement that should be stored for a game. A game that was recalled from its stored
/// settlement may no longer know every player who is owed money, so `transfer_count` is set to the
/// number of transfers that the game can still list.
pub fn expected_settlement(game: &Game) -> Option<Settlement> {
    let mut settlement = game.settlement()?;
    settlement.transfer_count = game.transfer_count();
    Some(settlement)
}

async fn check_game(audit: &AuditContext<'_>, id: &GameId, settled: StreamPosition) -> Result<()> {
    let js = audit.js;
    audit.summary.borrow_mut().settlements += 1;
    let settlement_of = |game: Option<&Game>| expected_settlement(game?);
    let replayed = audit.replayed_settlements.borrow_mut().remove(id);
    let due = match replayed {
        Some(replayed) => Ok(Some(replayed)),
        None => audit.snapshot.replica.with_game(id, settlement_of).await,
    };
    let due = match due {
        // The bad book has been reported already.
        Err(BrokerFault::BadBook(_)) => None,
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
            FindingKind::Differing,
            "the game does not have as many transfers as its settlement says",
        ),
        Ok(Some(_)) => found(
            FindingKind::Differing,
            "the game calls for another settlement, which is never sent",
        ),
        Ok(None) if settled.sequence > audit.snapshot.stored_through => Ok(()),
        Ok(None) if !audit.request.repair => found(
            FindingKind::Missing,
            "the game is settled, and has no settlement",
        ),
        Ok(None) => {
            let fitting = settlements::cut_to_fit(due.clone(), host::largest_readable(js));
            let stored = timeout(TIMEOUT, audit.store.settle(&fitting, settled)).await;
            stored.with_context(|| format!("the broker does not take {subject}"))??;
            found(FindingKind::Repaired, "the game has its settlement again")
        }
        Err(BrokerFault::Unreadable { .. }) => {
            found(FindingKind::Differing, "the settlement cannot be read")
        }
        Err(fault) => Err(fault.into()),
    }
}

async fn check_not_orphaned(audit: &AuditContext<'_>, stored: &Stored) -> Result<()> {
    let orphaned = |detail| audit.found(FindingKind::Orphaned, &stored.subject, None, detail);
    let snapshot = &audit.snapshot;
    let last_token = stored.subject.rsplit('.').next().unwrap_or_default();
    let is_known = |id: GameId| snapshot.settled.contains_key(&id) || audit.has_bad_book(&id);
    // If the journal has lost the decision to settle, the referee is about to make it again.
    let is_undecided = stored.guess_sequence() > Some(snapshot.decided.sequence);
    if !last_token.parse().is_ok_and(is_known) && !is_undecided {
        return orphaned("it settles no game that has ended");
    }
    if audit.repeats_subject(Stream::Settlements, stored).await? {
        return orphaned("it is a second settlement");
    }
    Ok(())
}

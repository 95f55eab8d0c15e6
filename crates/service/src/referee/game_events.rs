//! Stores a settlement as soon as it is decided, and tells listeners of each step in a game's life.
//!
//! The outbox stores settlements too, but it may be behind with other games' results.

use std::convert::Infallible;

use futures_util::StreamExt;
use scoring_client::{Game as View, GameId, State, to_json};
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Change, Event, Games};
use tokio::sync::mpsc;
use tracing::warn;

use super::Term;
use crate::broker::fault::BrokerFault;

/// How many settlements are stored at once. The events still go out in order.
const AT_ONCE: usize = 64;

/// A game's view, just after it was created, held, ended or settled. This is what listeners get,
/// and not the [`Event`] that the journal has.
pub struct GameEvent(View);

/// The steps that games took in a batch which has just been applied to `games`.
pub fn of(games: &Games, entries: &[JournalEntry]) -> Vec<GameEvent> {
    let acted_on = entries.iter().filter(|entry| entry.source.is_some());
    let events = acted_on.flat_map(|entry| &entry.decision.events);
    let view_after = |event: &Event| {
        let state = match event {
            Event::Created(_) => Some(State::Open),
            Event::Changed(_, Change::Ended(_)) => Some(State::Closing),
            Event::Changed(_, Change::Settled(_) | Change::Recalled(_) | Change::Held(_)) => None,
            _ => return None,
        };
        let game = games.get(event.book()?)?;
        Some(GameEvent(game.view_when(state.unwrap_or(game.state()))))
    };
    events.filter_map(view_after).collect()
}

/// Publishes what [`Term::commit`] has queued. Before it shows a game as settled, it stores the
/// settlement.
pub async fn announce(
    term: &Term,
    mut queued: mpsc::UnboundedReceiver<GameEvent>,
) -> Result<Infallible, BrokerFault> {
    let js = &term.replica.js;
    let is_stored = async |id: &GameId| {
        let stored = term
            .outbox
            .store()
            .ensure_settlement(&term.replica, id)
            .await;
        stored.unwrap_or_else(|fault| {
            warn!("cannot store the settlement of {id}: {fault}");
            false
        })
    };
    let once_stored = async |GameEvent(view)| {
        let may_announce = view.state != State::Settled || is_stored(&view.settings.id).await;
        may_announce.then_some(view)
    };
    let queued = futures_util::stream::poll_fn(|context| queued.poll_recv(context));
    let mut views = std::pin::pin!(queued.map(once_stored).buffered(AT_ONCE));
    while let Some(view) = views.next().await {
        let Some(view) = view else { continue };
        let subject = js.names().events(Some(&view.settings.id));
        if let Err(fault) = js
            .nats()
            .publish(subject.into(), None, to_json(&view))
            .await
        {
            warn!("no event was sent for game {}: {fault}", view.settings.id);
        }
    }
    Err(BrokerFault::Deposed)
}

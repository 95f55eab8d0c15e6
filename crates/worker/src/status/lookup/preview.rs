//! What a game would owe after a ruling, for whoever is about to confirm that.

use anyhow::Result;
use scoring_client::{GameId, Player, State, Transfer};
use scoring_referee::{Game, Proposal};
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::money::Sums;

const SHOWN_TRANSFERS: usize = 20;

#[derive(Deserialize)]
pub struct PreviewQuery {
    game: GameId,
    /// Whom to disqualify first.
    player: Option<Player>,
    #[serde(default)]
    cancel: bool,
}

#[derive(Serialize)]
pub struct PreviewResponse {
    totals: Sums,
    transfers: Vec<Transfer>,
}

/// `None` for a blind game that is still open, as not even a key that may rule can see its ranks. A
/// cancellation still gets its totals.
pub async fn show(context: &Context, query: PreviewQuery) -> Result<Option<PreviewResponse>> {
    let proposal = match &query.player {
        _ if query.cancel => Proposal::Cancel,
        Some(player) => Proposal::Disqualify(player),
        None => Proposal::Settle,
    };
    let read = |game: &Game| {
        let is_secret = game.is_sealed() && game.state() == State::Open;
        if is_secret && !query.cancel {
            return None;
        }
        // Refunds are listed by rank, so listing them would reveal the sealed board.
        let shown = if is_secret { 0 } else { SHOWN_TRANSFERS };
        let (totals, transfers) = game.transfers_if(proposal, shown);
        let totals = Sums::of(&[totals]);
        Some(PreviewResponse { totals, transfers })
    };
    context.game(&query.game, read).await
}

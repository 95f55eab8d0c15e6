//! What a game would owe after a ruling, for whoever is about to confirm that.

use anyhow::Result;
use scoring_client::{GameId, Player, State, Transfer};
use scoring_referee::{Game, Proposal};
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::money::Sums;

const SHOWN_TRANSFERS: usize = 20;

#[derive(Deserialize)]
pub struct Question {
    game: GameId,
    /// Whom to disqualify first.
    player: Option<Player>,
    #[serde(default)]
    cancel: bool,
}

#[derive(Serialize)]
pub struct Answer {
    totals: Sums,
    transfers: Vec<Transfer>,
}

/// `None` for a blind game that is still open, whose ranks not even a ruler may learn.
pub async fn show(context: &Context, question: Question) -> Result<Option<Answer>> {
    let proposal = match &question.player {
        _ if question.cancel => Proposal::Cancel,
        Some(player) => Proposal::Disqualify(player),
        None => Proposal::Settle,
    };
    let read = |game: &Game| {
        let is_secret = game.is_sealed() && game.state() == State::Open;
        if is_secret && !question.cancel {
            return None;
        }
        // Refunds are in the order of rank too.
        let shown = if is_secret { 0 } else { SHOWN_TRANSFERS };
        let (totals, transfers) = game.transfers_if(proposal, shown);
        let totals = Sums::of(&[totals]);
        Some(Answer { totals, transfers })
    };
    context.game(&question.game, read).await
}

//! One game: its settings, a page of its board, and what it pays.

use anyhow::Result;
use scoring_client::{Board, GameId, Page};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::payment::Payment;
use super::shown::GameDetails;
use crate::status::would_pay::WouldPay;

const ROWS: u64 = 50;

#[derive(Deserialize)]
pub struct GameQuery {
    game: GameId,
    offset: Option<u64>,
}

#[derive(Serialize)]
pub struct GameResponse {
    game: GameDetails,
    board: Board,
    payment: Option<Payment>,
    /// For a held game, unless it is blind.
    would_pay: Option<WouldPay>,
}

pub async fn show(context: &Context, query: GameQuery) -> Result<GameResponse> {
    let page = Page {
        limit: Some(ROWS),
        offset: query.offset,
    };
    let read = |game: &Game| {
        let can_tell = game.held().is_some() && !game.is_sealed();
        GameResponse {
            game: GameDetails::of(game),
            board: game.board_page(None, page, None),
            payment: None,
            would_pay: can_tell.then(|| WouldPay::of(game)),
        }
    };
    let mut response = context.game(&query.game, read).await?;
    response.payment = Payment::of(&context.js, &query.game).await?;
    Ok(response)
}

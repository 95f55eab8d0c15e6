//! One game: its settings, a page of its board, and what it pays.

use anyhow::Result;
use scoring_client::{Board, GameId, Page};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::payment::Payment;
use super::shown::Details;
use crate::status::would_pay::WouldPay;

const ROWS: u64 = 50;

#[derive(Deserialize)]
pub struct Question {
    game: GameId,
    offset: Option<u64>,
}

#[derive(Serialize)]
pub struct Answer {
    game: Details,
    board: Board,
    payment: Option<Payment>,
    /// For a held game, unless it is blind.
    would_pay: Option<WouldPay>,
}

pub async fn show(context: &Context, question: Question) -> Result<Answer> {
    let page = Page {
        limit: Some(ROWS),
        offset: question.offset,
    };
    let read = |game: &Game| {
        let can_tell = game.held().is_some() && !game.is_sealed();
        Answer {
            game: Details::of(game),
            board: game.board_page(None, page, None),
            payment: None,
            would_pay: can_tell.then(|| WouldPay::of(game)),
        }
    };
    let mut answer = context.game(&question.game, read).await?;
    answer.payment = Payment::of(&context.js, &question.game).await?;
    Ok(answer)
}

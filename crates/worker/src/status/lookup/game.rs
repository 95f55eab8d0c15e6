//! One game: its settings, a page of its board, and what it pays.

use anyhow::Result;
use scoring_client::{Board, GameId, Page};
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
    board: Option<Board>,
    /// Why there is no board. The rest is worth seeing all the more.
    board_problem: Option<String>,
    payment: Option<Payment>,
    /// For a held game, unless it is blind.
    would_pay: Option<WouldPay>,
}

pub async fn show(context: &Context, question: Question) -> Result<Answer> {
    let record = context.game(&question.game).await?;
    let page = Page {
        limit: Some(ROWS),
        offset: question.offset,
    };
    let board = context.api.board(record.id(), page).await;
    // A game that was decided before its hold pays that, whatever its board says now.
    let awaits_ruling = record.held().is_some() && !record.is_decided();
    let would_pay = if awaits_ruling && !record.is_sealed() && board.is_ok() {
        Some(WouldPay::from_api(&context.api, &record.view()).await?)
    } else {
        None
    };
    Ok(Answer {
        game: Details::of(&record),
        board_problem: board.as_ref().err().map(ToString::to_string),
        board: board.ok(),
        payment: Payment::of(&context.js, record.id()).await?,
        would_pay,
    })
}

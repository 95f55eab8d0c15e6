//! One player in one game: their rank, what they are paid, and a page of their guesses.

use anyhow::Result;
use scoring_client::{GameId, HistoryOrder, Page, Player, Row};
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::payment::Payment;
use super::shown::{Details, Entry};
use crate::model::record::Record;

/// So many entries fit in a reply, however long the game's codes are.
pub const GUESSES: u64 = 50;

#[derive(Deserialize)]
pub struct Question {
    game: GameId,
    player: Player,
    offset: Option<u64>,
}

#[derive(Serialize)]
pub struct Answer {
    game: Details,
    payment: Option<Payment>,
    #[serde(flatten)]
    play: Play,
}

/// How a player has done in a game.
#[derive(Serialize)]
pub struct Play {
    player: Player,
    /// None if they are not on the board, or if that is sealed.
    row: Option<Row>,
    /// Newest first, as those are the ones that come too late or over a limit.
    guesses: Vec<Entry>,
    total: u64,
}

pub async fn show(context: &Context, question: Question) -> Result<Answer> {
    let record = context.game(&question.game).await?;
    let page = Page {
        limit: Some(GUESSES),
        offset: question.offset,
    };
    Ok(Answer {
        game: Details::of(&record),
        play: Play::of(context, &record, question.player, page).await?,
        payment: Payment::of(&context.js, record.id()).await?,
    })
}

impl Play {
    pub async fn of(
        context: &Context,
        record: &Record,
        player: Player,
        page: Page,
    ) -> Result<Self> {
        let (api, game) = (&context.api, record.id());
        let history = api
            .history_in_order(game, &player, HistoryOrder::Newest, page)
            .await?;
        let board = api.board_around(game, &player, 1).await?;
        let attempts = history.guesses.into_iter();
        Ok(Self {
            row: board.rows.into_iter().find(|row| row.player == player),
            guesses: attempts.map(|it| Entry::of(record, it)).collect(),
            total: history.total,
            player,
        })
    }
}

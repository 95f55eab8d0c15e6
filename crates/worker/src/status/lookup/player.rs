//! One player in one game: their rank, what they are paid, and a page of their guesses.

use anyhow::Result;
use scoring_client::{GameId, Page, Player, Row};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::payment::Payment;
use super::shown::{Details, Entry};

const GUESSES: usize = 50;

#[derive(Deserialize)]
pub struct Question {
    game: GameId,
    player: Player,
    #[serde(default)]
    offset: usize,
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
    /// Newest first, as those are the ones that come too late.
    guesses: Vec<Entry>,
    total: usize,
}

pub async fn show(context: &Context, question: Question) -> Result<Answer> {
    let read = |game: &Game| Answer {
        game: Details::of(game),
        play: Play::of(game, &question.player, question.offset, GUESSES),
        payment: None,
    };
    let mut answer = context.game(&question.game, read).await?;
    answer.payment = Payment::of(&context.js, &question.game).await?;
    Ok(answer)
}

impl Play {
    pub fn of(game: &Game, player: &Player, offset: usize, limit: usize) -> Self {
        let (attempts, total) = game.latest_entries(player, offset);
        let entries = attempts.take(limit).map(|it| Entry::of(game, it));
        Self {
            player: player.clone(),
            row: game
                .board_page(Some(player), Page::first(1), None)
                .rows
                .pop(),
            guesses: entries.collect(),
            total,
        }
    }
}

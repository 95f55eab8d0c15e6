//! One player in one game: their rank, what they are paid, and a page of their guesses.

use anyhow::Result;
use scoring_client::{GameId, Page, Player, Row};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::payment::Payment;
use super::shown::{GameDetails, ShownGuess};

const GUESSES: usize = 50;

#[derive(Deserialize)]
pub struct PlayerQuery {
    game: GameId,
    player: Player,
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize)]
pub struct PlayerResponse {
    game: GameDetails,
    payment: Option<Payment>,
    #[serde(flatten)]
    activity: PlayerActivity,
}

/// How a player has done in a game.
#[derive(Serialize)]
pub struct PlayerActivity {
    player: Player,
    /// None if the player is not on the board, or the board is sealed.
    row: Option<Row>,
    /// Newest first, so that any guesses that came too late to count are on the first page.
    guesses: Vec<ShownGuess>,
    total: usize,
}

pub async fn show(context: &Context, query: PlayerQuery) -> Result<PlayerResponse> {
    let read = |game: &Game| PlayerResponse {
        game: GameDetails::of(game),
        activity: PlayerActivity::of(game, &query.player, query.offset, GUESSES),
        payment: None,
    };
    let mut response = context.game(&query.game, read).await?;
    response.payment = Payment::of(&context.js, &query.game).await?;
    Ok(response)
}

impl PlayerActivity {
    pub fn of(game: &Game, player: &Player, offset: usize, limit: usize) -> Self {
        let (attempts, total) = game.latest_entries(player, offset);
        let entries = attempts.take(limit).map(|it| ShownGuess::of(game, it));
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

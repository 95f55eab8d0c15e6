//! A settled game as one file, which anybody can check with no server. docs/audit.md describes it.

mod differences;
mod replay;
mod verify;

use anyhow::Result;
use scoring_client::{ApiError, Attempt, Code, Error, Game as View, GameId, RejectionCode};
use scoring_client::{Row, Settlement, Stream};
use scoring_referee::Game;
use scoring_service::replica::Replica;
use serde::{Deserialize, Serialize};

pub use self::differences::Difference;
pub use self::verify::Verifier;

/// The newest format. An export has it only if an earlier release would judge it wrongly: format 1
/// explains with `rewinds` any guesses that are not in the order of their sequences.
const FORMAT: u32 = 2;

/// They come in this order: the game, its guesses, its board's rows and its settlement.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Export(Box<Head>),
    Guess(Box<Attempt>),
    Row(Row),
    Settlement(Box<Settlement>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    pub game: View,
    pub secret: Code,
    /// How many guesses follow.
    pub guesses: u64,
    /// Earlier releases listed here each time that the guess stream went back under the game.
    #[serde(default, skip_serializing)]
    pub rewinds: Vec<serde_json::Value>,
}

/// Hands each line of a settled game to `write`.
pub async fn of(
    replica: &Replica,
    id: &GameId,
    mut write: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    // The export has the settlement that was sent to be paid, so that `verify` checks that one.
    let js = &replica.js;
    let sent = js
        .last(Stream::Settlements, &js.names().settled(id))
        .await?;
    let sent = sent.map(|stored| stored.json()).transpose()?;

    replica.catch_up().await?;
    let write_game = |game: Option<&Game>| {
        let (game, own) = exportable(id, game).map_err(Error::Api)?;
        let sequences = game.entries().map(|entry| entry.sequence);
        let is_in_order = sequences.is_sorted_by(|one, next| one < next);
        write(Line::Export(Box::new(Head {
            format: if is_in_order { 1 } else { FORMAT },
            game: game.view(),
            secret: game.setup().secret.clone(),
            guesses: game.entries().len() as u64,
            rewinds: Vec::new(),
        })))?;
        for entry in game.entries() {
            write(Line::Guess(entry.into()))?;
        }
        for row in game.rows_from(0) {
            write(Line::Row(row))?;
        }
        write(Line::Settlement(Box::new(sent.unwrap_or(own))))
    };
    replica.with_game(id, write_game).await?
}

fn exportable<'a>(id: &GameId, game: Option<&'a Game>) -> Result<(&'a Game, Settlement), ApiError> {
    let Some(game) = game else {
        let message = format!("there is no game {id}");
        return Err(ApiError::new(RejectionCode::UnknownGame, message));
    };
    let Some(settlement) = game.settlement() else {
        let message = format!("game {id} is {}, and has to settle first", game.state());
        return Err(ApiError::new(ApiError::GAME_OPEN, message));
    };
    if game.is_forgotten() {
        let message = format!("the results of game {id} have been removed");
        return Err(ApiError::new(ApiError::NOT_FOUND, message));
    }
    Ok((game, settlement))
}

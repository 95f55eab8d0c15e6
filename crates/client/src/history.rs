//! A player's guesses, as the API shows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, GameId, GuessId, Player, Scored};

/// One guess in a player's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Attempt {
    /// The guess's id.
    pub id: GuessId,
    /// Its place: the sequence of its earliest copy in the guess stream.
    pub sequence: u64,
    /// Whether it came before the game's end.
    pub counted: bool,
    /// What the player guessed.
    pub guess: Code,
    /// Its result, unless the game is blind and has not settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Scored>,
}

impl Attempt {
    /// A guess with its result showing.
    pub fn new(result: Scored, sequence: u64, counted: bool) -> Self {
        Self {
            id: result.id.clone(),
            sequence,
            counted,
            guess: result.score.guess(),
            result: Some(result),
        }
    }
}

/// Part of a player's guesses in a game.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct History {
    /// The game.
    pub game: GameId,
    /// The player.
    pub player: Player,
    /// The guesses asked for, in stream order.
    pub guesses: Vec<Attempt>,
}

impl History {
    /// Puts an answer together.
    pub fn new(game: GameId, player: Player, guesses: Vec<Attempt>) -> Self {
        Self {
            game,
            player,
            guesses,
        }
    }
}

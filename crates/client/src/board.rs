//! A game's ranking, as the API shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GameId, Held, Player, State, Void};

/// One player's line on a board.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Row {
    /// From 1. Of equal scores, the one reached first ranks first.
    pub rank: u64,
    /// The player.
    pub player: Player,
    /// The best total, or minus the turns that it took to solve; none while unsolved.
    pub score: Option<i64>,
    /// How many of the player's guess ids count.
    pub attempts: u64,
    /// On a final board, the player's share of the pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<u64>,
    /// On a golden game's final board, the consolation of a player outside the paid ranks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clips: Option<u64>,
}

impl Row {
    /// A row of a board that is not final.
    pub fn new(rank: u64, player: Player, score: Option<i64>, attempts: u64) -> Self {
        Self {
            rank,
            player,
            score,
            attempts,
            amount: None,
            clips: None,
        }
    }
}

/// Part of a game's ranking.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Board {
    /// The game.
    pub game: GameId,
    /// Its state. A settled board never changes.
    pub state: State,
    /// How many rows the whole board has.
    pub players: u64,
    /// The rows asked for; none while the game is blind.
    pub rows: Vec<Row>,
    /// Send this with each later page, to get each item once while the listing changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<u64>,
    /// The pool so far, with funds and with what guesses have added. Every reply has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<u64>,
    /// In a game with `min_players`, how many more it needs so as not to be void.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub players_needed: Option<u64>,
    /// Why the game may not pay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    /// Why the game has no winner, and refunds its fees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub void: Option<Void>,
    /// Whether the game settles without proof that all of its guesses are counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

impl Board {
    /// Puts an answer together.
    pub fn new(game: GameId, state: State, players: u64, rows: Vec<Row>) -> Self {
        Self {
            game,
            state,
            players,
            rows,
            as_of: None,
            pool: None,
            players_needed: None,
            held: None,
            void: None,
            incomplete: false,
        }
    }
}

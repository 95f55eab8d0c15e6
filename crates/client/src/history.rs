//! The guesses of a game or of a player, as the API shows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::{Code, GameId, GuessId, Page, Player, Scored};

/// The order of a history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HistoryOrder {
    /// That of the guess stream.
    #[default]
    Oldest,
    /// The reverse.
    Newest,
}

/// The body of `history`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HistoryRequest {
    /// The game.
    pub game: GameId,
    /// The player. Without one, the history is the whole game's.
    #[schemars(with = "Option<Player>")]
    pub player: Player,
    /// Oldest first unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<HistoryOrder>,
    /// Which guesses.
    #[serde(flatten)]
    pub page: Page,
}

/// The body of `history`, for all of a game's players.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GameHistoryRequest {
    /// The game.
    pub game: GameId,
    /// Oldest first unless given.
    pub order: Option<HistoryOrder>,
    /// Which guesses.
    #[serde(flatten)]
    pub page: Page,
}

/// Why a guess that has a result does not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotCounted {
    /// It came before the game's `starts_at`.
    BeforeStart,
    /// It came after the game's end.
    AfterEnd,
    /// Its player had used up the game's `max_attempts`.
    MaxAttempts,
    /// Its player was taken off the board.
    Disqualified,
}

impl std::fmt::Display for NotCounted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One guess and what became of it: an entry in a history, and the answer to `guess`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Attempt {
    /// The guess's id.
    pub id: GuessId,
    /// Who guessed. Only a self-contained guess may have no player.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// Its place: the sequence of its earliest copy in the guess stream.
    pub sequence: u64,
    /// When the broker stored that copy, if that is known.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub at: Option<OffsetDateTime>,
    /// Whether it counts in its game, as things stand.
    pub counted: bool,
    /// Why not, if it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<NotCounted>,
    /// Whether nothing can change `counted` any more.
    #[serde(default, rename = "final")]
    pub is_final: bool,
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
            player: result.player.clone(),
            sequence,
            at: None,
            counted,
            reason: None,
            is_final: false,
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
    /// The player, if the request named one.
    #[schemars(with = "Option<Player>")]
    pub player: Player,
    /// The guesses asked for.
    pub guesses: Vec<Attempt>,
    /// How many guesses there are, on all pages together.
    #[serde(default)]
    pub total: u64,
}

impl History {
    /// Puts together an answer that has all of the player's guesses.
    pub fn new(game: GameId, player: Player, guesses: Vec<Attempt>) -> Self {
        Self {
            game,
            player,
            total: guesses.len() as u64,
            guesses,
        }
    }
}

/// Part of all the guesses in a game.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GameHistory {
    /// The game.
    pub game: GameId,
    /// The guesses asked for.
    pub guesses: Vec<Attempt>,
    /// How many guesses there are, on all pages together.
    pub total: u64,
}

impl GameHistory {
    /// Puts an answer together.
    pub fn new(game: GameId, guesses: Vec<Attempt>, total: u64) -> Self {
        Self {
            game,
            guesses,
            total,
        }
    }
}

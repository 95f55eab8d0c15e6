//! Registered games, as the API shows them.

use std::fmt;

use schemars::JsonSchema;
use scoring::Symbol;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::{Code, GameId, GuessId, Player, RuleSet, Scored};

/// What a game shows during play, and how it pays. Scoring is the same in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GameType {
    /// Live results; the best score takes the pool.
    #[default]
    Classic,
    /// Live results; the top ranks are paid by weight, and the rest get clips.
    Golden,
    /// Nothing shows until it settles; the top ranks are paid by weight.
    Blind,
}

/// Where a game is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// New guesses count.
    Open,
    /// It has ended, and guesses from before the end are still being scored.
    Closing,
    /// Its settlement and final board are stored.
    Settled,
}

/// What ended a game.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndedBy {
    /// A `game.close` request.
    Close,
    /// Its `ends_at`.
    Deadline,
    /// A perfect guess.
    Solved,
}

macro_rules! display_as_on_the_wire {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_on_the_wire!(GameType, State, EndedBy);

/// A game's definition, apart from its secret. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Settings {
    /// The game's id.
    pub id: GameId,
    /// Its rule set.
    pub rules: RuleSet,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: GameType,
    /// Codemojex: the symbols that guesses must keep to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keyboard: Option<Vec<Symbol>>,
    /// Distance Wordle: the length of a code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_size: Option<u16>,
    /// Distance Wordle: values lie from 0 up to, but not including, this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number_values: Option<u64>,
    /// Distance Wordle: whether a code may hold a value twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_repetition: Option<bool>,
    /// When it ends, by the broker's clock.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::serde::rfc3339::option"
    )]
    #[schemars(with = "Option<String>")]
    pub ends_at: Option<OffsetDateTime>,
    /// What there is to win.
    pub pool: u64,
    /// How golden and blind games divide the pool, from rank 1.
    pub weights: Vec<u64>,
}

/// A game's public view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Game {
    /// Its definition.
    #[serde(flatten)]
    pub settings: Settings,
    /// Where it is in its life.
    pub state: State,
    /// The guess stream's position when it was created. Only later messages belong to it.
    pub start_sequence: u64,
    /// A blind game's proof that its secret was fixed from the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
    /// A blind game's secret, once it has settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reveal: Option<Reveal>,
}

impl Game {
    /// The view of a game that hides nothing but its secret.
    pub fn new(settings: Settings, state: State, start_sequence: u64) -> Self {
        Self {
            settings,
            state,
            start_sequence,
            commitment: None,
            reveal: None,
        }
    }
}

/// The answer to `game.list`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GameList {
    /// The games, in order of id.
    pub games: Vec<Game>,
}

/// What a blind game's commitment was made of.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reveal {
    /// The six symbols, exactly as they were hashed.
    pub secret: Vec<String>,
    /// 32 hex digits.
    pub nonce: String,
    /// The SHA-256, in hex, of the symbols and the nonce joined by the byte 0x1E.
    pub commitment: String,
}

impl Reveal {
    /// Whether this is what `commitment`, as it was shown before play, committed to.
    pub fn verifies(&self, commitment: &str) -> bool {
        scoring::codemojex::commitment(&self.secret, &self.nonce) == commitment
    }
}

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
    pub fn new(rank: u64, row: scoring::board::Row<'_, Player>) -> Self {
        Self {
            rank,
            player: row.player.clone(),
            score: row.score,
            attempts: row.attempts,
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
}

impl Board {
    /// Puts an answer together.
    pub fn new(game: GameId, state: State, players: u64, rows: Vec<Row>) -> Self {
        Self {
            game,
            state,
            players,
            rows,
        }
    }
}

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

/// What one player is owed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Payout {
    /// The player's rank on the final board.
    pub rank: u64,
    /// The player.
    pub player: Player,
    /// The player's score.
    pub score: i64,
    /// Their share of the pool.
    pub amount: u64,
}

impl Payout {
    /// What a row of a final board is owed.
    pub fn of(row: &Row) -> Self {
        Self {
            rank: row.rank,
            player: row.player.clone(),
            score: row.score.unwrap_or(0),
            amount: row.amount.unwrap_or(0),
        }
    }
}

/// How a game ended and who is owed what. Pay once per game id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Settlement {
    /// The game.
    pub game: GameId,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: GameType,
    /// What ended it.
    pub ended_by: EndedBy,
    /// The last position in the guess stream that counted.
    pub end_sequence: u64,
    /// How many rows the final board has.
    pub players: u64,
    /// What there was to win.
    pub pool: u64,
    /// The pool if there was nobody to pay, else 0.
    pub unpaid: u64,
    /// From rank 1.
    pub payouts: Vec<Payout>,
    /// Whether there are more payouts than fit here. The final board's rows have them all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
    /// Whether the game outlived the horizon, so that early results may have expired uncounted.
    /// Check before paying.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// A blind game's secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reveal: Option<Reveal>,
}

impl Settlement {
    /// A settlement that pays nobody yet.
    pub fn new(settings: &Settings, ended_by: EndedBy, end_sequence: u64) -> Self {
        let (game, kind, pool) = (settings.id.clone(), settings.kind, settings.pool);
        Self {
            game,
            kind,
            ended_by,
            end_sequence,
            players: 0,
            incomplete: false,
            pool,
            unpaid: pool,
            payouts: Vec::new(),
            more: false,
            reveal: None,
        }
    }
}

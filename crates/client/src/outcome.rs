//! What becomes of a guess: a result or a rejection.

use schemars::JsonSchema;
use scoring::Symbol;
use scoring::codemojex::Mark;
use serde::{Deserialize, Serialize};

use crate::json::display_as_on_the_wire;
use crate::{Code, GameId, GuessId, Player};

/// The answer to one guess.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "the large variant is the usual one"
)]
pub enum Outcome {
    /// The guess has a result.
    Scored(Scored),
    /// The message could not be scored.
    Rejected(Rejection),
    /// The guess has a result, in a blind game that has not settled.
    Sealed(Sealed),
}

/// Stands in for a result that may not be shown yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sealed {
    /// The guess's id.
    pub id: GuessId,
    /// Always true.
    pub sealed: bool,
}

impl Sealed {
    /// The stand-in for a guess's result.
    pub fn new(id: GuessId) -> Self {
        Self { id, sealed: true }
    }
}

/// A guess's result. It depends on the guess and its rules alone, so every worker writes the same
/// bytes.
///
/// Equality compares meaning: fields that a later release adds are dropped on reading.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Scored {
    /// The guess's id.
    pub id: GuessId,
    /// The registered game, if the guess named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<GameId>,
    /// The player, if the guess named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// What the guess earned.
    #[serde(flatten)]
    pub score: Score,
}

impl Scored {
    /// The result of a guess in a registered game.
    #[doc(hidden)]
    pub fn in_game(id: GuessId, game: GameId, player: Player, score: Score) -> Self {
        Self {
            id,
            game: Some(game),
            player: Some(player),
            score,
        }
    }
}

/// What a guess earned, by rule set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "rules", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Score {
    /// A Codemojex score.
    #[non_exhaustive]
    Codemojex {
        /// The sum of the positions' points.
        total: u16,
        /// The best possible total, 600.
        max: u16,
        /// The total out of the maximum, to the nearest whole per cent.
        percentage: u8,
        /// Whether the guess is the secret.
        solved: bool,
        /// The guess, with what each position earned.
        positions: [Position; 6],
    },
    /// Distance Wordle feedback.
    #[non_exhaustive]
    DistanceWordle {
        /// The guess.
        guess: Vec<u64>,
        /// Each value's distance from its place, or the code size if it has none.
        feedback: Vec<u16>,
        /// Whether the guess is the secret.
        solved: bool,
    },
}

impl Score {
    /// The guess, in its canonical form.
    pub fn guess(&self) -> Code {
        match self {
            Self::Codemojex { positions, .. } => Code::Symbols(
                positions
                    .iter()
                    .map(|at| at.symbol.as_str().into())
                    .collect(),
            ),
            Self::DistanceWordle { guess, .. } => Code::Values(guess.clone()),
        }
    }

    /// Whether the guess is the secret.
    pub fn solved(&self) -> bool {
        match self {
            Self::Codemojex { solved, .. } | Self::DistanceWordle { solved, .. } => *solved,
        }
    }
}

/// One position of a Codemojex guess.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Position {
    /// The guessed symbol, in its canonical spelling.
    pub symbol: Symbol,
    /// What it earned.
    #[serde(flatten)]
    pub mark: Mark,
}

/// Why a message was not scored. It never quotes the payload, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Rejection {
    /// The kind of problem, for programs.
    pub code: RejectionCode,
    /// The cause, for people. Its wording may change.
    pub message: String,
    /// The guess's id, if it had a valid one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<GuessId>,
    /// The game, if the guess named a valid one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<GameId>,
    /// Where the original is in the guess stream. Every stored rejection has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
}

impl Rejection {
    /// A rejection that is not yet tied to a message.
    pub fn new(code: RejectionCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            id: None,
            game: None,
            sequence: None,
        }
    }

    /// Says which guess was rejected.
    pub fn of(self, game: Option<&GameId>, id: Option<&GuessId>) -> Self {
        Self {
            game: game.cloned(),
            id: id.cloned(),
            ..self
        }
    }
}

/// The kinds of rejection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RejectionCode {
    /// Not one JSON object in UTF-8, a key is repeated or contradicted, or it is in a wrapper.
    Malformed,
    /// More than 64 KiB.
    TooLarge,
    /// The guess id or the game id is missing or breaks the rules for ids.
    InvalidId,
    /// The rule set is unknown, or its settings are missing or cannot be played.
    InvalidRules,
    /// The secret is missing or breaks the rules, or comes together with a game.
    InvalidSecret,
    /// The guess or its player is missing or breaks the rules.
    InvalidGuess,
    /// The game did not exist when the message was stored.
    UnknownGame,
    /// The id already has a result with other content.
    IdConflict,
    /// The player has used all of the game's `max_attempts`, or has solved its Distance Wordle.
    NoAttemptsLeft,
}

impl RejectionCode {
    /// Every code.
    pub const ALL: &[Self] = &[
        Self::Malformed,
        Self::TooLarge,
        Self::InvalidId,
        Self::InvalidRules,
        Self::InvalidSecret,
        Self::InvalidGuess,
        Self::UnknownGame,
        Self::IdConflict,
        Self::NoAttemptsLeft,
    ];
}

display_as_on_the_wire!(RejectionCode);

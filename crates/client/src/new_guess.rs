//! A guess as a game service writes it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Code, GameId, GuessId, Player, RuleSet};

/// A guess to submit. It brings its secret or names a registered game, never both.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NewGuess {
    /// Unique within the game. Send the same id again to retry.
    pub id: GuessId,
    /// The registered game.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub game: Option<GameId>,
    /// Who guessed. Required with `game`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub player: Option<Player>,
    /// The rule set. Codemojex unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<RuleSet>,
    /// Distance Wordle: the length of a code. The secret's length unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code_size: Option<u16>,
    /// Distance Wordle: values lie from 0 up to, but not including, this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number_values: Option<u64>,
    /// Distance Wordle: whether a code may hold a value twice. True unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_repetition: Option<bool>,
    /// The secret of a self-contained guess.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Code>,
    /// What the player guessed.
    pub guess: Code,
}

impl NewGuess {
    /// A guess that has yet to be given a secret or a game.
    pub fn new(id: GuessId, guess: impl Into<Code>) -> Self {
        Self {
            id,
            game: None,
            player: None,
            rules: None,
            code_size: None,
            number_values: None,
            allow_repetition: None,
            secret: None,
            guess: guess.into(),
        }
    }

    /// A self-contained Codemojex guess.
    pub fn codemojex(id: GuessId, secret: impl Into<Code>, guess: impl Into<Code>) -> Self {
        Self {
            secret: Some(secret.into()),
            ..Self::new(id, guess)
        }
    }

    /// A self-contained Distance Wordle guess, with repetition allowed.
    pub fn distance_wordle(
        id: GuessId,
        number_values: u64,
        secret: impl Into<Code>,
        guess: impl Into<Code>,
    ) -> Self {
        let rules = Some(RuleSet::DistanceWordle);
        Self {
            rules,
            number_values: Some(number_values),
            secret: Some(secret.into()),
            ..Self::new(id, guess)
        }
    }

    /// A guess in a registered game.
    pub fn in_game(id: GuessId, game: GameId, player: Player, guess: impl Into<Code>) -> Self {
        Self {
            game: Some(game),
            player: Some(player),
            ..Self::new(id, guess)
        }
    }
}

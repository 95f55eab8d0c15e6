//! A rule set with its secret: read from a message, and applied to a guess.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use scoring::{CodeError, MAX_POSITIONS, Symbol, codemojex, distance_wordle};
use serde::{Deserialize, Serialize};

use crate::RejectionCode::{InvalidGuess, InvalidRules, InvalidSecret};
use crate::fields::{Field, Fields};
use crate::json::display_as_on_the_wire;
use crate::reading::CodeReader;
use crate::word::Word;
use crate::{Position, Reading, Rejection, Score, values};

pub(crate) const RULES: Field = Field::new("rules", &["ruleset"], InvalidRules);
pub(crate) const CODE_SIZE: Field = Field::new("code_size", &[], InvalidRules);
pub(crate) const NUMBER_VALUES: Field = Field::new("number_values", &[], InvalidRules);
pub(crate) const ALLOW_REPETITION: Field = Field::new("allow_repetition", &[], InvalidRules);
pub(crate) const SECRET: Field = Field::new("secret", &[], InvalidSecret);
pub(crate) const GUESS: Field = Field::new("guess", &[], InvalidGuess);

/// The name of a rule set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RuleSet {
    /// Six symbols, scored out of 600.
    #[default]
    Codemojex,
    /// A code of numbers, solved in as few turns as possible.
    DistanceWordle,
}

impl RuleSet {
    pub(crate) fn read(raw: &str) -> Result<Self, String> {
        let name = Word::of(values::text(raw)?.trim());
        if name == Some(const { Word::known("codemojex") }) {
            Ok(Self::Codemojex)
        } else if name == Some(const { Word::known("distance-wordle") }) {
            Ok(Self::DistanceWordle)
        } else {
            Err("is neither codemojex nor distance-wordle".into())
        }
    }
}

display_as_on_the_wire!(RuleSet);

/// All that it takes to score a guess. `Debug` prints no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rules {
    /// A Codemojex secret, and the symbols that guesses must keep to, if the game limits them.
    Codemojex(codemojex::Secret, Option<BTreeSet<Symbol>>),
    /// A Distance Wordle secret and its settings.
    DistanceWordle(distance_wordle::Rules),
}

impl Rules {
    /// Reads the rules of a message that brings its own secret.
    pub(crate) fn read(codes: &CodeReader<'_>) -> Result<Self, Rejection> {
        let message = codes.fields;
        match message.get(&RULES, RuleSet::read)?.unwrap_or_default() {
            RuleSet::Codemojex => {
                let symbols = codes.require(&SECRET)?;
                let secret =
                    codemojex::Secret::new(symbols).map_err(|error| SECRET.error(error))?;
                Ok(Self::Codemojex(secret, None))
            }
            RuleSet::DistanceWordle => {
                let settings = WordleSettings::read(message)?;
                Self::wordle(message.require(&SECRET, values::numbers)?, settings)
            }
        }
    }

    pub(crate) fn wordle(secret: Vec<u64>, settings: WordleSettings) -> Result<Self, Rejection> {
        if let Some(expected) = settings.code_size
            && expected != secret.len()
        {
            return Err(SECRET.error(CodeError::Length {
                found: secret.len(),
                expected,
                unit: "value",
            }));
        }
        distance_wordle::Rules::new(secret, settings.number_values, settings.allow_repetition)
            .map(Self::DistanceWordle)
            .map_err(wordle_error)
    }

    /// Which rule set this is.
    pub(crate) fn rule_set(&self) -> RuleSet {
        match self {
            Self::Codemojex(..) => RuleSet::Codemojex,
            Self::DistanceWordle(_) => RuleSet::DistanceWordle,
        }
    }

    /// Scores the `guess` field of a message.
    pub(crate) fn score(&self, codes: &CodeReader<'_>) -> Result<Score, Rejection> {
        match self {
            Self::Codemojex(secret, keyboard) => {
                let mut symbols = codes.require(&GUESS);
                // A secret that the first release stored may have invisible characters. A guess
                // could never match it with those removed, so the guess is read verbatim too.
                if codes.has_tidied() && !secret.expose().iter().all(Symbol::is_tidy) {
                    symbols = CodeReader::new(codes.fields, Reading::Verbatim).require(&GUESS);
                }
                let guess = codemojex::code(symbols?).map_err(|error| GUESS.error(error))?;
                if let Some(keyboard) = keyboard {
                    on_keyboard(&guess, keyboard).map_err(|problem| GUESS.error(problem))?;
                }
                let score = codemojex::score(secret, &guess);
                Ok(Score::Codemojex {
                    total: score.total,
                    max: codemojex::MAX_TOTAL,
                    percentage: score.percentage,
                    solved: score.solved(),
                    positions: std::array::from_fn(|at| Position {
                        symbol: guess[at].clone(),
                        mark: score.positions[at],
                    }),
                })
            }
            Self::DistanceWordle(rules) => {
                let guess = codes.fields.require(&GUESS, values::numbers)?;
                let feedback = rules.feedback(&guess).map_err(|error| GUESS.error(error))?;
                Ok(Score::DistanceWordle {
                    guess,
                    solved: distance_wordle::solved(&feedback),
                    feedback,
                })
            }
        }
    }
}

pub(crate) fn on_keyboard(code: &[Symbol], keyboard: &BTreeSet<Symbol>) -> Result<(), String> {
    match code.iter().position(|symbol| !keyboard.contains(symbol)) {
        Some(at) => Err(format!(
            "has a symbol at position {} that is not on the game's keyboard",
            at + 1
        )),
        None => Ok(()),
    }
}

pub(crate) struct WordleSettings {
    /// If it is not given, the secret's length decides.
    pub code_size: Option<usize>,
    pub number_values: u64,
    pub allow_repetition: bool,
}

impl WordleSettings {
    pub(crate) fn read(message: &Fields<'_>) -> Result<Self, Rejection> {
        let code_size = message.get(&CODE_SIZE, values::whole)?;
        if code_size.is_some_and(|size| !(1..=MAX_POSITIONS as u64).contains(&size)) {
            return Err(CODE_SIZE.error(format_args!("must be from 1 to {MAX_POSITIONS}")));
        }
        let number_values = message.require(&NUMBER_VALUES, values::whole)?;
        if number_values == 0 {
            return Err(NUMBER_VALUES.error("must be at least 1"));
        }
        let allow_repetition = message.get(&ALLOW_REPETITION, values::flag)?;
        Ok(Self {
            code_size: code_size.map(|size| size as usize),
            number_values,
            allow_repetition: allow_repetition.unwrap_or(true),
        })
    }
}

pub(crate) fn wordle_error(error: CodeError) -> Rejection {
    match error {
        // No secret could fit, so it is the settings that need changing.
        CodeError::TooFewValues { .. } => Rejection::new(InvalidRules, format!("the code {error}")),
        _ => SECRET.error(error),
    }
}

//! Distance Wordle: a code of numbers, answered with how far each lies from its place.
//!
//! ```
//! use scoring::distance_wordle::{Position, Rules};
//!
//! let mut position = Position::new(Rules::new(vec![1, 3, 5, 4], 6, false)?);
//! assert_eq!(position.play(vec![1, 4, 3, 0])?, [0, 2, 1, 4]);
//! assert_eq!(position.play(vec![1, 3, 5, 4])?, [0, 0, 0, 0]);
//! assert!(position.is_finished());
//! assert_eq!(position.score(), -2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fmt;

use crate::code::distinct;
use crate::{CodeError, MAX_POSITIONS};

/// A secret and the settings that guesses must keep to. `Debug` prints the settings alone.
#[derive(Clone, PartialEq, Eq)]
pub struct Rules {
    secret: Vec<u64>,
    number_values: u64,
    allow_repetition: bool,
}

impl Rules {
    /// Checks the secret against the settings. Its length is the code size.
    pub fn new(
        secret: Vec<u64>,
        number_values: u64,
        allow_repetition: bool,
    ) -> Result<Self, CodeError> {
        Self::check_settings(secret.len(), number_values, allow_repetition)?;
        let rules = Self {
            secret,
            number_values,
            allow_repetition,
        };
        rules.check(&rules.secret)?;
        Ok(rules)
    }

    /// Checks that some secret fits these settings.
    pub fn check_settings(
        code_size: usize,
        number_values: u64,
        allow_repetition: bool,
    ) -> Result<(), CodeError> {
        if !(1..=MAX_POSITIONS).contains(&code_size) {
            return Err(CodeError::Size { found: code_size });
        }
        if !allow_repetition && number_values < code_size as u64 {
            return Err(CodeError::TooFewValues {
                code_size,
                number_values,
            });
        }
        Ok(())
    }

    /// N, the length of the secret and of every guess.
    pub fn code_size(&self) -> usize {
        self.secret.len()
    }

    /// M: values lie in `0..M`.
    pub fn number_values(&self) -> u64 {
        self.number_values
    }

    /// Whether a code may hold a value twice.
    pub fn allow_repetition(&self) -> bool {
        self.allow_repetition
    }

    /// The secret. Keep it out of logs and errors.
    pub fn expose_secret(&self) -> &[u64] {
        &self.secret
    }

    /// Each value's distance from the secret value that it matches, and N where it matches none.
    ///
    /// A match uses its secret value up. Exact matches go first; then, from left to right, each
    /// value takes the leftmost unused occurrence, even if another is nearer.
    ///
    /// ```
    /// let rules = scoring::distance_wordle::Rules::new(vec![1, 0, 0, 1, 0], 3, true)?;
    /// assert_eq!(rules.feedback(&[2, 2, 2, 2, 1])?, [5, 5, 5, 5, 4]);
    /// # Ok::<(), scoring::CodeError>(())
    /// ```
    pub fn feedback(&self, guess: &[u64]) -> Result<Vec<u16>, CodeError> {
        self.check(guess)?;
        let size = self.code_size();
        let mut used: Vec<bool> = self
            .secret
            .iter()
            .zip(guess)
            .map(|(secret, guess)| secret == guess)
            .collect();
        let mut feedback = vec![0; size];
        for (at, &value) in guess.iter().enumerate() {
            if self.secret[at] == value {
                continue;
            }
            let home = (0..size).find(|&home| !used[home] && self.secret[home] == value);
            feedback[at] = match home {
                Some(home) => {
                    used[home] = true;
                    home.abs_diff(at) as u16
                }
                None => size as u16,
            };
        }
        Ok(feedback)
    }

    fn check(&self, code: &[u64]) -> Result<(), CodeError> {
        if code.len() != self.code_size() {
            return Err(CodeError::Length {
                found: code.len(),
                expected: self.code_size(),
                unit: "value",
            });
        }
        if let Some(at) = code.iter().position(|&value| value >= self.number_values) {
            return Err(CodeError::Range {
                position: at + 1,
                number_values: self.number_values,
            });
        }
        if self.allow_repetition {
            Ok(())
        } else {
            distinct(code)
        }
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules")
            .field("code_size", &self.code_size())
            .field("number_values", &self.number_values)
            .field("allow_repetition", &self.allow_repetition)
            .finish_non_exhaustive()
    }
}

/// Whether this feedback belongs to the secret itself.
pub fn solved(feedback: &[u16]) -> bool {
    feedback.iter().all(|&distance| distance == 0)
}

/// One player's game so far. `Debug` prints no guess, since the last one may be the secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Position {
    rules: Rules,
    guesses: Vec<Vec<u64>>,
    feedback: Vec<Vec<u16>>,
}

/// Why a turn was refused. A refused turn is not counted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlayError {
    /// The guess breaks the rules.
    #[error("guess {0}")]
    Guess(#[from] CodeError),
    /// The secret was found on an earlier turn.
    #[error("the game is finished")]
    Finished,
}

impl Position {
    /// The position before the first turn.
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            guesses: Vec::new(),
            feedback: Vec::new(),
        }
    }

    /// Takes a turn and returns its feedback.
    pub fn play(&mut self, guess: Vec<u64>) -> Result<&[u16], PlayError> {
        if self.is_finished() {
            return Err(PlayError::Finished);
        }
        let feedback = self.rules.feedback(&guess)?;
        self.guesses.push(guess);
        Ok(self.feedback.push_mut(feedback))
    }

    /// The rules in play.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The guesses so far, oldest first.
    pub fn guesses(&self) -> &[Vec<u64>] {
        &self.guesses
    }

    /// The feedback so far, oldest first.
    pub fn feedback(&self) -> &[Vec<u16>] {
        &self.feedback
    }

    /// The latest guess.
    pub fn last_guess(&self) -> Option<&[u64]> {
        self.guesses.last().map(Vec::as_slice)
    }

    /// The latest guess's feedback.
    pub fn last_feedback(&self) -> Option<&[u16]> {
        self.feedback.last().map(Vec::as_slice)
    }

    /// Whether the secret has been found.
    pub fn is_finished(&self) -> bool {
        self.last_feedback().is_some_and(solved)
    }

    /// −T, for the T turns taken so far. It is final once the game is finished.
    pub fn score(&self) -> i64 {
        -(self.guesses.len() as i64)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Position")
            .field("rules", &self.rules)
            .field("turns", &self.guesses.len())
            .finish()
    }
}

//! `scoring::distance_wordle`.

use std::error::Error;

use anyhow::Result;
use scoring::CodeError;
use scoring::distance_wordle::{self, PlayError, Position, Rules};

use crate::pins::{Data, implements};

const _: fn(&[u16]) -> bool = distance_wordle::solved;

implements!(Rules: Data);
const _: fn(Vec<u64>, u64, bool) -> Result<Rules, CodeError> = Rules::new;
const _: fn(usize, u64, bool) -> Result<(), CodeError> = Rules::check_settings;
const _: fn(&Rules) -> usize = Rules::code_size;
const _: fn(&Rules) -> u64 = Rules::number_values;
const _: fn(&Rules) -> bool = Rules::allow_repetition;
const _: fn(&Rules) -> &[u64] = Rules::expose_secret;
const _: fn(&Rules, &[u64]) -> Result<Vec<u16>, CodeError> = Rules::feedback;

implements!(Position: Data);
const _: fn(Rules) -> Position = Position::new;
const _: fn(&mut Position, Vec<u64>) -> Result<&[u16], PlayError> = Position::play;
const _: fn(&Position) -> &Rules = Position::rules;
const _: fn(&Position) -> &[Vec<u64>] = Position::guesses;
const _: fn(&Position) -> &[Vec<u16>] = Position::feedback;
const _: fn(&Position) -> Option<&[u64]> = Position::last_guess;
const _: fn(&Position) -> Option<&[u16]> = Position::last_feedback;
const _: fn(&Position) -> bool = Position::is_finished;
const _: fn(&Position) -> i64 = Position::score;

implements!(PlayError: Data + Error + From<CodeError>);
const _: fn(CodeError) -> PlayError = PlayError::Guess;

pub fn check() -> Result<()> {
    let mut position = Position::new(Rules::new(vec![1, 3, 5, 4], 6, false)?);
    assert_eq!(position.play(vec![1, 4, 3, 0])?, [0, 2, 1, 4]);
    let repeat = CodeError::Repeat {
        first: 1,
        second: 2,
    };
    assert_eq!(
        position.play(vec![1, 1, 3, 0]),
        Err(PlayError::Guess(repeat))
    );
    assert!(distance_wordle::solved(position.play(vec![1, 3, 5, 4])?));
    assert_eq!(position.play(vec![1, 3, 5, 4]), Err(PlayError::Finished));
    assert_eq!(position.score(), -2);
    Ok(())
}

//! The crate `scoring`.

mod board;
mod codemojex;
mod distance_wordle;
mod payout;
mod symbol;

use std::error::Error;

use anyhow::Result;
use scoring::CodeError;

use crate::pins::{Data, implements};

const _: usize = scoring::MAX_POSITIONS;

implements!(CodeError: Data + Error);
const _: fn(usize, usize, &'static str) -> CodeError = |found, expected, unit| CodeError::Length {
    found,
    expected,
    unit,
};
const _: fn(usize) -> CodeError = |found| CodeError::Size { found };
const _: fn(usize, usize) -> CodeError = |first, second| CodeError::Repeat { first, second };
const _: fn(usize, u64) -> CodeError = |position, number_values| CodeError::Range {
    position,
    number_values,
};
const _: fn(usize, u64) -> CodeError = |code_size, number_values| CodeError::TooFewValues {
    code_size,
    number_values,
};

pub fn check() -> Result<()> {
    assert_eq!(scoring::MAX_POSITIONS, 256);
    symbol::check()?;
    codemojex::check()?;
    distance_wordle::check()?;
    board::check();
    payout::check();
    Ok(())
}

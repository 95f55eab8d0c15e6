//! The rules of Codemojex and Distance Wordle, with their boards and payouts.
//!
//! Nothing here does I/O or reads a clock, so the same input always gives the same score. That is
//! what lets any worker score any copy of a guess.
//!
//! ```
//! use scoring::{Symbol, codemojex};
//!
//! let code = |text: &str| Symbol::split(text).map(Symbol::new).collect::<Result<Vec<_>, _>>();
//! let secret = codemojex::Secret::new(code("🍎🍌🍇🍓🍒🍑")?)?;
//! let guess = codemojex::code(code("🍌🍎🍇🍓🍒🍑")?)?;
//! assert_eq!(codemojex::score(&secret, &guess).total, 560);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod board;
pub mod codemojex;
pub mod distance_wordle;
pub mod payout;
mod symbol;

pub use symbol::{MAX_SYMBOL_BYTES, Symbol, SymbolError};

/// The most positions that a code may have.
pub const MAX_POSITIONS: usize = 256;

/// Why a sequence is not a code. It reads on from "guess" or "secret", and names positions (from 1)
/// but never values, because the code may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum CodeError {
    #[error("has {found} {unit}{}, expected {expected}", if *found == 1 { "" } else { "s" })]
    Length {
        found: usize,
        expected: usize,
        unit: &'static str,
    },
    #[error("has {found} values, expected 1 to {MAX_POSITIONS}")]
    Size { found: usize },
    #[error("repeats position {first} at position {second}, and these rules allow no repeats")]
    Repeat { first: usize, second: usize },
    #[error("has a value at position {position} that is not below number_values ({number_values})")]
    Range { position: usize, number_values: u64 },
    #[error(
        "has {code_size} positions, but number_values is {number_values} and values may not repeat"
    )]
    TooFewValues {
        code_size: usize,
        number_values: u64,
    },
}

fn distinct<T: PartialEq>(code: &[T]) -> Result<(), CodeError> {
    for (second, item) in code.iter().enumerate() {
        if let Some(first) = code[..second].iter().position(|earlier| earlier == item) {
            return Err(CodeError::Repeat {
                first: first + 1,
                second: second + 1,
            });
        }
    }
    Ok(())
}

//! The rules of Codemojex and Distance Wordle, and their payouts.
//!
//! Nothing here does I/O or reads a clock, so the same input always gives the same score. That is
//! what lets an audit score every guess again.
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

mod code;
pub mod codemojex;
pub mod distance_wordle;
pub mod invisible;
pub mod payout;
mod symbol;

pub use code::{CodeError, MAX_POSITIONS};
pub use symbol::{MAX_SYMBOL_BYTES, Symbol, SymbolError};

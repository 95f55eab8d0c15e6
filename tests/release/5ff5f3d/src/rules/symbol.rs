//! `scoring::Symbol`.

use std::error::Error;
use std::fmt::Display;
use std::hash::Hash;

use anyhow::Result;
use scoring::{MAX_SYMBOL_BYTES, Symbol, SymbolError};

use crate::pins::{Data, Wire, implements};

const _: usize = MAX_SYMBOL_BYTES;

implements!(Symbol: Wire + Ord + Hash + Display);
const _: fn(&str) -> Result<Symbol, SymbolError> = Symbol::new;
const _: fn(&str) -> Box<dyn Iterator<Item = &str> + '_> = Symbol::split;
const _: fn(&Symbol) -> &str = Symbol::as_str;

implements!(SymbolError: Data + Copy + Error);

pub fn check() -> Result<()> {
    assert_eq!(Symbol::new("\u{2764}")?.as_str(), "\u{2764}\u{fe0f}");
    assert!(Symbol::split("🍎🍌").eq(["🍎", "🍌"]));
    assert_eq!(Symbol::new(""), Err(SymbolError::Empty));
    let too_long = "x".repeat(MAX_SYMBOL_BYTES + 1);
    assert_eq!(Symbol::new(&too_long), Err(SymbolError::TooLong));
    Ok(())
}

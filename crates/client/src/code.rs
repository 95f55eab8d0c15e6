//! A secret or a guess, in the forms that the wire allows.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A secret or a guess, as written. `Debug` prints nothing of it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Code {
    /// Codemojex symbols.
    Symbols(Vec<String>),
    /// Distance Wordle values.
    Values(Vec<u64>),
    /// Either kind as one string, such as `🍎🍌🍇🍓🍒🍑` or `1,4,3,0`.
    Text(String),
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Code(..)")
    }
}

impl From<&str> for Code {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Vec<String>> for Code {
    fn from(symbols: Vec<String>) -> Self {
        Self::Symbols(symbols)
    }
}

impl From<Vec<u64>> for Code {
    fn from(values: Vec<u64>) -> Self {
        Self::Values(values)
    }
}

//! The lines of an exported game. docs/archive.md describes the file.

use scoring_client::{Attempt, Code, Game, Row, Settlement};
use serde::{Deserialize, Serialize};

use super::rewind::Rewind;

/// Changes when an earlier release would judge an export wrongly.
pub const FORMAT: u32 = 1;

/// They come in this order: the game, its guesses, its board's rows and its settlement.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Export(Box<Head>),
    Guess(Box<Attempt>),
    Row(Row),
    Settlement(Box<Settlement>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    pub game: Game,
    pub secret: Code,
    /// How many guesses follow.
    pub guesses: u64,
    /// The times that the guess stream went back under the game, which decide its guesses' order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewinds: Vec<Rewind>,
    #[serde(default)]
    pub rewinds_since_end: usize,
}

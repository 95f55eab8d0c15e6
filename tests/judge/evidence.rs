//! What a run leaves behind.

use std::collections::BTreeMap;

use serde_json::Value;
use time::OffsetDateTime;

use super::deal::Games;

/// The guesses that the broker confirmed to their publishers, by sequence.
pub type Confirmed = BTreeMap<u64, String>;

/// Gathered once every guess is acknowledged and every game has settled.
pub struct Evidence {
    pub confirmed: Confirmed,
    pub games: Games,
    /// The whole guess stream in order, with its commands and ticks.
    pub guesses: Vec<Stored>,
    /// Each of these is a whole stream too.
    pub results: Vec<Stored>,
    pub rejections: Vec<Stored>,
    pub settlements: Vec<Stored>,
    /// The API's answer to `board`, by game.
    pub boards: BTreeMap<String, Value>,
    /// The entries that the API has given out as `final`, at any time, by game.
    pub final_entries: BTreeMap<String, Vec<Value>>,
}

impl Evidence {
    pub fn guess(&self, sequence: u64) -> Option<&Stored> {
        let found = self
            .guesses
            .binary_search_by_key(&sequence, |guess| guess.sequence);
        Some(&self.guesses[found.ok()?])
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub subject: String,
    pub sequence: u64,
    pub time: OffsetDateTime,
    pub headers: String,
    pub body: Vec<u8>,
}

impl Stored {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The `Scoring-Sequence` header: the guess that this outcome answers.
    pub fn answers(&self) -> u64 {
        self.header("Scoring-Sequence").unwrap().parse().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut lines = self.headers.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

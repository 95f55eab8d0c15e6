//! The order of a game's guesses after the guess stream has gone back.
//!
//! The stream then gives its last sequences out again, while the results of the lost guesses may
//! still be there. So a new guess can have a lower sequence than a lost one that was played first.

use serde::Deserialize;

/// One time that the guess stream went back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Rewind {
    /// The last sequence that survived.
    pub kept_through: u64,
    /// In nanoseconds since 1970. The lost guesses were stamped before this, and the ones that took
    /// their sequences after it.
    pub outage: i64,
}

impl Rewind {
    /// Whether the guess with this sequence and stamp is one of those that were lost.
    pub fn has_lost(self, sequence: u64, stamp: i64) -> bool {
        sequence > self.kept_through && stamp < self.outage
    }
}

/// Sorts guesses in the order in which they were played.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlayOrder {
    pub rewinds_before: usize,
    pub sequence: u64,
}

impl PlayOrder {
    /// `rewinds` are oldest first.
    pub fn of(rewinds: &[Rewind], sequence: u64, stamp: i64) -> Self {
        let came_before = |it: &Rewind| sequence > it.kept_through && stamp >= it.outage;
        let latest = rewinds.iter().rposition(came_before);
        Self {
            rewinds_before: latest.map_or(0, |index| index + 1),
            sequence,
        }
    }
}

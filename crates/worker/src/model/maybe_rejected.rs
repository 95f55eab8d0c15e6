//! The guesses that may have been rejected before a session began.
//!
//! Such a guess may have a conflict, and must then keep it even if a power loss has freed its id.
//! Asking the broker takes three more requests, so a backlog that nobody has touched is spared.

use std::collections::BTreeSet;

#[derive(Debug, Default, PartialEq)]
pub struct MaybeRejected {
    /// Any guess up to this sequence may have been rejected.
    pub through: u64,
    /// The only guesses beyond that which have been.
    pub later: BTreeSet<u64>,
}

impl MaybeRejected {
    pub fn any_through(sequence: u64) -> Self {
        Self {
            through: sequence,
            later: BTreeSet::new(),
        }
    }

    pub fn includes(&self, sequence: u64) -> bool {
        sequence <= self.through || self.later.contains(&sequence)
    }
}

//! What an audit reports.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// A guess has no outcome or a game no settlement, though the workers are done with it.
    Missing,
    /// A missing or wrong book, outcome or settlement has been put right.
    Repaired,
    /// A guess has no outcome, but may be a late copy of a guess whose result has expired. The
    /// guesses of a game whose book is wrong also count as unverifiable.
    Unverifiable,
    /// A book, an outcome or a settlement is not what the log calls for.
    Differing,
    /// An outcome answers no guess, or is a second one on its subject.
    Orphaned,
}

#[derive(Serialize)]
pub struct Finding {
    pub finding: FindingKind,
    pub subject: String,
    /// The guess's sequence, if there is a guess.
    pub sequence: Option<u64>,
    pub detail: &'static str,
}

#[derive(Default, Serialize)]
pub struct AuditSummary {
    pub guesses: u64,
    pub settlements: u64,
    /// Guesses that the workers have not got to, and that have no outcome so far.
    pub waiting: u64,
    /// Outcomes whose guess is no longer kept.
    pub expired: u64,
    /// Guesses whose game has been forgotten.
    pub forgotten: u64,
    pub missing: u64,
    pub repaired: u64,
    pub unverifiable: u64,
    pub differing: u64,
    pub orphaned: u64,
}

impl AuditSummary {
    pub fn count(&mut self, kind: FindingKind) {
        match kind {
            FindingKind::Missing => self.missing += 1,
            FindingKind::Repaired => self.repaired += 1,
            FindingKind::Unverifiable => self.unverifiable += 1,
            FindingKind::Differing => self.differing += 1,
            FindingKind::Orphaned => self.orphaned += 1,
        }
    }

    pub fn is_clean(&self) -> bool {
        self.missing + self.differing + self.orphaned == 0
    }
}

//! Deliberate bugs, to show that the tests would catch them.
//!
//! The simulation can turn any of them on. A debug build of the binary has the first two, for the
//! chaos suite. A release build has none: there [`is_on`] is the constant `false`.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    /// Acknowledges a batch before its outcomes are stored.
    AckBeforePublish,
    /// Writes an outcome whether or not its subject has one.
    NoUniquenessHeader,
    /// Writes a batch wherever the journal ends, and reads one whether or not it chains.
    NoFence,
    /// Goes on from a mark without asking whether the outputs still have what it saw.
    BelieveMark,
    /// Writes a checkpoint before the books that it vouches for.
    CheckpointAheadOfBooks,
    /// Does not look for signs that the log has gone back.
    OverlookLosses,
    /// Takes a stream's position from its info, which a replica that is behind may have given.
    BelieveStreamInfo,
    /// Takes "no message found" at its word.
    BelieveAbsence,
    /// Takes answers from a leader that has lost touch with its cluster.
    BelieveDeposedLeader,
    /// Takes an atomic batch for stored, whatever the broker has answered.
    BelieveRefusedBatch,
}

#[cfg(not(any(test, debug_assertions)))]
pub const fn is_on(_: Sabotage) -> bool {
    false
}

#[cfg(all(debug_assertions, not(test)))]
pub fn is_on(sabotage: Sabotage) -> bool {
    use std::sync::LazyLock;

    static CHOSEN: LazyLock<Option<Sabotage>> =
        LazyLock::new(|| match std::env::var("SCORING_TEST_SABOTAGE").as_deref() {
            Ok("ack-before-publish") => Some(Sabotage::AckBeforePublish),
            Ok("no-uniqueness-header") => Some(Sabotage::NoUniquenessHeader),
            _ => None,
        });
    *CHOSEN == Some(sabotage)
}

#[cfg(test)]
thread_local! {
    /// A simulation runs on one thread, so this reaches all of its workers and no other test.
    pub static CHOSEN: std::cell::Cell<Option<Sabotage>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
pub fn is_on(sabotage: Sabotage) -> bool {
    CHOSEN.get() == Some(sabotage)
}

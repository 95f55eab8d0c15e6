//! Deliberate bugs, to show that the tests would catch them.
//!
//! The simulation can turn any of them on. A debug build of the binary has the first two, for the
//! chaos suite. A release build has none: there [`is_on`] is the constant `false`.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    /// Acknowledges a guess before its outcome is stored.
    AckBeforePublish,
    /// Writes an outcome whether or not its subject has one.
    NoUniquenessHeader,
    /// Takes a stream's position from its info, which a replica that is behind may have given.
    BelieveStreamInfo,
    /// Ends a game at its deadline without waiting for guesses that are stamped and not yet stored.
    IgnoreStampedGuesses,
    /// Takes "no message found" at its word.
    BelieveAbsence,
    /// Leaves a guess at the place of whichever copy was scored first.
    NoCorrection,
    /// Takes answers from a leader that has lost touch with its cluster.
    BelieveDeposedLeader,
    /// Holds a deadline against the clock of whichever node answers.
    BelieveFollowersClock,
    /// Takes an acknowledged guess to have its outcome.
    BelieveAcks,
    /// Goes on from a checkpoint without asking whether the streams still have what it saw.
    BelieveCheckpoint,
    /// Does not look for signs that the guess stream or the games bucket has gone back.
    OverlookLosses,
    /// Stores a settlement though the game's record has changed since it was read.
    IgnoreLateRulings,
    /// Goes on with the games that it has cached, though one of them has been archived.
    MissNotices,
    /// Takes a batch for stored, whatever the broker has answered.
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

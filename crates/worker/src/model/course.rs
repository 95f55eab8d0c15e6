//! How far a game has come, where that depends on more than one guess.
//!
//! With `max_attempts`, `min_players` or `duration`, no guess shows by itself that it ends the game
//! or starts its clock: that depends on all the guesses before it, and some may be unscored. So the
//! pipeline only flags a guess that might, before it acknowledges that guess. The settler takes a
//! [look](super::look) once every guess up to the flag is proved to have its outcome.
//!
//! What counts never waits for this. The fold applies the same rules to whatever is stored.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::serde::rfc3339;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    #[serde(skip_serializing_if = "Option::is_none")]
    flags: Option<Flags>,
    /// The last player that the game needs has come.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_quorum: bool,
    /// When its `duration` is over, or its `ends_at` if that is sooner.
    #[serde(skip_serializing_if = "Option::is_none", with = "rfc3339::option")]
    pub closes_at: Option<OffsetDateTime>,
    /// The broker's time when the game was ended, if its clock was not known to run by then. Should
    /// it turn out to have run, this tells whether the time was already up.
    #[serde(skip_serializing_if = "Option::is_none", with = "rfc3339::option")]
    pub ended_at: Option<OffsetDateTime>,
}

/// The sequences of two guesses that have not been looked at. The first stays put while more are
/// flagged, so that a stream of flags cannot put the look off for ever.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Flags {
    first: u64,
    last: u64,
}

impl Course {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Asks for a look at every guess up to this sequence.
    pub fn flag(&mut self, sequence: u64) {
        let flags = self.flags.get_or_insert(Flags {
            first: sequence,
            last: sequence,
        });
        flags.last = flags.last.max(sequence);
    }

    /// How far the proof must reach for the next look, if one has been asked for.
    pub fn next_look(&self) -> Option<u64> {
        Some(self.flags?.first)
    }

    pub fn note_look(&mut self, through: u64) {
        self.flags.take_if(|flags| flags.last <= through);
        if let Some(flags) = &mut self.flags
            && flags.first <= through
        {
            flags.first = flags.last;
        }
    }

    /// The guesses after `last` are gone, so no look must wait for them.
    pub fn cut_off_after(&mut self, last: u64) {
        if let Some(flags) = &mut self.flags {
            flags.first = flags.first.min(last);
            flags.last = flags.last.min(last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_flags_neither_put_a_look_off_nor_get_lost_in_it() {
        let mut course = Course::default();
        for sequence in [20, 30, 15] {
            course.flag(sequence);
        }
        assert_eq!(course.next_look(), Some(20));
        course.note_look(19);
        assert_eq!(course.next_look(), Some(20));
        course.note_look(29);
        assert_eq!(course.next_look(), Some(30));
        course.note_look(30);
        assert!(course.is_empty());
    }

    #[test]
    fn no_look_waits_for_a_guess_that_is_gone() {
        let mut course = Course::default();
        course.flag(20);
        course.cut_off_after(12);
        assert_eq!(course.next_look(), Some(12));
        course.note_look(12);
        assert_eq!(course.next_look(), None);
    }
}

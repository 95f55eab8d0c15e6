//! Traces of guesses, by which it shows that the guess stream has gone back.
//!
//! Each outcome names its guess, and each game the guess at which it started and ended. Those are
//! in other streams, and may outlive the guess. Looking every one of them up would double the
//! broker's work, so this picks the few that would give a loss away.

use super::mark::Mark;
use super::rewind::{self, Rewind};

/// Servers' clocks agree to within this, in nanoseconds.
pub const CLOCK_SKEW: i64 = 1_000_000_000;

/// Something that names a guess.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Witness {
    pub guess: Mark,
    /// When the witness itself was stored, in nanoseconds since 1970.
    pub stored_at: i64,
}

impl Witness {
    /// The guess's stamp. Format 1 may lack it, and the witness's own then has to do.
    pub fn stamp(self) -> i64 {
        self.guess.stamp.unwrap_or(self.stored_at)
    }

    /// Its guess's place.
    pub fn place(self, rewinds: &[Rewind]) -> u64 {
        rewind::place(rewinds, self.guess.sequence, self.stamp())
    }

    /// Whether its guess is already known to be lost.
    pub fn is_of_lost_guess(self, rewinds: &[Rewind]) -> bool {
        let took_it = |rewind: &Rewind| rewind.took(self.guess.sequence, self.stamp());
        rewinds.iter().any(took_it)
    }

    /// The rewind that lost this witness's guess. `first_new` is the first sequence that was
    /// stamped after that guess, and `resumed_at` is its stamp, or the time now if there is none
    /// yet.
    pub fn rewind(self, first_new: u64, resumed_at: i64) -> Rewind {
        // Well clear of both sides, as another server's clock may stamp the next guess.
        let outage = self
            .stamp()
            .midpoint(resumed_at)
            .max(resumed_at - CLOCK_SKEW);
        Rewind {
            kept_through: first_new.min(self.guess.sequence) - 1,
            outage: outage.max(self.stamp() + 1),
        }
    }
}

/// The witnesses of one stream that are worth looking up.
#[derive(Default)]
pub struct Suspects {
    /// If the guess stream has lost any of their guesses, it has lost this one's.
    furthest: Option<Witness>,
    /// One that was the furthest until a newer guess turned up with no higher a sequence. Workers
    /// that missed the outage may since have taken `furthest` past the lost guesses.
    overtaken: Option<Witness>,
}

impl Suspects {
    /// Witnesses must come in the order of their own stream.
    pub fn add(&mut self, witness: Witness) {
        match self.furthest {
            Some(furthest) if witness.guess.sequence <= furthest.guess.sequence => {
                if witness
                    .guess
                    .stamp
                    .is_some_and(|stamp| stamp > furthest.stamp())
                {
                    self.overtaken.get_or_insert(furthest);
                }
            }
            _ => self.furthest = Some(witness),
        }
    }

    /// The highest sequence that any of them names.
    pub fn furthest(&self) -> u64 {
        self.furthest.map_or(0, |witness| witness.guess.sequence)
    }

    pub fn all(&self) -> impl Iterator<Item = Witness> + use<> {
        self.overtaken.into_iter().chain(self.furthest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn witness(sequence: u64, stamp: i64) -> Witness {
        let stamp = Some(stamp);
        Witness {
            guess: Mark { sequence, stamp },
            stored_at: 0,
        }
    }

    fn suspects(witnesses: &[(u64, i64)]) -> Vec<u64> {
        let mut suspects = Suspects::default();
        for &(sequence, stamp) in witnesses {
            suspects.add(witness(sequence, stamp));
        }
        suspects.all().map(|each| each.guess.sequence).collect()
    }

    #[test]
    fn of_guesses_scored_in_any_order_only_the_furthest_is_looked_up() {
        assert_eq!(suspects(&[(2, 20), (3, 30), (1, 10)]), [3]);
    }

    #[test]
    fn a_lost_guess_stays_suspect_when_new_ones_have_passed_it() {
        assert_eq!(
            suspects(&[(2, 20), (3, 30), (2, 90), (3, 91), (4, 92)]),
            [3, 4]
        );
    }

    #[test]
    fn a_rewind_accounts_for_the_witness_that_showed_it_and_for_no_new_guess() {
        let lost = witness(7, 100);
        let rewind = lost.rewind(5, 300);
        assert_eq!((rewind.kept_through, rewind.outage), (4, 200));
        assert!(!witness(5, 300).is_of_lost_guess(&[rewind]));
        // Even a clock that was set back must not leave it to be noticed again and again.
        for rewind in [rewind, lost.rewind(9, 50)] {
            assert!(lost.is_of_lost_guess(&[rewind]));
        }
    }
}

//! Which guesses the outcomes that have been read account for.
//!
//! A result or a rejection names its guess, so reading the outcomes proves nearly every guess
//! without fetching it. What is left over is a repeat of an earlier guess, is still being scored,
//! or has lost its outcome.

use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;

use super::rewind::Rewind;
use super::segment::Row;
use super::witness::{Suspects, Witness};

/// A reading notes how far it has got after each so many outcomes.
const MILESTONE_EVERY: u64 = 256;

/// Workers store outcomes nearly in the order of their guesses. After this many for later guesses,
/// the stragglers are cheaper to look up than to read on for.
const OVERSHOOT: u64 = 4096;

pub struct Coverage<'a> {
    wanted: RangeInclusive<u64>,
    rewinds: &'a [Rewind],
    covered: RangeInclusiveSet<u64>,
}

/// How the reading of one outcome stream has gone.
#[derive(Default)]
pub struct Reading {
    pub suspects: Suspects,
    /// Sequences in the outcome stream, each with the furthest guess that was named up to there.
    /// The last one is the latest outcome.
    milestones: Vec<(u64, u64)>,
    outcomes: u64,
    overshoot: u64,
}

impl<'a> Coverage<'a> {
    /// For the guesses with the `wanted` sequences.
    pub fn new(wanted: RangeInclusive<u64>, rewinds: &'a [Rewind]) -> Self {
        Self {
            wanted,
            rewinds,
            covered: RangeInclusiveSet::new(),
        }
    }

    /// Takes in the outcome at `sequence` of its own stream.
    pub fn add(&mut self, reading: &mut Reading, sequence: u64, witness: Option<Witness>) {
        // A lost guess's outcome says nothing of the guess that has its sequence now.
        if let Some(witness) = witness.filter(|witness| !witness.is_of_lost_guess(self.rewinds)) {
            let guess = witness.guess.sequence;
            reading.suspects.add(witness);
            if self.wanted.contains(&guess) {
                self.covered.insert(guess..=guess);
            } else if guess > *self.wanted.end() {
                reading.overshoot += 1;
            }
        }
        if !reading.outcomes.is_multiple_of(MILESTONE_EVERY) {
            reading.milestones.pop();
        }
        reading
            .milestones
            .push((sequence, reading.suspects.furthest()));
        reading.outcomes += 1;
    }

    pub fn add_archived(&mut self, outcome: &Row) {
        let witness = outcome.guess.map(|guess| Witness {
            guess,
            stored_at: outcome.stamp,
        });
        self.add(&mut Reading::default(), 0, witness);
    }

    /// The runs of wanted sequences that no outcome has named, in order.
    pub fn gaps(&self) -> Vec<RangeInclusive<u64>> {
        if self.wanted.is_empty() {
            return Vec::new();
        }
        self.covered.gaps(&self.wanted).collect()
    }
}

impl Reading {
    pub fn has_overshot(&self) -> bool {
        self.overshoot >= OVERSHOOT
    }

    /// A sequence in the outcome stream up to which no outcome is for a guess after `through`.
    pub fn done_with(&self, through: u64) -> Option<u64> {
        let mut latest_first = self.milestones.iter().rev();
        let (sequence, _) = latest_first.find(|(_, furthest)| *furthest <= through)?;
        Some(*sequence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoring_service::broker::mark::Mark;

    /// Reads outcomes for these guesses, which were all stamped at time 0.
    fn read(coverage: &mut Coverage<'_>, guesses: impl IntoIterator<Item = u64>) -> Reading {
        let mut reading = Reading::default();
        for (outcome, sequence) in (1..).zip(guesses) {
            let stamp = Some(0);
            let witness = Witness {
                guess: Mark { sequence, stamp },
                stored_at: 0,
            };
            coverage.add(&mut reading, outcome, Some(witness));
        }
        reading
    }

    #[test]
    fn the_guesses_that_no_stream_names_are_left_over() {
        let mut coverage = Coverage::new(3..=9, &[]);
        read(&mut coverage, [1, 4, 3, 12]);
        read(&mut coverage, [7]);
        assert_eq!(coverage.gaps(), [5..=6, 8..=9]);
    }

    #[test]
    fn a_lost_guesss_outcome_does_not_cover_the_guess_that_took_its_sequence() {
        let rewinds = [Rewind {
            kept_through: 2,
            outage: 1,
        }];
        let mut coverage = Coverage::new(1..=3, &rewinds);
        let reading = read(&mut coverage, [1, 2, 3]);
        assert_eq!(coverage.gaps(), [3..=3]);
        assert_eq!(reading.suspects.furthest(), 2);
    }

    #[test]
    fn the_next_reading_starts_before_any_outcome_that_it_will_need() {
        let reading = read(
            &mut Coverage::new(1..=1000, &[]),
            (1..=600).chain([900, 601]),
        );
        assert_eq!(reading.done_with(900), Some(602));
        assert_eq!(reading.done_with(601), Some(512));
        assert_eq!(reading.done_with(255), None);
        assert!(!reading.has_overshot());
        assert!(read(&mut Coverage::new(1..=9, &[]), 1..5000).has_overshot());
    }
}

//! What a player is told of one guess: whether it counts, and whether that can still change.

use scoring::fold::{Play, Verdict};
use scoring_client::{Attempt, NotCounted, Player, Scored};

use super::record::Record;
use super::{mark, rewind};

/// A guess as its game's fold has judged it.
pub struct Entry {
    /// Where its result is in the results stream, or its address in the archive.
    pub result_at: u64,
    sequence: u64,
    stamp: Option<i64>,
    verdict: Verdict,
    certainty: Certainty,
}

#[derive(PartialEq)]
enum Certainty {
    /// An unscored guess or a disqualification may yet change whether it counts.
    MayChange,
    /// It does not count, unless an earlier copy of it is still waiting to be scored.
    AwaitsBacklog,
    Final,
}

impl Entry {
    pub fn new(record: &Record, (guess, verdict): (Play<&Player>, Verdict)) -> Self {
        // A perfect guess that is not yet the record's end can still be disqualified.
        let end = record.end_place();
        let is_past_recorded_end = end.is_some_and(|end| guess.place > end.sequence);
        let certainty = match verdict {
            _ if record.is_decided() || record.is_disqualified(guess.player) => Certainty::Final,
            Verdict::Early | Verdict::NoAttemptsLeft => Certainty::AwaitsBacklog,
            Verdict::Late if is_past_recorded_end => Certainty::AwaitsBacklog,
            _ => Certainty::MayChange,
        };
        Self {
            result_at: guess.serial,
            sequence: rewind::sequence_at(guess.place),
            stamp: guess.stamp,
            verdict,
            certainty,
        }
    }

    pub fn awaits_backlog(&self) -> bool {
        self.certainty == Certainty::AwaitsBacklog
    }

    /// Notes that every guess up to this sequence had been scored before the fold was read.
    pub fn note_scored_through(&mut self, sequence: u64) {
        if self.awaits_backlog() && sequence + 1 >= self.sequence {
            self.certainty = Certainty::Final;
        }
    }

    pub fn show(&self, record: &Record, result: Scored) -> Attempt {
        let reason = reason(self.verdict);
        let mut attempt = Attempt::new(result, self.sequence, reason.is_none());
        attempt.at = self.stamp.map(mark::time_of);
        attempt.reason = reason;
        attempt.is_final = self.certainty == Certainty::Final;
        attempt.result.take_if(|_| record.is_sealed());
        attempt
    }
}

/// Why a guess does not count, if it does not.
pub fn reason(verdict: Verdict) -> Option<NotCounted> {
    match verdict {
        Verdict::Counted => None,
        Verdict::Disqualified => Some(NotCounted::Disqualified),
        Verdict::NoAttemptsLeft => Some(NotCounted::MaxAttempts),
        Verdict::Early => Some(NotCounted::BeforeStart),
        Verdict::Late => Some(NotCounted::AfterEnd),
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::{EndedBy, Settlement};
    use serde_json::json;

    use super::*;
    use crate::model::examples::{game, result, second};
    use crate::model::record::End;
    use crate::model::standings::Standings;

    /// What is shown of ada's two guesses and then bob's, after cy's perfect one in between.
    fn shown(record: &Record, scored_through: u64) -> Vec<Attempt> {
        let turns = [
            (11, "ada", "BACDEF"),
            (12, "ada", "BACDEF"),
            (13, "cy", "ABCDEF"),
            (14, "bob", "BACDEF"),
        ];
        let standings = Standings::after(record, &turns);
        let show = |number| {
            let mut entry = Entry::new(record, standings.fold().guess(None, number).unwrap());
            entry.note_scored_through(scored_through);
            entry.show(record, result(record, "ada", "BACDEF"))
        };
        [0, 1, 3].map(show).into()
    }

    fn are_final(record: &Record, scored_through: u64) -> Vec<bool> {
        let attempts = shown(record, scored_through);
        attempts.iter().map(|attempt| attempt.is_final).collect()
    }

    #[test]
    fn an_entry_says_when_it_came_and_why_it_does_not_count() {
        let attempts = shown(&game(json!({"max_attempts": 1})), 0);
        let reasons: Vec<_> = attempts.iter().map(|it| (it.counted, it.reason)).collect();
        let expected = [
            (true, None),
            (false, Some(NotCounted::MaxAttempts)),
            (false, Some(NotCounted::AfterEnd)),
        ];
        assert_eq!(reasons, expected);
        assert_eq!(attempts[1].at, Some(second(12)));
    }

    #[test]
    fn an_entry_is_final_only_once_nothing_can_change_it() {
        let mut record = game(json!({"max_attempts": 1}));
        assert_eq!(are_final(&record, 10), [false, false, false]);
        assert_eq!(are_final(&record, 11), [false, true, false]);
        assert_eq!(are_final(&record, 99), [false, true, false]);

        let by = EndedBy::Solved;
        record.end = Some(End { sequence: 13, by });
        assert_eq!(are_final(&record, 99), [false, true, true]);
        let mut ruled = record.clone();
        ruled
            .rulings
            .disqualified
            .insert("ada".parse().unwrap(), None);
        assert_eq!(are_final(&ruled, 0), [true, true, false]);
        record.mark_settled(&Settlement::new(&record.settings, by, 13));
        assert_eq!(are_final(&record, 0), [true, true, true]);
    }

    #[test]
    fn a_blind_game_shows_no_result_and_its_perfect_guess_changes_no_entry() {
        let attempts = shown(&game(json!({"type": "blind"})), 99);
        assert!(attempts.iter().all(|it| it.counted && it.result.is_none()));
    }
}

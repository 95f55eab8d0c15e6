//! Decides where in the guess stream a game ends.
//!
//! [`decide`] either gives a verdict or names the next fact that it needs. Its caller fetches that
//! fact and asks again. So the order in which the broker is asked, on which a correct end depends,
//! is decided here as well.

use std::ops::RangeInclusive;

use scoring_client::EndedBy;
use time::OffsetDateTime;

use super::record::{End, Record};
use scoring_service::sabotage::{self, Sabotage};

/// Why the game may have to end now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A `game.close` request.
    Close,
    /// Its deadline may have passed.
    Clock,
    /// The message at this sequence is a perfect guess.
    Solved(u64),
}

/// The answers so far, each to the [`Question`] of the same name.
#[derive(Default)]
pub struct Facts {
    pub last_stored: Option<u64>,
    pub broker_clock: Option<OffsetDateTime>,
    pub first_late: Option<FirstLate>,
    pub last_stamped: Option<u64>,
    pub last_stored_again: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct FirstLate {
    pub sequence: u64,
    /// The message has expired or was deleted, so nothing shows that it was late.
    pub is_gone: bool,
}

/// What has to be asked of the guess stream next.
#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    /// Its last sequence that is stored and confirmed.
    LastStored,
    /// The time on the server that stamps its messages.
    BrokerClock,
    /// The sequence after the last message `among` these that is kept and was stamped before
    /// `ends_at`, or else the first of them.
    FirstLate {
        among: RangeInclusive<u64>,
        ends_at: OffsetDateTime,
    },
    /// The last sequence that it has given out, even to a message that is still being replicated.
    LastStamped,
    /// [`LastStored`](Self::LastStored), asked once more.
    LastStoredAgain,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    EndAt(End),
    /// Guesses after this end may have been in time, so the game must be held.
    EndInDoubtAt(End),
    /// It has its end already, or the cause does not hold.
    NoChange,
    /// The deadline has passed, but guesses that were stamped in time are not stored yet.
    AskAgainLater,
}

/// How a game stands with its deadline.
enum Deadline {
    NoneOrAhead,
    /// It has passed, and no message from this one on is known to have been in time.
    PassedBefore(FirstLate),
    /// It has passed, and every message that is stored was in time.
    PassedWithNoneLate,
}

/// The end is the earlier of the cause's own position and the deadline's. The deadline is looked at
/// whatever the cause, as it may have passed while no worker was running.
pub fn decide(record: &Record, cause: Cause, facts: &Facts) -> Result<Verdict, Question> {
    if record.end.is_some() {
        return Ok(Verdict::NoChange);
    }
    // This is asked before the clock. If the deadline then turns out to lie ahead, everything up to
    // here was in time.
    let last_stored = facts.last_stored.ok_or(Question::LastStored)?;
    let end_at = |sequence, by| Verdict::EndAt(End { sequence, by });

    Ok(match (cause, deadline(record, last_stored, facts)?) {
        (Cause::Solved(solution), Deadline::PassedBefore(late)) if late.sequence <= solution => {
            end_before(late)
        }
        // The stream cannot end before a guess that has been scored, so that answer was stale.
        (Cause::Solved(solution), Deadline::PassedWithNoneLate) if solution > last_stored => {
            Verdict::AskAgainLater
        }
        (Cause::Solved(solution), _) => end_at(solution, EndedBy::Solved),
        (Cause::Close, Deadline::NoneOrAhead) => end_at(last_stored, EndedBy::Close),
        (Cause::Clock, Deadline::NoneOrAhead) => Verdict::NoChange,
        (_, Deadline::PassedBefore(late)) => end_before(late),
        (_, Deadline::PassedWithNoneLate) if is_all_stored(last_stored, facts)? => {
            end_at(last_stored, EndedBy::Deadline)
        }
        (Cause::Close, Deadline::PassedWithNoneLate) => Verdict::AskAgainLater,
        (Cause::Clock, Deadline::PassedWithNoneLate) => Verdict::NoChange,
    })
}

fn deadline(record: &Record, last_stored: u64, facts: &Facts) -> Result<Deadline, Question> {
    let Some(ends_at) = record.deadline() else {
        return Ok(Deadline::NoneOrAhead);
    };
    if facts.broker_clock.ok_or(Question::BrokerClock)? < ends_at {
        return Ok(Deadline::NoneOrAhead);
    }
    let among = record.start() + 1..=last_stored;
    let first_late = facts
        .first_late
        .ok_or(Question::FirstLate { among, ends_at })?;
    if first_late.sequence > last_stored {
        return Ok(Deadline::PassedWithNoneLate);
    }
    Ok(Deadline::PassedBefore(first_late))
}

fn end_before(late: FirstLate) -> Verdict {
    let end = End {
        sequence: late.sequence - 1,
        by: EndedBy::Deadline,
    };
    if late.is_gone {
        return Verdict::EndInDoubtAt(end);
    }
    Verdict::EndAt(end)
}

/// Whether no message lies beyond `last_stored`. A leader stamps a message and then replicates it,
/// so one that was in time may still be on its way.
fn is_all_stored(last_stored: u64, facts: &Facts) -> Result<bool, Question> {
    if sabotage::is_on(Sabotage::IgnoreStampedGuesses) {
        return Ok(true);
    }
    if facts.last_stamped.ok_or(Question::LastStamped)? > last_stored {
        return Ok(false);
    }
    // A deposed leader may have given that number, and nothing in its answer would show it. It
    // knows nothing of a guess that its successor stored since `last_stored` was read. The position
    // does.
    let again = facts.last_stored_again.ok_or(Question::LastStoredAgain)?;
    Ok(again <= last_stored)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::examples::{START, game, second, written};

    /// A guess stream that gives true answers.
    struct Guesses {
        /// The second at which each stored message after the game's start was stamped.
        stamps: &'static [i64],
        /// How many more are stamped, and not stored yet.
        replicating: u64,
        now: i64,
    }

    impl Guesses {
        fn at(now: i64, stamps: &'static [i64]) -> Self {
            Self {
                stamps,
                replicating: 0,
                now,
            }
        }

        /// The verdict, and the questions that led to it.
        fn examine(&self, record: &Record, cause: Cause) -> (Verdict, Vec<Question>) {
            let last_stored = START + self.stamps.len() as u64;
            let mut facts = Facts::default();
            let mut asked = Vec::new();
            loop {
                let question = match decide(record, cause, &facts) {
                    Ok(verdict) => return (verdict, asked),
                    Err(question) => question,
                };
                match question {
                    Question::LastStored => facts.last_stored = Some(last_stored),
                    Question::LastStoredAgain => facts.last_stored_again = Some(last_stored),
                    Question::BrokerClock => facts.broker_clock = Some(second(self.now)),
                    Question::FirstLate { ends_at, .. } => {
                        let in_time = self.stamps.partition_point(|&at| second(at) < ends_at);
                        facts.first_late = Some(kept(START + in_time as u64 + 1));
                    }
                    Question::LastStamped => {
                        facts.last_stamped = Some(last_stored + self.replicating)
                    }
                }
                asked.push(question);
            }
        }

        /// The verdict on a game whose deadline is second 60.
        fn verdict(&self, cause: Cause) -> Verdict {
            self.examine(&timed(), cause).0
        }
    }

    fn kept(sequence: u64) -> FirstLate {
        let is_gone = false;
        FirstLate { sequence, is_gone }
    }

    fn timed() -> Record {
        game(json!({"ends_at": written(second(60))}))
    }

    fn ends_at(sequence: u64, by: EndedBy) -> Verdict {
        Verdict::EndAt(End { sequence, by })
    }

    #[test]
    fn a_close_ends_the_game_where_the_stream_is() {
        let guesses = Guesses::at(59, &[1, 2, 3]);
        let closed = ends_at(START + 3, EndedBy::Close);
        assert_eq!(guesses.verdict(Cause::Close), closed);
        let untimed = guesses.examine(&game(json!({})), Cause::Close);
        assert_eq!(untimed, (closed, vec![Question::LastStored]));
    }

    #[test]
    fn a_game_stays_open_until_the_brokers_clock_reaches_its_deadline() {
        assert_eq!(
            Guesses::at(59, &[1]).verdict(Cause::Clock),
            Verdict::NoChange
        );
        assert_eq!(
            Guesses::at(60, &[1]).verdict(Cause::Clock),
            ends_at(START + 1, EndedBy::Deadline)
        );
    }

    #[test]
    fn a_deadline_falls_just_before_the_first_message_stamped_at_or_after_it() {
        let guesses = Guesses::at(99, &[1, 59, 60, 61]);
        assert_eq!(
            guesses.verdict(Cause::Clock),
            ends_at(START + 2, EndedBy::Deadline)
        );
    }

    #[test]
    fn a_deadline_in_the_past_ends_the_game_at_its_start() {
        for stamps in [&[][..], &[70]] {
            assert_eq!(
                Guesses::at(99, stamps).verdict(Cause::Clock),
                ends_at(START, EndedBy::Deadline)
            );
        }
    }

    #[test]
    fn a_close_after_the_deadline_ends_the_game_at_the_deadline() {
        for stamps in [&[1][..], &[1, 70]] {
            assert_eq!(
                Guesses::at(99, stamps).verdict(Cause::Close),
                ends_at(START + 1, EndedBy::Deadline)
            );
        }
    }

    #[test]
    fn a_guess_that_may_be_in_time_and_is_still_replicating_keeps_the_game_open() {
        let guesses = Guesses {
            replicating: 1,
            ..Guesses::at(99, &[1])
        };
        assert_eq!(guesses.verdict(Cause::Clock), Verdict::NoChange);
        assert_eq!(guesses.verdict(Cause::Close), Verdict::AskAgainLater);
    }

    #[test]
    fn a_guess_that_a_deposed_leader_does_not_know_of_keeps_the_game_open() {
        let facts = Facts {
            last_stored: Some(START),
            broker_clock: Some(second(60)),
            first_late: Some(kept(START + 1)),
            last_stamped: Some(START),
            last_stored_again: Some(START + 1),
        };
        assert_eq!(
            decide(&timed(), Cause::Clock, &facts),
            Ok(Verdict::NoChange)
        );
    }

    #[test]
    fn a_deadline_among_guesses_that_are_gone_is_in_doubt_unless_a_solution_came_first() {
        let facts = Facts {
            last_stored: Some(START + 5),
            broker_clock: Some(second(99)),
            first_late: Some(FirstLate {
                sequence: START + 3,
                is_gone: true,
            }),
            ..Facts::default()
        };
        let in_doubt = Ok(Verdict::EndInDoubtAt(End {
            sequence: START + 2,
            by: EndedBy::Deadline,
        }));
        for cause in [Cause::Clock, Cause::Close, Cause::Solved(START + 3)] {
            assert_eq!(decide(&timed(), cause, &facts), in_doubt);
        }
        assert_eq!(
            decide(&timed(), Cause::Solved(START + 2), &facts),
            Ok(ends_at(START + 2, EndedBy::Solved))
        );
    }

    #[test]
    fn what_is_replicating_behind_a_late_guess_or_a_solution_holds_nothing_up() {
        let replicating = |stamps| Guesses {
            replicating: 1,
            ..Guesses::at(99, stamps)
        };
        assert_eq!(
            replicating(&[1, 70]).verdict(Cause::Clock),
            ends_at(START + 1, EndedBy::Deadline)
        );
        assert_eq!(
            replicating(&[1]).verdict(Cause::Solved(START + 1)),
            ends_at(START + 1, EndedBy::Solved)
        );
    }

    #[test]
    fn a_perfect_guess_ends_the_game_if_it_was_in_time() {
        let guesses = Guesses::at(99, &[1, 59, 60]);
        assert_eq!(
            guesses.verdict(Cause::Solved(START + 2)),
            ends_at(START + 2, EndedBy::Solved)
        );
        assert_eq!(
            guesses.verdict(Cause::Solved(START + 3)),
            ends_at(START + 2, EndedBy::Deadline)
        );
    }

    #[test]
    fn a_solution_that_is_not_known_to_be_in_time_does_not_end_the_game() {
        let verdict = Guesses::at(99, &[1]).verdict(Cause::Solved(START + 2));
        assert_eq!(verdict, Verdict::AskAgainLater);
    }

    #[test]
    fn a_game_that_has_ended_is_not_ended_again() {
        let mut record = timed();
        record.end = Some(End {
            sequence: START,
            by: EndedBy::Close,
        });
        for cause in [Cause::Close, Cause::Clock, Cause::Solved(START + 1)] {
            assert_eq!(
                Guesses::at(99, &[1]).examine(&record, cause),
                (Verdict::NoChange, vec![])
            );
        }
    }

    #[test]
    fn the_position_is_read_before_the_clock_and_the_stamps_after_it() {
        let (_, asked) = Guesses::at(99, &[1, 2]).examine(&timed(), Cause::Clock);
        let first_late = Question::FirstLate {
            among: START + 1..=START + 2,
            ends_at: second(60),
        };
        assert_eq!(
            asked,
            [
                Question::LastStored,
                Question::BrokerClock,
                first_late,
                Question::LastStamped,
                Question::LastStoredAgain
            ]
        );
    }
}

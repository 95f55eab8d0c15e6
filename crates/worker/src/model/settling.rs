//! Decides what a game is waiting for, and whether it may settle.

use time::OffsetDateTime;

use super::ending::Cause;
use super::info::StreamInfo;
use super::record::Record;
use crate::sabotage::{self, Sabotage};

/// What has to happen before a game can take its next step with nobody asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaits {
    /// The broker's clock must reach this time. The game can then end.
    Deadline(OffsetDateTime),
    /// Every message up to this sequence must have its outcome. The game can then settle.
    Outcomes { through: u64 },
}

/// How far the broker has got. What is not known yet has its default, which holds games back.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub broker_clock: Option<OffsetDateTime>,
    /// No message up to this sequence is waiting for its outcome.
    pub done_through: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    End(Cause),
    Settle,
}

/// `None` for a game that is settled, or that only a request or a guess can end.
pub fn awaits(record: &Record) -> Option<Awaits> {
    match record.end {
        _ if record.settled => None,
        Some(end) => Some(Awaits::Outcomes {
            through: end.sequence,
        }),
        None => record.settings.ends_at.map(Awaits::Deadline),
    }
}

/// The step that a game can take now, if there is one.
pub fn next_step(record: &Record, progress: Progress) -> Option<Step> {
    awaits(record)?.due(progress)
}

impl Awaits {
    /// The game's next step, if what it awaits has happened.
    pub fn due(self, progress: Progress) -> Option<Step> {
        match self {
            Self::Deadline(ends_at) if progress.broker_clock? >= ends_at => {
                Some(Step::End(Cause::Clock))
            }
            Self::Outcomes { through } if progress.done_through >= through => Some(Step::Settle),
            _ => None,
        }
    }
}

/// Whether a game may be settled from this record.
///
/// The settler asks this of the record that it has just loaded, although it knows that the game has
/// ended. A deposed leader can give it an older record, which has no end. The board would then take
/// in late guesses, and a perfect one among them would win.
pub fn may_settle(record: &Record, progress: Progress) -> bool {
    if sabotage::is_on(Sabotage::SettleStaleRecord) {
        return !record.settled;
    }
    next_step(record, progress) == Some(Step::Settle)
}

/// How far towards `end` no message is waiting for its outcome, given the first one in the stream
/// that is not acknowledged. One that has left the stream will never be delivered, so it is not
/// waited for.
pub fn done_through(end: u64, first_unacknowledged: Option<u64>) -> u64 {
    match first_unacknowledged {
        Some(waiting) => waiting - 1,
        None => end,
    }
}

/// Whether some of a game's results may have expired uncounted.
///
/// A result is stored after its guess and kept for longer. So while the game's first guess is kept,
/// all of its results are.
pub fn is_incomplete(
    record: &Record,
    guesses: &StreamInfo,
    results: &StreamInfo,
    own_clock: OffsetDateTime,
) -> bool {
    let first_guess_is_gone = guesses.state.first_seq > record.start() + 1;
    first_guess_is_gone && results.has_begun_to_expire(own_clock)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use scoring_client::EndedBy;
    use serde_json::json;

    use super::*;
    use crate::model::config::Period;
    use crate::model::examples::{START, game, second, stream_info, written};
    use crate::model::record::End;

    fn timed() -> Record {
        game(json!({"ends_at": written(second(60))}))
    }

    fn due(record: &Record, seconds: Option<i64>, done_through: u64) -> Option<Step> {
        next_step(
            record,
            Progress {
                broker_clock: seconds.map(second),
                done_through,
            },
        )
    }

    #[test]
    fn a_game_with_no_deadline_never_moves_by_itself() {
        assert_eq!(due(&game(json!({})), Some(9999), 9999), None);
    }

    #[test]
    fn a_game_is_ended_once_the_brokers_clock_reaches_its_deadline() {
        assert_eq!(due(&timed(), None, 9999), None);
        assert_eq!(due(&timed(), Some(59), 9999), None);
        assert_eq!(due(&timed(), Some(60), 0), Some(Step::End(Cause::Clock)));
    }

    #[test]
    fn a_game_settles_once_every_message_up_to_its_end_has_an_outcome() {
        let mut record = timed();
        record.end = Some(End {
            sequence: 20,
            by: EndedBy::Close,
        });
        assert_eq!(due(&record, Some(9999), 19), None);
        assert_eq!(due(&record, None, 20), Some(Step::Settle));
        record.settled = true;
        assert_eq!(due(&record, Some(9999), 9999), None);
    }

    #[test]
    fn a_record_from_before_the_end_settles_nothing() {
        let progress = Progress {
            broker_clock: Some(second(9999)),
            done_through: 9999,
        };
        let mut record = timed();
        assert!(!may_settle(&record, progress));
        record.end = Some(End {
            sequence: 20,
            by: EndedBy::Deadline,
        });
        assert!(may_settle(&record, progress));
    }

    #[test]
    fn a_message_that_has_left_the_stream_is_not_waited_for() {
        assert_eq!(done_through(20, Some(17)), 16);
        assert_eq!(done_through(20, None), 20);
    }

    #[test]
    fn a_game_that_outlived_the_horizon_is_incomplete() {
        let incomplete = |first_kept_guess, seconds| {
            let guesses = stream_info(first_kept_guess..=30);
            let mut results = stream_info(5..=30);
            results.config.max_age = Period::of(Duration::from_secs(60));
            is_incomplete(&timed(), &guesses, &results, second(seconds))
        };
        assert!(incomplete(START + 2, 60));
        assert!(!incomplete(START + 1, 60), "all of its guesses are kept");
        assert!(!incomplete(START + 2, 59), "no result has expired");
    }
}

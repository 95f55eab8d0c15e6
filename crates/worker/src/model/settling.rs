//! Decides what a game is waiting for, and whether it may settle.

use time::OffsetDateTime;

use super::ending::Cause;
use super::info::StreamInfo;
use super::record::{End, Record};
use super::rulings::Rulings;

/// What has to happen before a game can take its next step with nobody asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaits {
    /// The broker's clock must reach this time. The game can then end.
    Deadline(OffsetDateTime),
    /// Either that, or every message up to a flagged guess must have its outcome. A
    /// [look](super::look) can then start the game's clock, or end it.
    Look {
        through: u64,
        deadline: Option<OffsetDateTime>,
    },
    /// Every message up to this sequence must have its outcome. The game can then settle.
    Outcomes { through: u64 },
    /// It is held until somebody asks for it to be settled or cancelled.
    Request,
}

/// How far the broker has got. What is not known yet has its default, which holds games back.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub broker_clock: Option<OffsetDateTime>,
    /// Every message up to this sequence is proved to have its outcome.
    pub proved_through: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    End(Cause),
    /// Read its results, to settle it or to take a look.
    Examine,
}

/// `None` for a game that is settled, or that only a request or a guess can end.
pub fn awaits(record: &Record) -> Option<Awaits> {
    if record.settled {
        return None;
    }
    let rulings = &record.rulings;
    let Some(through) = record.counts_through() else {
        let deadline = record.deadline();
        return match record.course.next_look() {
            Some(through) => Some(Awaits::Look { through, deadline }),
            None => deadline.map(Awaits::Deadline),
        };
    };
    let is_with_reviewer = record.awaits_review() && rulings.examined && rulings.hold.is_none();
    if rulings.has_lasting_hold() || is_with_reviewer {
        return Some(Awaits::Request);
    }
    Some(Awaits::Outcomes { through })
}

/// The step that a game can take now, if there is one.
pub fn next_step(record: &Record, progress: Progress) -> Option<Step> {
    awaits(record)?.due(progress)
}

impl Awaits {
    /// The game's next step, if what it awaits has happened.
    pub fn due(self, progress: Progress) -> Option<Step> {
        let times = progress.broker_clock.zip(self.deadline());
        if times.is_some_and(|(now, deadline)| now >= deadline) {
            return Some(Step::End(Cause::Clock));
        }
        (progress.proved_through >= self.proof()?).then_some(Step::Examine)
    }

    /// The time that it awaits, if any.
    pub fn deadline(self) -> Option<OffsetDateTime> {
        match self {
            Self::Deadline(deadline) => Some(deadline),
            Self::Look { deadline, .. } => deadline,
            Self::Outcomes { .. } | Self::Request => None,
        }
    }

    /// The sequence that it needs the proof to reach, if any.
    pub fn proof(self) -> Option<u64> {
        match self {
            Self::Look { through, .. } | Self::Outcomes { through } => Some(through),
            Self::Deadline(_) | Self::Request => None,
        }
    }
}

/// What the settler has found out about a game whose guesses all have their outcomes.
#[derive(Default)]
pub struct Findings {
    /// Why its board is not whole and never will be.
    pub loss: Option<&'static str>,
    /// Why its board is not whole just now, such as a result that cannot be read.
    pub flaw: Option<String>,
    /// Whether the flaw has outlasted an election or a passing disk error.
    pub has_flaw_lasted: bool,
    /// Whether a final board other than this one is stored, from a decision that was lost.
    pub has_earlier_board: bool,
}

impl Findings {
    /// Whether the board is sound, or the game has been told to settle on what there is.
    pub fn lets_pay(&self, record: &Record) -> bool {
        self.flaw.is_none() || record.rulings.incomplete
    }

    /// Holds a game for a flaw that has lasted, and lifts that hold once it is mended.
    pub fn note_flaw(&self, rulings: &mut Rulings) {
        match &self.flaw {
            Some(flaw) if self.has_flaw_lasted => rulings.doubt(flaw, true),
            Some(_) => {}
            None => drop(rulings.hold.take_if(|hold| hold.may_pass)),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Pay,
    Hold,
    TryAgain,
}

/// Notes the findings in the game's record. `end` is the place at which its board ends.
pub fn conclude(record: &mut Record, end: End, findings: &Findings) -> Verdict {
    if findings.flaw.is_some() && !findings.has_flaw_lasted {
        return Verdict::TryAgain;
    }
    let rulings = &mut record.rulings;
    findings.note_flaw(rulings);
    if let Some(loss) = findings.loss {
        rulings.doubt(loss, false);
    }
    if findings.has_earlier_board {
        rulings.warn_of_earlier_board();
    }
    if rulings.hold.is_some() {
        return Verdict::Hold;
    }
    // From here on, a disqualification cannot move the end that the reviewer was shown.
    record.end_at_place(end);
    if record.awaits_review() {
        record.rulings.examined = true;
        return Verdict::Hold;
    }
    Verdict::Pay
}

/// Whether some of a game's results may have expired uncounted.
///
/// A result is stored after its guess and kept for longer. So while the game's first guess is kept,
/// all of its results are.
pub fn may_have_expired(record: &Record, guesses: &StreamInfo, results: &StreamInfo) -> bool {
    let has_no_guesses = record.end.is_some_and(|end| end.sequence == record.start());
    let first_guess_is_gone = guesses.state.first_seq > record.start() + 1;
    !has_no_guesses && first_guess_is_gone && results.has_begun_to_expire()
}

/// Whether the results that are stored now may not be those from which a game was settled.
pub fn may_lack_guesses(record: &Record, guesses: &StreamInfo, results: &StreamInfo) -> bool {
    let had_a_loss = record.rulings.incomplete || !record.rewinds.is_empty();
    had_a_loss || record.is_forgotten() || may_have_expired(record, guesses, results)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use scoring_client::EndedBy;
    use serde_json::json;

    use super::*;
    use scoring_service::broker::config::Period;
    use crate::model::examples::{START, game, second, stream_info, written};

    fn timed() -> Record {
        game(json!({"ends_at": written(second(60))}))
    }

    fn due(record: &Record, seconds: Option<i64>, proved_through: u64) -> Option<Step> {
        next_step(
            record,
            Progress {
                broker_clock: seconds.map(second),
                proved_through,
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
        assert_eq!(due(&record, None, 20), Some(Step::Examine));
        record.settled = true;
        assert_eq!(due(&record, Some(9999), 9999), None);
    }

    #[test]
    fn a_flagged_game_is_looked_at_once_the_proof_gets_there_and_keeps_its_deadline() {
        let mut record = timed();
        record.course.flag(20);
        assert_eq!(due(&record, Some(59), 19), None);
        assert_eq!(due(&record, Some(59), 20), Some(Step::Examine));
        assert_eq!(due(&record, Some(60), 19), Some(Step::End(Cause::Clock)));
    }

    const CLOSE: End = End {
        sequence: 20,
        by: EndedBy::Close,
    };

    fn closed(settings: serde_json::Value) -> Record {
        let mut record = game(settings);
        record.end = Some(CLOSE);
        record
    }

    #[test]
    fn a_game_for_review_is_examined_once_and_then_waits_for_a_request() {
        let mut record = closed(json!({"review": true}));
        assert_eq!(due(&record, None, 20), Some(Step::Examine));
        let solved = End {
            sequence: 15,
            by: EndedBy::Solved,
        };
        assert_eq!(
            conclude(&mut record, solved, &Findings::default()),
            Verdict::Hold
        );
        assert_eq!(
            (record.end, awaits(&record)),
            (Some(solved), Some(Awaits::Request))
        );
        record.rulings.release();
        assert_eq!(
            conclude(&mut record, solved, &Findings::default()),
            Verdict::Pay
        );
    }

    #[test]
    fn a_flaw_holds_a_game_once_it_has_lasted_and_until_it_is_mended() {
        let mut record = closed(json!({}));
        let mut flawed = Findings {
            flaw: Some("damaged".into()),
            ..Findings::default()
        };
        assert_eq!(conclude(&mut record, CLOSE, &flawed), Verdict::TryAgain);
        assert_eq!(record.held(), None);
        flawed.has_flaw_lasted = true;
        assert_eq!(conclude(&mut record, CLOSE, &flawed), Verdict::Hold);
        assert_eq!(due(&record, None, 20), Some(Step::Examine));
        assert_eq!(
            conclude(&mut record, CLOSE, &Findings::default()),
            Verdict::Pay
        );
        assert!(record.rulings.is_empty());
    }

    #[test]
    fn a_loss_holds_a_game_until_it_is_forced() {
        let mut record = closed(json!({}));
        let lost = Findings {
            loss: Some("expired"),
            ..Findings::default()
        };
        assert_eq!(conclude(&mut record, CLOSE, &lost), Verdict::Hold);
        assert_eq!(awaits(&record), Some(Awaits::Request));
        record.rulings.release();
        assert_eq!(conclude(&mut record, CLOSE, &lost), Verdict::Pay);
        assert!(record.rulings.incomplete);
    }

    #[test]
    fn a_game_that_outlived_the_horizon_may_have_lost_results() {
        let expired = |first_kept_guess, first_kept_result| {
            let guesses = stream_info(first_kept_guess..=30);
            let mut results = stream_info(first_kept_result..=30);
            results.config.max_age = Period::of(Duration::from_secs(60));
            may_have_expired(&timed(), &guesses, &results)
        };
        assert!(expired(START + 2, 5));
        assert!(!expired(START + 1, 5), "all of its guesses are kept");
        assert!(!expired(START + 2, 1), "no result has expired");
    }
}

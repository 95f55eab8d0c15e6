//! Decides what a restore keeps of all that was stored while its backup ran.
//!
//! Streams are copied one after another, so the copies end at different moments. The *cut* is the
//! last guess in the backup. A restore keeps all that follows from the guesses up to it, and
//! nothing that names a later one.

use scoring_client::jetstream::Stored;
use scoring_client::{EndedBy, Settlement, Stream};

use super::outcome::Correction;
use super::record::{End, Record};
use super::rewind;

/// The sequence of the last guess in a backup.
#[derive(Clone, Copy)]
pub struct Cut(pub u64);

/// What becomes of a game's record that was stored while the backup ran.
#[derive(Debug, PartialEq)]
pub enum Fitted {
    Unchanged,
    /// It named a later guess. If that was its end, it now ends at the cut, and is held.
    CutShort,
    /// It began after the cut.
    Dropped,
}

impl Cut {
    /// Whether an outcome, a settlement or a part of a board belongs in the restored stream.
    pub fn keeps(self, stream: Stream, message: &Stored) -> bool {
        let mut furthest = message.guess_sequence().unwrap_or(0);
        if stream == Stream::Boards
            && let Some(correction) = Correction::read(&message.subject, &message.payload)
        {
            furthest = furthest.max(rewind::sequence_at(correction.from));
        }
        furthest <= self.0
    }

    /// Makes a record name no guess beyond the cut.
    pub fn fit(self, record: &mut Record) -> Fitted {
        let Self(last) = self;
        if record.start() > last {
            return Fitted::Dropped;
        }
        let archive = record.archive.clone();
        if record.volumes().iter().any(|it| *it.guesses.end() > last) {
            // It was packed after the snapshots, which still have its messages.
            record.archive = None;
        } else if let Some(archive) = &mut record.archive {
            archive.forgotten_through = archive.forgotten_through.map(|it| it.min(last));
        }
        let course = record.course.clone();
        record.course.cut_off_after(last);
        let saw_later_guess = record.seen_at_end.take_if(|seen| seen.sequence > last);
        let ended_later = record.counts_through().is_some_and(|end| end > last);
        if ended_later {
            record.end = Some(End {
                sequence: last,
                by: EndedBy::Close,
            });
            record
                .decided
                .take_if(|decided| decided.settlement.end_sequence > last);
            record.hold_as_restored();
        }
        let has_changed = record.course != course || record.archive != archive;
        if ended_later || saw_later_guess.is_some() || has_changed {
            Fitted::CutShort
        } else {
            Fitted::Unchanged
        }
    }
}

/// Makes a restored record agree with its `settlement`, or with the lack of one. `resume` says that
/// nothing was played after the backup.
pub fn reconcile(record: &mut Record, settlement: Option<&Settlement>, resume: bool) {
    match settlement {
        Some(_) if record.settled => {}
        Some(settlement) => record.mark_settled(settlement),
        // One that says it is settled has been sent to `payments`, whatever the operator believes.
        None if record.settled || !resume => record.hold_as_restored(),
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::{Held, State};
    use serde_json::json;

    use super::*;
    use crate::model::examples::{START, game};

    fn settled_at(end: u64) -> (Record, Settlement) {
        let mut record = game(json!({}));
        let settlement = Settlement::new(&record.settings, EndedBy::Close, end);
        record.mark_settled(&settlement);
        (record, settlement)
    }

    fn is_held(record: &Record) -> bool {
        record
            .held()
            .is_some_and(|held| held.code == Held::RESTORED)
    }

    #[test]
    fn a_game_is_kept_cut_short_or_dropped_by_where_it_lies() {
        let (mut record, _) = settled_at(20);
        assert_eq!(Cut(20).fit(&mut record), Fitted::Unchanged);
        assert_eq!(record.state(), State::Settled);

        assert_eq!(Cut(START).fit(&mut record), Fitted::CutShort);
        assert_eq!(record.counts_through(), Some(START));
        assert!(record.state() == State::Closing && is_held(&record));

        assert_eq!(Cut(START - 1).fit(&mut record), Fitted::Dropped);
    }

    #[test]
    fn only_a_game_that_lacks_its_settlement_is_held() {
        let (settled, settlement) = settled_at(20);
        let open = game(json!({}));
        let after = |record: &Record, settlement, resume| {
            let mut record = record.clone();
            reconcile(&mut record, settlement, resume);
            (record.settled, is_held(&record))
        };
        assert_eq!(after(&open, Some(&settlement), false), (true, false));
        assert_eq!(after(&settled, Some(&settlement), false), (true, false));
        assert_eq!(after(&open, None, false), (false, true));
        assert_eq!(after(&open, None, true), (false, false));
        assert_eq!(after(&settled, None, true), (false, true));
    }

    #[test]
    fn nothing_that_names_a_later_guess_is_kept() {
        use base64::prelude::{BASE64_STANDARD, Engine};

        let keeps = |stream, subject: &str, guess: u64| {
            let headers = format!("NATS/1.0\r\nScoring-Sequence: {guess}\r\n\r\n");
            let message = json!({
                "subject": subject, "seq": 1, "time": "2030-01-01T00:00:00Z",
                "hdrs": BASE64_STANDARD.encode(headers), "data": BASE64_STANDARD.encode("\"g\""),
            });
            Cut(20).keeps(stream, &serde_json::from_value(message).unwrap())
        };
        assert!(keeps(Stream::Results, "scoring.results.G.g", 20));
        assert!(!keeps(Stream::Results, "scoring.results.G.g", 21));
        assert!(keeps(Stream::Boards, "scoring.boards.G.final.21", 20));
        assert!(keeps(Stream::Boards, "scoring.boards.G.place.20.19", 19));
        assert!(!keeps(Stream::Boards, "scoring.boards.G.place.21.19", 19));
    }
}

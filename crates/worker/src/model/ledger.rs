//! What the workers know together about how whole the streams are: their checkpoints, and the
//! losses that they have noticed.

use std::collections::BTreeMap;

use scoring_client::Held;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::mark::Mark;
use super::record::Record;
use super::rewind::Rewind;

/// How many checkpoints are kept. At one a second, the oldest is up to an hour old.
const KEPT: u32 = 12;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Newest first. After a loss, the proof goes on from the newest one that still stands.
    pub checkpoints: Vec<Checkpoint>,
    /// When each stream, or the consumer, was last found to have lost something, in seconds since
    /// 1970.
    pub losses: BTreeMap<String, u64>,
    /// Every time that the guess stream went back.
    pub rewinds: Vec<Rewind>,
    /// The last settlement that was found to have lost its game, so that it is noticed only once.
    pub orphaned_settlement: Option<Mark>,
    /// A loss that has not yet been written into all of the games. Nothing is scored until it has.
    pub setback: Option<Setback>,
    /// The bucket's sequence of the version that was read, or 0 if there is none yet.
    #[serde(skip)]
    pub revision: u64,
}

/// A loss that cannot be made good, because nothing else has a copy of what was lost.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    /// The guess stream went back.
    pub rewind: Option<Rewind>,
    /// The games bucket went back.
    pub has_lost_records: bool,
    /// Where the bucket ended when this was noticed. A later record is newer than the loss.
    pub last_revision: u64,
}

impl Ledger {
    /// Adds a checkpoint, and thins the older ones out so that each is about twice as old as the
    /// one before it. Every second one replaces the last odd one, every fourth the last of its
    /// kind, and so on.
    pub fn add(&mut self, mut checkpoint: Checkpoint) {
        checkpoint.serial = self.checkpoints.first().map_or(0, |newest| newest.serial) + 1;
        let kind = |checkpoint: &Checkpoint| checkpoint.serial.trailing_zeros().min(KEPT - 1);
        self.checkpoints
            .retain(|old| kind(old) != kind(&checkpoint));
        self.checkpoints.insert(0, checkpoint);
    }
}

impl Setback {
    /// Writes the loss into a game, if it touches that game. `changed_at` is when the record was
    /// stored.
    pub fn apply_to(self, record: &mut Record, changed_at: i64) {
        if record.revision <= self.last_revision {
            self.apply_to_older(record, changed_at);
        }
    }

    /// The same for a game that is known to be older than the loss, whatever its revision.
    pub fn apply_to_older(self, record: &mut Record, changed_at: i64) {
        let mut cause = None;
        if self.has_lost_records {
            cause =
                Some("the games bucket went back, so a close, a cancel or a ruling may be lost");
        }
        if let Some(rewind) = self.rewind
            && record.was_open_for(rewind, changed_at)
        {
            record.rewind(rewind);
            cause =
                Some("the guess stream went back while the game was open, and guesses are lost");
        }
        if let (Some(rewind), Some(archive)) = (self.rewind, &mut record.archive) {
            archive.forget_no_more_than(rewind.kept_through);
        }
        if let Some(cause) = cause
            && !record.is_decided()
        {
            record.rulings.hold(Held::new(Held::INCOMPLETE, cause));
        }
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::{EndedBy, Settlement};
    use serde_json::json;

    use super::*;
    use crate::model::archive::Archive;
    use crate::model::examples::{START, game};
    use crate::model::record::End;

    #[test]
    fn older_checkpoints_lie_ever_further_apart() {
        let mut ledger = Ledger::default();
        for _ in 0..100_000 {
            ledger.add(Checkpoint::default());
        }
        let ages = ledger.checkpoints.iter().map(|kept| 100_000 - kept.serial);
        let expected = [0, 1, 2, 4, 8, 16, 32, 96, 160, 416, 672, 1696];
        assert_eq!(ages.collect::<Vec<_>>(), expected);
    }

    /// The guess stream went back to `kept_through`, in an outage at time 100.
    fn rewind_to(kept_through: u64) -> Setback {
        let outage = 100;
        Setback {
            rewind: Some(Rewind {
                kept_through,
                outage,
            }),
            has_lost_records: false,
            last_revision: 0,
        }
    }

    fn closed_at(sequence: u64) -> Record {
        let mut record = game(json!({}));
        let by = EndedBy::Close;
        record.end = Some(End { sequence, by });
        record
    }

    #[test]
    fn a_game_that_was_open_for_a_lost_guess_is_held_and_starts_before_the_new_ones() {
        let mut open = game(json!({}));
        rewind_to(START - 2).apply_to(&mut open, 99);
        assert_eq!(open.held().unwrap().code, "incomplete");
        assert_eq!(open.start(), START - 2);

        let mut closed = closed_at(20);
        rewind_to(19).apply_to(&mut closed, 99);
        assert!(closed.held().is_some());
        assert_eq!(closed.counts_through(), Some(19));
        assert_eq!(closed.end_place().unwrap().sequence, 20);
    }

    #[test]
    fn a_game_from_wholly_before_or_after_a_rewind_is_left_alone() {
        let mut later_revision = game(json!({}));
        later_revision.revision = 1;
        for (mut record, changed_at) in [
            (closed_at(15), 99),
            (game(json!({})), 100),
            (later_revision, 99),
        ] {
            let before = record.write();
            rewind_to(15).apply_to(&mut record, changed_at);
            assert_eq!(record.write(), before);
        }
    }

    #[test]
    fn a_guess_that_reuses_a_sequence_is_not_forgotten_with_its_game() {
        for (kept_through, forgotten_through) in [(25, 25), (35, 30)] {
            let mut record = closed_at(20);
            record.archive = Some(Archive::forgotten_at(30));
            rewind_to(kept_through).apply_to(&mut record, 99);
            let expected = Archive::forgotten_at(forgotten_through);
            assert_eq!(record.archive, Some(expected));
        }
    }

    #[test]
    fn lost_records_hold_every_game_but_a_settled_one() {
        let setback = Setback {
            rewind: None,
            has_lost_records: true,
            last_revision: 0,
        };
        let mut settled = closed_at(20);
        settled.mark_settled(&Settlement::new(&settled.settings, EndedBy::Close, 20));
        let is_held = [game(json!({})), closed_at(20), settled].map(|mut record| {
            setback.apply_to(&mut record, 99);
            record.held().is_some()
        });
        assert_eq!(is_held, [true, true, false]);
    }
}

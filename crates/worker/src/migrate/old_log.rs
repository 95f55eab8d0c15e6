//! The part of the log that is imported, and which of its guesses have no outcome or are lost.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use scoring_referee::{Input, StreamPosition};
use scoring_service::broker::bulk::{BulkReader, EVERYTHING, StreamRange};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::mark::{self, MessageRef};
use scoring_service::broker::side::Dialer;
use time::OffsetDateTime;

use super::old::rewind::Rewind;

/// The guesses that have an outcome, by sequence and stamp. This is all that is kept in memory for
/// every outcome, so it is kept small.
#[derive(Default)]
pub struct AnsweredGuesses(Vec<(u64, i64)>);

/// Stands for a stamp that was not stored.
const UNKNOWN: i64 = 0;

#[derive(Default)]
pub struct OldLog {
    /// The last message that is imported.
    pub end: StreamPosition,
    /// Each message's sequence and stamp.
    stamps: Vec<(u64, i64)>,
    /// The indices in `stamps` of each new maximum. Stamps can go back, but these can be
    /// binary-searched.
    latest: Vec<u32>,
    /// The messages that no outcome names, by the game that each names. They are repeats, or have not
    /// been scored.
    pub unanswered: HashMap<Option<GameId>, Vec<Stored>>,
    /// The sequences that have neither a message nor an outcome.
    pub gone: Vec<RangeInclusive<u64>>,
    /// If outcomes name guesses that the log has lost, how it went back.
    pub rewind: Option<Rewind>,
}

impl AnsweredGuesses {
    pub fn add(&mut self, guess: MessageRef) {
        self.0
            .push((guess.sequence, guess.stamp.unwrap_or(UNKNOWN)));
    }

    pub fn furthest(&self) -> u64 {
        self.0.iter().map(|it| it.0).max().unwrap_or(0)
    }

    fn within(&self, sequences: RangeInclusive<u64>) -> &[(u64, i64)] {
        let from = self.0.partition_point(|it| it.0 < *sequences.start());
        let to = self.0.partition_point(|it| it.0 <= *sequences.end());
        &self.0[from..to.max(from)]
    }
}

impl OldLog {
    /// Reads the log up to the sequence `last`.
    pub async fn read(
        js: &JetStream,
        dialer: &Dialer,
        last: u64,
        mut answered: AnsweredGuesses,
    ) -> Result<Self, BrokerFault> {
        answered.0.sort_unstable();
        let part = StreamRange {
            stream: Stream::Guesses,
            sequences: 1..=last,
            filter: EVERYTHING.to_owned(),
        };
        let mut log = Self::default();
        let mut reader = BulkReader::start(js, dialer, part);
        while let Some(message) = reader.next().await? {
            log.add(message, &answered);
        }
        log.finish(last, &answered);
        Ok(log)
    }

    fn add(&mut self, mut message: Stored, answered: &AnsweredGuesses) {
        let (sequence, stamp) = (message.sequence, mark::stamp_of(&message));
        self.note_gap(self.end.sequence + 1..=sequence - 1, answered);
        self.end = mark::position_of(&message);
        let newest = self.latest.last().map(|&it| self.stamps[it as usize].1);
        if newest < Some(stamp) {
            self.latest.push(self.stamps.len() as u32);
        }
        self.stamps.push((sequence, stamp));

        let mut is_answered = false;
        for &(_, named) in answered.within(sequence..=sequence) {
            if named == stamp || named == UNKNOWN {
                is_answered = true;
            } else {
                self.note_lost(sequence, named);
            }
        }
        if !is_answered {
            // A slice would keep the whole buffer that it came in.
            message.payload = Bytes::copy_from_slice(&message.payload);
            let game = Input::Guess(&message.payload).game();
            self.unanswered.entry(game).or_default().push(message);
        }
    }

    fn finish(&mut self, last: u64, answered: &AnsweredGuesses) {
        self.note_gap(self.end.sequence + 1..=last, answered);
        self.end = self.position(last);
        for &(sequence, stamp) in answered.within(last + 1..=u64::MAX) {
            self.note_lost(sequence.min(last + 1), stamp);
        }
    }

    /// Notes that the log has no message in `gap`. The sequences that have no outcome either are
    /// `gone`.
    fn note_gap(&mut self, gap: RangeInclusive<u64>, answered: &AnsweredGuesses) {
        let mut from = *gap.start();
        let with_outcomes = answered.within(gap.clone()).iter().map(|it| it.0);
        for next in with_outcomes.chain([gap.end() + 1]) {
            if from < next {
                self.gone.push(from..=next - 1);
            }
            from = next + 1;
        }
    }

    /// Notes that the log has lost the guess that had this sequence and stamp.
    pub fn note_lost(&mut self, sequence: u64, stamp: i64) {
        let rewind = self.rewind.get_or_insert(Rewind {
            kept_through: sequence - 1,
            outage: stamp + 1,
        });
        rewind.kept_through = rewind.kept_through.min(sequence - 1);
        rewind.outage = rewind.outage.max(stamp + 1);
    }

    /// The position of the message at `sequence`, with no stamp if the message is gone.
    pub fn position(&self, sequence: u64) -> StreamPosition {
        let found = self.stamps.binary_search_by_key(&sequence, |it| it.0);
        let stamp = found.ok().map(|index| self.stamps[index].1);
        MessageRef { sequence, stamp }.into()
    }

    /// The first message that was stamped at or after `time`.
    pub fn first_at(&self, time: OffsetDateTime) -> Option<StreamPosition> {
        let is_before = |&index: &u32| mark::time_of(self.stamps[index as usize].1) < time;
        let index = self.latest.get(self.latest.partition_point(is_before))?;
        Some(self.position(self.stamps[*index as usize].0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both lists have sequences and stamps.
    fn log(messages: &[(u64, i64)], last: u64, outcomes: &[(u64, i64)]) -> OldLog {
        let answered = AnsweredGuesses(outcomes.to_vec());
        let mut log = OldLog::default();
        for &(sequence, stamp) in messages {
            let message = Stored::new(String::new(), sequence, mark::time_of(stamp));
            log.add(message, &answered);
        }
        log.finish(last, &answered);
        log
    }

    fn unanswered(log: &OldLog) -> Vec<u64> {
        let messages = log.unanswered.values().flatten();
        messages.map(|message| message.sequence).collect()
    }

    #[test]
    fn a_guess_is_gone_only_if_it_has_no_outcome_either() {
        let log = log(&[(4, 40), (5, 50)], 7, &[(2, 20), (4, UNKNOWN), (7, 70)]);
        assert_eq!(log.gone, [1..=1, 3..=3, 6..=6]);
        assert_eq!((unanswered(&log), log.rewind), (vec![5], None));
        assert_eq!(log.end, StreamPosition::unstamped(7));
    }

    #[test]
    fn the_outcome_of_a_lost_guess_does_not_answer_the_one_that_took_its_sequence() {
        let log = log(&[(1, 10), (2, 90)], 2, &[(1, 10), (2, 20), (3, 30)]);
        assert_eq!(unanswered(&log), [2]);
        let rewind = log.rewind.unwrap();
        assert!(rewind.has_lost(2, 20) && rewind.has_lost(3, 30));
        assert!(!rewind.has_lost(1, 10) && !rewind.has_lost(2, 90));
    }

    #[test]
    fn a_deadline_falls_before_the_first_late_stamp_even_if_stamps_go_back() {
        let log = log(&[(1, 10), (2, 50), (3, 20), (4, 30), (5, 60)], 5, &[]);
        let first_at = |stamp| log.first_at(mark::time_of(stamp)).map(|it| it.sequence);
        assert_eq!(
            [25, 50, 51, 61].map(first_at),
            [Some(2), Some(2), Some(5), None]
        );
    }
}

//! The proof that nothing is missing, and how to tell whether it still stands.
//!
//! A checkpoint says: "every guess through this sequence had its outcome, when each stream ended
//! with this very message". A stream only ever loses its tail. So while it still has that message,
//! and nothing but what is archived has been removed from before it, it has all that the checkpoint
//! saw. If the last message had itself been removed, the stream must still have that gap: one that
//! goes back and grows again fills it.

use scoring_client::{GameId, Stream};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::housekeeping::Cleared;
use super::info::{ConsumerInfo, StreamInfo};
use super::mark::Mark;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// How many checkpoints came before it.
    pub serial: u64,
    /// Every guess up to this sequence has its outcome, apart from the `doubts`.
    pub through: u64,
    /// In the order of [`Stream::ALL`].
    pub streams: Vec<Seen>,
    /// When the workers' consumer was created, and its ack floor.
    pub consumer: (String, u64),
    pub doubts: Vec<Doubt>,
}

/// One stream, as a checkpoint found it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// It has no stamp if that message had been removed.
    pub end: Mark,
    /// The sequence of its first message.
    #[serde(default)]
    pub first: u64,
    /// See [`StreamInfo::removed`].
    pub removed: u64,
    /// See [`Cleared`].
    #[serde(default)]
    pub cleared: u64,
    /// The next checkpoint need not read anything up to this sequence again.
    pub read_through: u64,
}

/// A guess that was passed over, because something that it needs cannot be read. It stands for all
/// the others that stop the same games, so that one bad record keeps no other game waiting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub sequence: u64,
    pub stops: Stops,
    pub cause: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stops {
    /// The guess is self-contained.
    NoGame,
    Game(GameId),
    /// The guess itself cannot be read, so it may belong to any game that was open for it.
    AnyGameAt(u64),
}

/// A stream as it is now.
pub struct Tail {
    pub end: Mark,
    pub info: StreamInfo,
}

/// Every stream as it is now.
pub struct Tails {
    /// In the order of [`Stream::ALL`].
    pub streams: Vec<Tail>,
    /// Left empty, it makes every removal look like a loss.
    pub cleared: Cleared,
}

impl Tails {
    pub fn new(streams: Vec<Tail>) -> Self {
        Self {
            streams,
            cleared: Cleared::default(),
        }
    }

    pub fn of(&self, stream: Stream) -> &Tail {
        &self.streams[stream as usize]
    }

    pub fn position(&self, stream: Stream) -> u64 {
        self.of(stream).end.sequence
    }
}

/// What has become of the messages that a checkpoint saw in one stream.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Kept,
    /// Some were removed, or cannot be shown to be there.
    Uncertain,
    RolledBack,
}

impl Checkpoint {
    pub fn seen(&self, stream: Stream) -> Seen {
        let seen = self.streams.get(stream as usize);
        seen.copied().unwrap_or_default()
    }

    /// Whether the consumer has lost acks that it had then. A new consumer never had them.
    pub fn is_ahead_of(&self, consumer: &ConsumerInfo) -> bool {
        let (created, ack_floor) = &self.consumer;
        *created == consumer.created && consumer.ack_floor.stream_seq < *ack_floor
    }

    /// The doubt, if any, that stops a game which takes the guesses after `start` up to `end`.
    pub fn doubt_about(&self, game: &GameId, start: u64, end: u64) -> Option<&Doubt> {
        self.doubts.iter().find(|doubt| match &doubt.stops {
            Stops::NoGame => false,
            Stops::Game(stopped) => stopped == game && doubt.sequence <= end,
            Stops::AnyGameAt(sequence) => (start + 1..=end).contains(sequence),
        })
    }
}

impl Tail {
    /// Whether a message that is no longer there is old enough to have expired.
    fn has_expired(&self, message: Mark, own_clock: OffsetDateTime) -> bool {
        let now = self.info.clock.unwrap_or(own_clock);
        let (Some(max_age), Some(stamp)) = (self.info.config.max_age.get(), message.stamp) else {
            return false;
        };
        let is_old = i128::from(stamp) <= (now - max_age).unix_timestamp_nanos();
        is_old && message.sequence < self.info.state.first_seq
    }
}

impl Seen {
    /// `found` is the message that the stream has now where it ended then.
    pub fn fate(
        self,
        stream: Stream,
        tails: &Tails,
        found: Option<Mark>,
        own_clock: OffsetDateTime,
    ) -> Fate {
        let now = tails.of(stream);
        if self.end.is_rolled_back(now.end.sequence, found) {
            return Fate::RolledBack;
        }
        let is_absent = self.end.stamp.is_some() && found.is_none();
        let must_be_there = now.info.state.must_have(self.end.sequence);
        let is_gap_filled = self.end.stamp.is_none() && (found.is_some() || must_be_there);
        let archived_since = tails.cleared.from(stream).saturating_sub(self.cleared);
        let is_certain = match stream {
            // That proves no loss, as the gap may only have been a message that could not be read.
            _ if is_gap_filled => false,
            // Removing a guess takes nothing away from its outcome.
            Stream::Guesses => !is_absent || !must_be_there,
            _ if now.info.removed() > self.removed + archived_since => false,
            // Archiving may have taken the stream's first message, or its last.
            _ if archived_since > 0 => true,
            _ if self.may_have_been_trimmed(now, tails.of(Stream::Guesses)) => false,
            _ => !is_absent || now.has_expired(self.end, own_clock),
        };
        if is_certain {
            Fate::Kept
        } else {
            Fate::Uncertain
        }
    }

    /// Whether outcomes have left the stream's front whose guesses may still be kept. Outcomes
    /// outlive their guesses, so that would be a deletion, which looks like expiry in the counts.
    /// A long pause in play looks like this too, and costs one more proof from the beginning.
    fn may_have_been_trimmed(self, outcomes: &Tail, guesses: &Tail) -> bool {
        let (outcomes, guesses) = (&outcomes.info.state, &guesses.info.state);
        let Some(oldest_guess) = guesses.kept_since() else {
            return false;
        };
        let reaches_back = outcomes
            .kept_since()
            .is_some_and(|oldest| oldest < oldest_guess);
        outcomes.first_seq > self.first.max(1) && !reaches_back
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use scoring_service::broker::config::Period;
    use crate::model::examples::{second, stream_info};

    /// The message with this sequence, stamped at second 0.
    fn mark(sequence: u64) -> Mark {
        let stamp = Some(second(0).unix_timestamp_nanos() as i64);
        Mark { sequence, stamp }
    }

    fn tail(first: u64, last: u64) -> Tail {
        Tail {
            end: mark(last),
            info: stream_info(first..=last),
        }
    }

    /// What became of a stream that ended at 5, as seen so many seconds later.
    fn fate(stream: Stream, now: &Tail, found: Option<Mark>, seconds: i64) -> Fate {
        let seen = Seen {
            end: mark(5),
            ..Seen::default()
        };
        let like_now = |_| Tail {
            end: now.end,
            info: now.info.clone(),
        };
        let tails = Tails::new(Stream::ALL.iter().map(like_now).collect());
        seen.fate(stream, &tails, found, second(seconds))
    }

    #[test]
    fn a_stream_that_has_only_grown_is_kept_and_one_that_went_back_is_not() {
        let of = |now: Tail, found| fate(Stream::Results, &now, found, 0);
        assert_eq!(of(tail(1, 9), Some(mark(5))), Fate::Kept);
        assert_eq!(of(tail(1, 4), None), Fate::RolledBack);
        let another = Mark {
            sequence: 5,
            stamp: Some(1),
        };
        assert_eq!(of(tail(1, 9), Some(another)), Fate::RolledBack);
        assert_eq!(of(tail(1, 9), None), Fate::Uncertain);
    }

    #[test]
    fn a_removed_outcome_undoes_the_proof_and_a_removed_guess_does_not() {
        let mut with_a_hole = tail(1, 9);
        with_a_hole.info.state.messages -= 1;
        for now in [with_a_hole, tail(2, 9)] {
            assert_eq!(
                fate(Stream::Results, &now, Some(mark(5)), 0),
                Fate::Uncertain
            );
            assert_eq!(fate(Stream::Guesses, &now, Some(mark(5)), 0), Fate::Kept);
        }
        assert_eq!(fate(Stream::Guesses, &tail(7, 9), None, 0), Fate::Kept);
        assert_eq!(fate(Stream::Guesses, &tail(1, 9), None, 0), Fate::Uncertain);
    }

    #[test]
    fn archiving_leaves_the_proof_standing_and_one_removal_more_does_not() {
        let fate = |cleared: u64| {
            let seen = Seen {
                end: mark(5),
                cleared: 10,
                ..Seen::default()
            };
            let mut tails = Tails::new(Stream::ALL.iter().map(|_| tail(7, 9)).collect());
            tails.cleared = serde_json::from_value(serde_json::json!({"1": cleared})).unwrap();
            seen.fate(Stream::Results, &tails, None, second(0))
        };
        assert_eq!([fate(16), fate(15)], [Fate::Kept, Fate::Uncertain]);
    }

    #[test]
    fn a_gap_at_the_end_must_still_be_one() {
        let seen = Seen {
            end: Mark {
                sequence: 5,
                stamp: None,
            },
            removed: 1,
            ..Seen::default()
        };
        let fate = |stream, holes, found| {
            let with_holes = |_| {
                let mut now = tail(1, 9);
                now.info.state.messages -= holes;
                now
            };
            let tails = Tails::new(Stream::ALL.iter().map(with_holes).collect());
            seen.fate(stream, &tails, found, second(0))
        };
        for &stream in Stream::ALL {
            assert_eq!(fate(stream, 1, None), Fate::Kept);
            assert_eq!(fate(stream, 1, Some(mark(5))), Fate::Uncertain);
            // With no hole there is a message, though it cannot be read.
            assert_eq!(fate(stream, 0, None), Fate::Uncertain);
        }
    }

    #[test]
    fn expiry_leaves_the_proof_standing_and_a_purge_does_not() {
        let mut now = tail(7, 9);
        now.info.config.max_age = Period::of(Duration::from_secs(60));
        assert_eq!(fate(Stream::Results, &now, None, 60), Fate::Kept);
        assert_eq!(fate(Stream::Results, &now, None, 59), Fate::Uncertain);
    }

    #[test]
    fn outcomes_may_leave_the_front_only_while_older_ones_than_any_guess_remain() {
        let since = |seconds, mut tail: Tail| {
            tail.info.state.first_ts = Some(second(seconds));
            tail
        };
        let seen = Seen {
            first: 2,
            ..Seen::default()
        };
        let is_trimmed = |outcomes| seen.may_have_been_trimmed(&outcomes, &since(10, tail(4, 9)));
        assert!(!is_trimmed(since(11, tail(2, 9))), "nothing has left");
        assert!(!is_trimmed(since(9, tail(3, 9))));
        assert!(is_trimmed(since(11, tail(3, 9))));
        assert!(is_trimmed(since(9, tail(10, 9))), "it is empty");
    }

    #[test]
    fn a_doubt_stops_only_the_games_that_its_guess_may_belong_to() {
        let stopped = |stops: Stops, game: &str, start, end| {
            let doubt = Doubt {
                sequence: 7,
                stops,
                cause: String::new(),
            };
            let checkpoint = Checkpoint {
                doubts: vec![doubt],
                ..Checkpoint::default()
            };
            checkpoint
                .doubt_about(&game.parse().unwrap(), start, end)
                .is_some()
        };
        let in_g = || Stops::Game("G".parse().unwrap());
        assert!(stopped(in_g(), "G", 0, 7));
        assert!(!stopped(in_g(), "G", 0, 6));
        assert!(!stopped(in_g(), "H", 0, 7));
        assert!(!stopped(Stops::NoGame, "G", 0, 7));
        assert!(stopped(Stops::AnyGameAt(7), "H", 6, 7));
        assert!(!stopped(Stops::AnyGameAt(7), "H", 7, 9));
    }
}

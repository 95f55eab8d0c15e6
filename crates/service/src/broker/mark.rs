//! Names one stored message in a way that outlasts a power loss.
//!
//! A stream that has lost its tail reuses sequences, so a sequence alone may come to mean another
//! message. A sequence together with the broker's stamp stays unique.
//!
//! This has nothing to do with a checkpoint's *mark*, which is an `OutboxMark`.

use scoring_client::jetstream::Stored;
use scoring_client::{SEQUENCE_HEADER, STAMP_HEADER};
use scoring_referee::StreamPosition;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

/// A [`StreamPosition`] in the form that an outcome's headers give it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageRef {
    pub sequence: u64,
    /// In nanoseconds since 1970. `None` where it is not known.
    pub stamp: Option<i64>,
}

impl MessageRef {
    pub fn of(message: &Stored) -> Self {
        Self {
            sequence: message.sequence,
            stamp: Some(stamp_of(message)),
        }
    }

    /// The guess that an outcome names. `header` gives the value of one of the outcome's headers.
    pub fn in_headers<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self {
            sequence: header(SEQUENCE_HEADER)?.parse().ok()?,
            stamp: header(STAMP_HEADER).and_then(|text| text.parse().ok()),
        })
    }

    /// Whether a rollback has removed this message. `position` is the stream's last sequence, and
    /// `found` is what it now has at this message's sequence. An absent message proves no rollback,
    /// as it may have expired.
    pub fn is_rolled_back(self, position: u64, found: Option<MessageRef>) -> bool {
        let is_replaced = |found: MessageRef| self.stamp.is_some() && found.stamp != self.stamp;
        self.sequence > position || found.is_some_and(is_replaced)
    }
}

impl From<StreamPosition> for MessageRef {
    fn from(position: StreamPosition) -> Self {
        Self {
            sequence: position.sequence,
            stamp: position.known_stamp().map(stamp_at),
        }
    }
}

impl From<MessageRef> for StreamPosition {
    fn from(MessageRef { sequence, stamp }: MessageRef) -> Self {
        match stamp.map(time_of) {
            Some(stamp) => Self { sequence, stamp },
            None => Self::unstamped(sequence),
        }
    }
}

pub fn position_of(message: &Stored) -> StreamPosition {
    StreamPosition {
        sequence: message.sequence,
        stamp: message.time,
    }
}

/// When the broker stored a message, in nanoseconds since 1970.
pub fn stamp_of(message: &Stored) -> i64 {
    stamp_at(message.time)
}

/// A time as a stamp. One after the year 2262 becomes the last stamp that there is.
pub fn stamp_at(time: OffsetDateTime) -> i64 {
    i64::try_from(time.unix_timestamp_nanos()).unwrap_or(i64::MAX)
}

pub fn time_of(stamp: i64) -> OffsetDateTime {
    OffsetDateTime::UNIX_EPOCH + time::Duration::nanoseconds(stamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message_ref(sequence: u64, stamp: Option<i64>) -> MessageRef {
        MessageRef { sequence, stamp }
    }

    #[test]
    fn a_stream_has_gone_back_if_it_ends_earlier_or_has_another_message_there() {
        let named = message_ref(7, Some(100));
        assert!(!named.is_rolled_back(7, Some(named)));
        assert!(named.is_rolled_back(6, None));
        assert!(named.is_rolled_back(9, Some(message_ref(7, Some(200)))));
        assert!(!named.is_rolled_back(9, None), "it may have expired");
    }

    #[test]
    fn a_reference_is_the_same_as_a_position_with_or_without_its_stamp() {
        for named in [message_ref(7, Some(100)), message_ref(7, None)] {
            assert_eq!(MessageRef::from(StreamPosition::from(named)), named);
        }
    }

    #[test]
    fn without_a_stamp_only_the_position_tells() {
        assert!(message_ref(7, None).is_rolled_back(6, None));
        assert!(!message_ref(7, None).is_rolled_back(9, Some(message_ref(7, Some(200)))));
    }
}

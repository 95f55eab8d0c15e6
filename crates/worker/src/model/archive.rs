//! Where a settled game's outcomes are once they have left their own subjects.
//!
//! An archive is a list of [`Volume`]s in the game's record. A volume's messages are spread over
//! [segments](super::segment) by their ids, so a look-up reads one segment of each volume.

use std::ops::RangeInclusive;

use scoring_client::{GameId, Namespace, Stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    /// Oldest first.
    pub volumes: Vec<Volume>,
    /// If the game has been forgotten, the guess stream's position at the time. It then has no
    /// volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forgotten_through: Option<u64>,
    pub subjects: Subjects,
}

/// What has become of the subjects that the messages were on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subjects {
    /// None has been removed, so the archive could still be made again.
    #[default]
    Kept,
    /// Every worker knows of the archive, and they may be removed.
    Going,
    Gone,
}

/// A run of one game's messages of one kind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub holds: Holds,
    /// A hash of its segments. So a name never comes to mean other content.
    pub name: String,
    pub segments: u16,
    pub messages: u64,
    /// The sequences of the first and the last guess that its messages name.
    pub guesses: RangeInclusive<u64>,
    /// When its oldest and its newest message were stored, in nanoseconds since 1970.
    pub stamps: RangeInclusive<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    /// Sealed or not.
    Results,
    Rejections,
    Corrections,
}

/// Where an archived message is. As a number, it stands in for the message's sequence.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Address {
    /// Its index in the archive.
    pub volume: u16,
    pub segment: u16,
    pub row: u32,
}

impl Archive {
    pub fn of(volumes: Vec<Volume>) -> Self {
        Self {
            volumes,
            ..Self::default()
        }
    }

    pub fn forgotten_at(position: u64) -> Self {
        Self {
            forgotten_through: Some(position),
            ..Self::default()
        }
    }

    /// If the game has been forgotten, has the guesses after `sequence` count as later than that.
    pub fn forget_no_more_than(&mut self, sequence: u64) {
        self.forgotten_through = self.forgotten_through.map(|through| through.min(sequence));
    }

    pub fn with(&self, subjects: Subjects) -> Self {
        Self {
            subjects,
            ..self.clone()
        }
    }

    /// The volumes of one kind, each with its index.
    pub fn volumes_of(&self, holds: Holds) -> impl DoubleEndedIterator<Item = (u16, &Volume)> {
        let indexed = self.volumes.iter().enumerate();
        indexed
            .filter(move |(_, volume)| volume.holds == holds)
            .map(|(index, volume)| (index as u16, volume))
    }

    /// When its newest message was stored.
    pub fn newest(&self) -> Option<i64> {
        self.volumes.iter().map(|volume| *volume.stamps.end()).max()
    }

    /// What the subjects of a game's segments start with.
    pub fn root(names: &Namespace, game: &GameId) -> String {
        format!("{}.{game}.archive", names.root(Stream::Boards))
    }
}

impl Holds {
    pub const ALL: [Self; 3] = [Self::Results, Self::Rejections, Self::Corrections];

    /// What a game's outcomes in this stream are.
    pub fn in_stream(stream: Stream) -> Self {
        match stream {
            Stream::Rejected => Self::Rejections,
            Stream::Boards => Self::Corrections,
            _ => Self::Results,
        }
    }

    /// Which of so many segments has the message on `subject`. An id's rejections share one, so
    /// that its latest can be found.
    pub fn segment_of(self, subject: &str, segments: u16) -> u16 {
        let key = match self {
            Self::Results | Self::Rejections => subject.split('.').nth(3).unwrap_or_default(),
            Self::Corrections => subject,
        };
        let hash = Sha256::digest(key);
        let number = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        (number % u32::from(segments.max(1))) as u16
    }
}

/// The game in an outcome's subject, if it has one.
pub fn game_in(subject: &str) -> Option<GameId> {
    let token = subject.split('.').nth(2).filter(|&token| token != "_")?;
    token.parse().ok()
}

impl Address {
    /// No stream's sequences get this far.
    const FLAG: u64 = 1 << 63;

    pub fn number(self) -> u64 {
        let place = u64::from(self.segment) << 32 | u64::from(self.row);
        Self::FLAG | u64::from(self.volume) << 48 | place
    }

    /// `None` for a sequence in a stream.
    pub fn from_number(number: u64) -> Option<Self> {
        let rest = number.checked_sub(Self::FLAG)?;
        Some(Self {
            volume: (rest >> 48) as u16,
            segment: (rest >> 32) as u16,
            row: rest as u32,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_never_taken_for_a_sequence() {
        for (volume, segment, row) in [(0, 0, 0), (300, u16::MAX, u32::MAX), (1, 2, 3)] {
            let address = Address {
                volume,
                segment,
                row,
            };
            assert_eq!(Address::from_number(address.number()), Some(address));
        }
        assert_eq!(Address::from_number(1_800_000_000_000_000), None);
    }

    #[test]
    fn an_ids_segment_is_part_of_the_stored_format() {
        // The SHA-256 of "g1" starts with 711430f6.
        let segment = (0x711430f6_u32 % 1000) as u16;
        assert_eq!(Holds::Results.segment_of("s.results.G.g1", 1000), segment);
        for rejection in ["s.rejected.G.g1.4-17", "s.rejected.G.g1.*"] {
            assert_eq!(Holds::Rejections.segment_of(rejection, 1000), segment);
        }
    }

    #[test]
    fn an_outcomes_subject_names_its_game() {
        assert_eq!(game_in("s.boards.a:b.place.5.4"), "a:b".parse().ok());
        assert_eq!(game_in("s.results._.g1"), None);
    }
}

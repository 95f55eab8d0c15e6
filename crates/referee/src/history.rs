//! A game's guesses, in the log's order.
//!
//! They are most of a worker's memory, so they are kept packed, and unpacked for each reader.

use std::collections::HashMap;

use scoring_client::{GuessId, NotCounted, Rejection, Score};
use smallvec::SmallVec;

use crate::names::NameTable;
use crate::{PlayerNumber, StreamPosition, Turn, stored, turn};

/// About what a rejection takes in memory.
const BYTES_PER_REJECTION: usize = 400;

/// The first valid copy of a guess.
pub(crate) struct RecordedGuess {
    pub at: StreamPosition,
    pub player: PlayerNumber,
    pub not_played: Option<NotCounted>,
    pub score: Score,
}

/// A game's guesses and rejections. The guesses are numbered from 0, in the log's order.
#[derive(Debug, Default)]
pub(crate) struct GuessHistory {
    /// The guess ids. An id has the same number as its guess.
    ids: NameTable,
    /// The entries, end to end, and where each starts.
    packed: Vec<u8>,
    starts: Vec<usize>,
    /// The numbers of each player's entries.
    by_player: Vec<SmallVec<[u32; 2]>>,
    /// By guess id, oldest first. `None` has the rejections of messages with no readable id.
    rejections: HashMap<Option<GuessId>, Vec<(StreamPosition, Rejection)>>,
    rejection_count: usize,
}

impl GuessHistory {
    pub fn add(&mut self, turn: &Turn, player: PlayerNumber, at: StreamPosition) {
        let id = &turn.id;
        let number = self.ids.add(id.as_str());
        let is_new = number as usize == self.starts.len();
        assert!(is_new, "guess {id} is counted twice");
        self.starts.push(self.packed.len());
        stored::pack_line(&(at, player, turn.not_played), &mut self.packed);
        self.packed.extend_from_slice(&turn.packed_score);

        let player = player as usize;
        if self.by_player.len() <= player {
            self.by_player.resize_with(player + 1, SmallVec::new);
        }
        self.by_player[player].push(number);
    }

    pub fn add_rejection(&mut self, rejection: Rejection, at: StreamPosition) {
        let under_its_id = self.rejections.entry(rejection.id.clone());
        let under_its_id = under_its_id.or_insert_with(|| Vec::with_capacity(1));
        under_its_id.push((at, rejection));
        self.rejection_count += 1;
    }

    pub fn rejections(&self, id: Option<&GuessId>) -> &[(StreamPosition, Rejection)] {
        self.rejections.get(&id.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn all_rejections(&self) -> impl Iterator<Item = &(StreamPosition, Rejection)> {
        self.rejections.values().flatten()
    }

    pub fn rejection_count(&self) -> usize {
        self.rejection_count
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn find(&self, id: &GuessId) -> Option<RecordedGuess> {
        let number = self.ids.number_of(id.as_str())?;
        Some(self.entry(number))
    }

    /// `number` must be below [`len`](Self::len).
    pub fn entry(&self, number: u32) -> RecordedGuess {
        let packed = &self.packed[self.starts[number as usize]..];
        let ((at, player, not_played), rest) =
            postcard::take_from_bytes(packed).expect("it was packed here");
        RecordedGuess {
            at,
            player,
            not_played,
            score: turn::unpack_score(rest),
        }
    }

    pub fn id(&self, number: u32) -> GuessId {
        self.ids.get(number)
    }

    /// The numbers of a player's entries, in order.
    pub fn of_player(&self, player: PlayerNumber) -> &[u32] {
        let numbers = self.by_player.get(player as usize);
        numbers.map_or(&[], SmallVec::as_slice)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let indices = self.len() * (size_of::<usize>() + size_of::<u32>());
        let entries = self.ids.bytes() + self.packed.len() + indices;
        entries + size_of_val(&self.by_player[..]) + self.rejection_count * BYTES_PER_REJECTION
    }
}

//! A game's guesses, in the log's order.

use std::collections::HashMap;

use scoring_client::{GuessId, Player, Rejection};

use crate::{Position, Turn};

/// The first valid copy of a guess.
#[derive(Debug)]
pub(crate) struct Entry {
    pub at: Position,
    pub turn: Turn,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    entries: Vec<Entry>,
    /// These two hold indices into `entries`.
    by_id: HashMap<GuessId, usize>,
    by_player: HashMap<Player, Vec<usize>>,
    /// Oldest first, under the id that each names, if any.
    rejections: HashMap<Option<GuessId>, Vec<(Position, Rejection)>>,
}

impl History {
    pub fn add(&mut self, entry: Entry) {
        let index = self.entries.len();
        let id = &entry.turn.result.id;
        let earlier = self.by_id.insert(id.clone(), index);
        assert!(earlier.is_none(), "guess {id} is counted twice");
        let players_own = self.by_player.entry(entry.turn.player().clone());
        players_own.or_default().push(index);
        self.entries.push(entry);
    }

    pub fn add_rejection(&mut self, rejection: Rejection, at: Position) {
        let under_its_id = self.rejections.entry(rejection.id.clone());
        under_its_id.or_default().push((at, rejection));
    }

    pub fn rejections(&self, id: Option<&GuessId>) -> &[(Position, Rejection)] {
        self.rejections.get(&id.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn all_rejections(&self) -> impl Iterator<Item = &(Position, Rejection)> {
        self.rejections.values().flatten()
    }

    /// In no order.
    pub fn players(&self) -> impl Iterator<Item = &Player> {
        self.by_player.keys()
    }

    pub fn find(&self, id: &GuessId) -> Option<&Entry> {
        self.by_id.get(id).map(|&index| &self.entries[index])
    }

    /// How many entries a player has, or all players together.
    pub fn len(&self, player: Option<&Player>) -> usize {
        match player {
            Some(player) => self.by_player.get(player).map_or(0, Vec::len),
            None => self.entries.len(),
        }
    }

    /// One of those entries, by its number from 0, which must be below [`len`](Self::len).
    pub fn nth(&self, player: Option<&Player>, number: usize) -> &Entry {
        let index = player.map_or(number, |player| self.by_player[player][number]);
        &self.entries[index]
    }
}

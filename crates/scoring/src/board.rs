//! A ranking alone, for a game in which every guess up to the end counts. It needs no memory of
//! single guesses. A [`Fold`](crate::fold::Fold) has the same rows, and all of a game's other rules.
//! The worker uses the fold. This is for programs that only rank results.
//!
//! Any order and any repetition of the same results gives the same board. What decides is each
//! guess's *place*, the position of its earliest copy in the guess stream, and never when it was
//! scored.
//!
//! ```
//! use scoring::board::{Board, Earned, Play};
//!
//! let mut board = Board::new(None);
//! board.record(1, Play { player: "bob", place: 8, earned: Earned::Total(560) });
//! board.record(2, Play { player: "ada", place: 5, earned: Earned::Total(560) });
//! board.record(2, Play { player: "ada", place: 5, earned: Earned::Total(560) });
//! let rows: Vec<_> = board.rows().map(|row| (*row.player, row.attempts)).collect();
//! assert_eq!(rows, [("ada", 1), ("bob", 1)]);
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use crate::codemojex::MAX_TOTAL;

/// What a board needs to know of a score.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Earned {
    /// A Codemojex total.
    Total(u16),
    /// A Distance Wordle turn.
    Turn {
        /// Whether it found the secret.
        solved: bool,
    },
}

/// One scored guess.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Play<P> {
    /// Who guessed.
    pub player: P,
    /// The guess's position in the guess stream.
    pub place: u64,
    /// What it earned.
    pub earned: Earned,
}

/// One player's line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row<'a, P> {
    /// The player.
    pub player: &'a P,
    /// The best total, or −T. `None` while a Distance Wordle player has not solved.
    pub score: Option<i64>,
    /// How many guesses count.
    pub attempts: u64,
}

/// Sorts best first, no score last, and equal scores by who reached theirs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    score: Reverse<Option<i64>>,
    place: u64,
}

/// A player's best score, and the place of the guess that first reached it. For Distance Wordle
/// that is the first turn that solved.
#[derive(Debug, Clone, Copy)]
struct Best {
    score: i64,
    place: u64,
}

impl Best {
    fn key(self) -> Key {
        Key {
            score: Reverse(Some(self.score)),
            place: self.place,
        }
    }
}

#[derive(Debug, Default)]
struct Standing {
    attempts: u64,
    best: Option<Best>,
    /// Distance Wordle: the places of the turns up to the solving one, in order.
    turns: Vec<u64>,
}

impl Standing {
    /// Where the player ranks. One who has not solved ranks by their first turn.
    fn key(&self) -> Option<Key> {
        if let Some(best) = self.best {
            return Some(best.key());
        }
        let &first_turn = self.turns.first()?;
        Some(Key {
            score: Reverse(None),
            place: first_turn,
        })
    }

    fn add(&mut self, place: u64, earned: Earned) {
        match earned {
            Earned::Total(total) => self.add_total(place, total),
            Earned::Turn { solved } => self.add_turn(place, solved),
        }
    }

    fn add_total(&mut self, place: u64, total: u16) {
        let candidate = Best {
            score: total.into(),
            place,
        };
        if self.key().is_none_or(|key| candidate.key() < key) {
            self.best = Some(candidate);
        }
    }

    fn add_turn(&mut self, place: u64, solved: bool) {
        if let Err(at) = self.turns.binary_search(&place) {
            self.turns.insert(at, place);
        }
        let solved_at = match self.best {
            Some(best) if solved => best.place.min(place),
            Some(best) => best.place,
            None if solved => place,
            None => return,
        };
        // The solving turn only ever moves earlier, so the turns after it will never matter.
        let taken = self.turns.partition_point(|&turn| turn <= solved_at);
        self.turns.truncate(taken);
        self.best = Some(Best {
            score: -(taken as i64),
            place: solved_at,
        });
    }
}

/// A ranking of players of type `P`. Its size follows the players, and for Distance Wordle their
/// turns.
#[derive(Debug)]
pub struct Board<P> {
    /// The last place that counts.
    end: u64,
    /// The latest place that has had any effect. The end cannot be moved to before it.
    reach: u64,
    players: HashMap<P, Standing>,
    ranking: BTreeSet<(Key, P)>,
    /// How many turns all the standings hold together.
    turns: usize,
    /// Corrected places, by the place that the result was stored with.
    moved: BTreeMap<u64, u64>,
    /// Every serial up to this one has been recorded, and so have those in `seen_beyond`.
    seen_through: u64,
    seen_beyond: BTreeSet<u64>,
}

impl<P: Clone + Ord + Hash> Board<P> {
    /// An empty board, on which guesses count up to and including the place `end`.
    pub fn new(end: Option<u64>) -> Self {
        Self {
            end: end.unwrap_or(u64::MAX),
            reach: 0,
            players: HashMap::new(),
            ranking: BTreeSet::new(),
            turns: 0,
            moved: BTreeMap::new(),
            seen_through: 0,
            seen_beyond: BTreeSet::new(),
        }
    }

    /// Counts a result, unless it has been counted. `serial` tells results apart: any number from 1
    /// that is this result's alone, such as its position in the results stream.
    pub fn record(&mut self, serial: u64, play: Play<P>) {
        let is_new = serial > self.seen_through && self.seen_beyond.insert(serial);
        if !is_new || play.place > self.end {
            return;
        }
        self.reach = self.reach.max(play.place);
        let place = self.moved.get(&play.place).copied().unwrap_or(play.place);
        self.update(play.player, |standing| {
            standing.attempts += 1;
            standing.add(place, play.earned);
        });
    }

    /// Promises that no result up to this serial is still to come for the first time. A reader that
    /// goes in order calls this as it goes, and the board then needs no memory of single results.
    pub fn seen_through(&mut self, serial: u64) {
        self.seen_through = self.seen_through.max(serial);
        while self
            .seen_beyond
            .first()
            .is_some_and(|&first| first <= serial)
        {
            self.seen_beyond.pop_first();
        }
    }

    /// Moves a result that was stored with the place `stored` to `play.place`, that of an earlier
    /// copy of its guess. This may come before the result itself.
    pub fn correct(&mut self, stored: u64, play: Play<P>) {
        let previous = self.moved.get(&stored).copied().unwrap_or(stored);
        if play.place >= previous || play.place > self.end {
            return;
        }
        self.moved.insert(stored, play.place);
        let latest_counted = if stored <= self.end {
            stored
        } else {
            play.place
        };
        self.reach = self.reach.max(latest_counted);
        // A result from after the end is not counted when it is recorded, so the move across the
        // end counts it.
        let crosses_the_end = previous > self.end;
        self.update(play.player, |standing| {
            standing.attempts += u64::from(crosses_the_end);
            standing.turns.retain(|&turn| turn != previous);
            standing.add(play.place, play.earned);
        });
    }

    /// Changes a player's standing, and keeps the ranking and the count of turns in step with it.
    fn update(&mut self, player: P, change: impl FnOnce(&mut Standing)) {
        let standing = self.players.entry(player.clone()).or_default();
        let old_key = standing.key();
        self.turns -= standing.turns.len();
        change(standing);
        self.turns += standing.turns.len();

        let new_key = standing.key();
        if new_key == old_key {
            return;
        }
        if let Some(key) = old_key {
            self.ranking.remove(&(key, player.clone()));
        }
        if let Some(key) = new_key {
            self.ranking.insert((key, player));
        }
    }

    /// Brings the end forward. If a later guess has already been counted, that cannot be undone:
    /// this changes nothing and returns false, and the results must be folded again into a new
    /// board.
    #[must_use]
    pub fn end_at(&mut self, end: u64) -> bool {
        let fits = self.reach <= end;
        if fits {
            self.end = self.end.min(end);
        }
        fits
    }

    /// The place of the first Codemojex guess that equals the secret.
    pub fn first_perfect(&self) -> Option<u64> {
        let (leader, _) = self.ranking.first()?;
        let is_perfect = leader.score.0 == Some(MAX_TOTAL.into());
        is_perfect.then_some(leader.place)
    }

    /// The rows, from rank 1.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_, P>> {
        self.rows_from(0)
    }

    /// The rows after the first `skip`.
    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row<'_, P>> {
        self.ranking.iter().skip(skip).map(|(key, player)| Row {
            player,
            score: key.score.0,
            attempts: self.players[player].attempts,
        })
    }

    /// How many rows are above a player's.
    pub fn rows_above(&self, player: &P) -> Option<usize> {
        let key = self.players.get(player)?.key()?;
        Some(self.ranking.range(..(key, player.clone())).count())
    }

    /// How many players have a guess that counts.
    pub fn players(&self) -> usize {
        self.players.len()
    }

    /// How many Distance Wordle turns are remembered.
    pub fn turns(&self) -> usize {
        self.turns
    }
}

//! Ranks a game's players, as their guesses are played.
//!
//! It can also give the board as it stood earlier. A reader who pages through a board that moves
//! would otherwise miss the players who rise past them, and meet others twice.

use std::cmp::Reverse;

use indexset::BTreeSet;
use itertools::{Either, Itertools};
use scoring::codemojex::MAX_TOTAL;

use crate::{PlayerNumber, Turn};

/// A board's version, which goes up with each change to its order.
pub(crate) type BoardVersion = u32;

/// Below every score. An `Option` would make a place twice as large.
const NO_SCORE: i32 = i32::MIN;

#[derive(Debug)]
pub(crate) struct Ranking {
    /// Indexed by player number.
    standings: Vec<Standing>,
    /// From rank 1. Unlike the standard one, this set finds a rank without counting up to it.
    order: BTreeSet<BoardPlace>,
    /// The places that players have left, oldest first, each with the first version that lacks it.
    vacated: Vec<(BoardVersion, BoardPlace)>,
    version: BoardVersion,
    /// How many players have played, the disqualified too.
    pub entrants: u64,
}

#[derive(Debug, Default, Clone, Copy)]
struct Standing {
    attempts: u32,
    /// `None` while they are not on the board.
    place: Option<BoardPlace>,
    is_disqualified: bool,
    has_solved: bool,
}

/// A player's best score. It sorts the highest first, no score last, and equal scores by who reached
/// theirs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BoardPlace {
    score: Reverse<i32>,
    since_version: BoardVersion,
    pub player: PlayerNumber,
}

impl BoardPlace {
    pub fn score(&self) -> Option<i64> {
        (self.score.0 != NO_SCORE).then_some(self.score.0.into())
    }
}

impl Default for Ranking {
    fn default() -> Self {
        Self {
            standings: Vec::new(),
            // A new set has room for 1,024 places, which most games never need. A clone does not.
            order: BTreeSet::new().clone(),
            vacated: Vec::new(),
            version: 0,
            entrants: 0,
        }
    }
}

impl Ranking {
    pub fn play(&mut self, player: PlayerNumber, turn: &Turn) {
        let standing = self.standing(player);
        standing.attempts += 1;
        standing.has_solved |= turn.is_solved;
        let standing = *standing;
        self.entrants += u64::from(standing.attempts == 1);

        let score = match turn.total {
            Some(total) => Some(i64::from(total)),
            // Distance Wordle scores minus the turns that it took, and nothing until then.
            None => turn.is_solved.then_some(-i64::from(standing.attempts)),
        };
        let is_better = standing.place.is_none_or(|best| score > best.score());
        if is_better && !standing.is_disqualified {
            self.place(player, score);
        }
    }

    /// Takes a player off the board for good. Their attempts, past and future, are still counted.
    pub fn disqualify(&mut self, player: PlayerNumber) {
        self.standing(player).is_disqualified = true;
        self.remove_from_board(player);
    }

    /// Replaces the board with `rows`, in their order. Each row is a player, their score and their
    /// attempts.
    pub fn replace_rows(&mut self, rows: impl Iterator<Item = (PlayerNumber, Option<i64>, u64)>) {
        for player in 0..self.standings.len() {
            self.remove_from_board(player as PlayerNumber);
        }
        self.standings.clear();
        for (player, score, attempts) in rows {
            self.set_attempts(player, attempts);
            self.place(player, score);
        }
        self.entrants = self.entrants.max(self.len() as u64);
    }

    pub fn set_attempts(&mut self, player: PlayerNumber, attempts: u64) {
        self.standing(player).attempts = attempts.try_into().unwrap_or(u32::MAX);
    }

    fn standing(&mut self, player: PlayerNumber) -> &mut Standing {
        let player = player as usize;
        if self.standings.len() <= player {
            self.standings.resize(player + 1, Standing::default());
        }
        &mut self.standings[player]
    }

    fn place(&mut self, player: PlayerNumber, score: Option<i64>) {
        self.remove_from_board(player);
        let place = BoardPlace {
            score: Reverse(score.and_then(|it| it.try_into().ok()).unwrap_or(NO_SCORE)),
            since_version: self.version,
            player,
        };
        self.standing(player).place = Some(place);
        self.order.insert(place);
    }

    /// Starts a new version of the board, without this player.
    fn remove_from_board(&mut self, player: PlayerNumber) {
        self.version += 1;
        if let Some(place) = self.standing(player).place.take() {
            self.order.remove(&place);
            self.vacated.push((self.version, place));
        }
    }

    pub fn attempts(&self, player: PlayerNumber) -> u64 {
        let standing = self.standings.get(player as usize);
        standing.map_or(0, |it| it.attempts.into())
    }

    pub fn has_solved(&self, player: PlayerNumber) -> bool {
        let standing = self.standings.get(player as usize);
        standing.is_some_and(|it| it.has_solved)
    }

    /// How many rows the board has.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn version(&self) -> BoardVersion {
        self.version
    }

    /// Whether a player on the board has found a Codemojex secret.
    pub fn has_perfect_total(&self) -> bool {
        self.order.first().and_then(BoardPlace::score) == Some(MAX_TOTAL.into())
    }

    /// From rank 1.
    pub fn places(&self) -> impl Iterator<Item = &BoardPlace> {
        self.order.iter()
    }

    /// The places after the first `skip`, on the board as it was in version `as_of`.
    pub fn places_at(&self, as_of: BoardVersion, skip: usize) -> impl Iterator<Item = &BoardPlace> {
        if as_of >= self.version {
            return Either::Left(self.order.range_idx(skip..));
        }
        let kept = self
            .places()
            .filter(move |place| place.since_version <= as_of);
        Either::Right(kept.merge(self.vacated_since(as_of).sorted()).skip(skip))
    }

    /// How many rows the board had in version `as_of`.
    pub fn len_at(&self, as_of: BoardVersion) -> usize {
        if as_of >= self.version {
            return self.len();
        }
        let kept = self.places().filter(|place| place.since_version <= as_of);
        kept.count() + self.vacated_since(as_of).count()
    }

    /// The places that were on the board in version `as_of`, and no longer are.
    fn vacated_since(&self, as_of: BoardVersion) -> impl Iterator<Item = &BoardPlace> {
        let first = self
            .vacated
            .partition_point(|&(vacated, _)| vacated <= as_of);
        let places = self.vacated[first..].iter().map(|(_, place)| place);
        places.filter(move |place| place.since_version <= as_of)
    }

    /// `None` if the player is not on the board.
    pub fn rows_above(&self, player: PlayerNumber) -> Option<usize> {
        let place = self.standings.get(player as usize)?.place?;
        Some(self.order.rank(&place))
    }

    /// About how much memory it takes. The set's nodes may be half empty.
    pub fn bytes(&self) -> usize {
        let order = 2 * self.len() * size_of::<BoardPlace>();
        size_of_val(&self.standings[..]) + order + size_of_val(&self.vacated[..])
    }
}

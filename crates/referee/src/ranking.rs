//! Ranks a game's players, as their guesses are played.
//!
//! It can also give the board as it stood earlier. A reader who pages through a board that moves
//! would otherwise miss the players who rise past them, and meet others twice.

use std::cmp::Reverse;

use indexset::BTreeSet;
use itertools::{Either, Itertools};
use scoring::codemojex::MAX_TOTAL;
use scoring_client::Score;

use crate::PlayerNumber;

/// Counts the changes to a board's order.
pub(crate) type Moment = u32;

/// Below every score. An `Option` would make a place twice as large.
const NO_SCORE: i32 = i32::MIN;

#[derive(Debug)]
pub(crate) struct Ranking {
    /// By player.
    standings: Vec<Standing>,
    /// From rank 1. Unlike the standard one, this set finds a rank without counting up to it.
    order: BTreeSet<Place>,
    /// The places that players have left, each after the moment when they did. Oldest first.
    left: Vec<(Moment, Place)>,
    now: Moment,
    /// How many players have played, the disqualified too.
    pub entrants: u64,
}

#[derive(Debug, Default, Clone, Copy)]
struct Standing {
    attempts: u32,
    /// `None` while they are not on the board.
    place: Option<Place>,
    is_disqualified: bool,
    has_solved: bool,
}

/// A player's best score. It sorts the highest first, no score last, and equal scores by who reached
/// theirs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    score: Reverse<i32>,
    reached: Moment,
    pub player: PlayerNumber,
}

impl Place {
    pub fn score(&self) -> Option<i64> {
        (self.score.0 != NO_SCORE).then_some(self.score.0.into())
    }
}

impl Default for Ranking {
    fn default() -> Self {
        Self {
            standings: Vec::new(),
            // A new set has room for 1,024 places, which most games never need. A copy has none.
            order: BTreeSet::new().clone(),
            left: Vec::new(),
            now: 0,
            entrants: 0,
        }
    }
}

impl Ranking {
    pub fn play(&mut self, player: PlayerNumber, score: &Score) {
        let standing = self.standing(player);
        standing.attempts += 1;
        standing.has_solved |= score.solved();
        let standing = *standing;
        self.entrants += u64::from(standing.attempts == 1);

        let score = match score {
            Score::Codemojex { total, .. } => Some(i64::from(*total)),
            // Distance Wordle scores minus the turns that it took, and nothing until then.
            turn => turn.solved().then_some(-i64::from(standing.attempts)),
        };
        let is_better = standing.place.is_none_or(|best| score > best.score());
        if is_better && !standing.is_disqualified {
            self.place(player, score);
        }
    }

    /// Takes a player off the board for good. Their attempts, past and future, are still counted.
    pub fn disqualify(&mut self, player: PlayerNumber) {
        self.standing(player).is_disqualified = true;
        self.take_off(player);
    }

    /// Makes these the board, in their order. Each is a player, their score and their attempts.
    pub fn replace_rows(&mut self, rows: impl Iterator<Item = (PlayerNumber, Option<i64>, u64)>) {
        for player in 0..self.standings.len() {
            self.take_off(player as PlayerNumber);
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
        self.take_off(player);
        let place = Place {
            score: Reverse(score.and_then(|it| it.try_into().ok()).unwrap_or(NO_SCORE)),
            reached: self.now,
            player,
        };
        self.standing(player).place = Some(place);
        self.order.insert(place);
    }

    /// Begins a new moment, in which a player is not on the board.
    fn take_off(&mut self, player: PlayerNumber) {
        self.now += 1;
        if let Some(place) = self.standing(player).place.take() {
            self.order.remove(&place);
            self.left.push((self.now, place));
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

    pub fn now(&self) -> Moment {
        self.now
    }

    /// Whether a player on the board has found a Codemojex secret.
    pub fn has_perfect_total(&self) -> bool {
        self.order.first().and_then(Place::score) == Some(MAX_TOTAL.into())
    }

    /// From rank 1.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.order.iter()
    }

    /// The places after the first `skip`, on the board as it was at a moment.
    pub fn places_at(&self, then: Moment, skip: usize) -> impl Iterator<Item = &Place> {
        if then >= self.now {
            return Either::Left(self.order.range_idx(skip..));
        }
        let kept = self.places().filter(move |place| place.reached <= then);
        Either::Right(kept.merge(self.left_since(then).sorted()).skip(skip))
    }

    /// How many rows the board had at a moment.
    pub fn len_at(&self, then: Moment) -> usize {
        if then >= self.now {
            return self.len();
        }
        let kept = self.places().filter(|place| place.reached <= then);
        kept.count() + self.left_since(then).count()
    }

    /// The places that were on the board at a moment, and no longer are.
    fn left_since(&self, then: Moment) -> impl Iterator<Item = &Place> {
        let first = self.left.partition_point(|&(left, _)| left <= then);
        let places = self.left[first..].iter().map(|(_, place)| place);
        places.filter(move |place| place.reached <= then)
    }

    /// `None` if the player is not on the board.
    pub fn rows_above(&self, player: PlayerNumber) -> Option<usize> {
        let place = self.standings.get(player as usize)?.place?;
        Some(self.order.rank(&place))
    }

    /// About how much memory it takes. The set's nodes may be half empty.
    pub fn bytes(&self) -> usize {
        let order = 2 * self.len() * size_of::<Place>();
        size_of_val(&self.standings[..]) + order + size_of_val(&self.left[..])
    }
}

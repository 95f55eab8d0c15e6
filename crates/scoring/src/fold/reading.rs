//! What a fold tells of its game.

use std::hash::Hash;
use std::num::NonZeroI64;

use super::{Fold, Index, Play, Verdict};
use crate::payout::MAX_POOL;

/// One player's line on the board.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row<'a, P> {
    /// The player.
    pub player: &'a P,
    /// The best total, or −T. `None` while a Distance Wordle player has not solved.
    pub score: Option<i64>,
    /// How many guesses count.
    pub attempts: u64,
}

impl<P: Clone + Ord + Hash> Fold<P> {
    /// The board's rows after the first `skip`.
    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row<'_, P>> {
        self.ranking.iter().skip(skip).map(|rank| {
            let player = self.guesses[rank.best as usize].player;
            Row {
                player: &self.players[player as usize].name,
                score: rank.score.0,
                attempts: self.standing(player).attempts.into(),
            }
        })
    }

    /// How many rows the board has.
    pub fn rows(&self) -> usize {
        self.ranking.len()
    }

    /// How many rows are above a player's.
    pub fn rows_above(&self, player: &P) -> Option<usize> {
        let rank = self.players[*self.player_index.get(player)? as usize].rank?;
        Some(self.ranking.range(..rank).count())
    }

    /// How many players have guessed, whether or not it counted.
    pub fn players(&self) -> usize {
        self.players.len()
    }

    /// How many guesses a player has made, or all players, whether or not they count.
    pub fn guesses(&self, player: Option<&P>) -> usize {
        player.map_or(self.guesses.len(), |player| self.guesses_of(player).len())
    }

    /// One of those guesses, by its number in stream order from 0.
    pub fn guess(&self, player: Option<&P>, number: usize) -> Option<(Play<&P>, Verdict)> {
        match player {
            Some(player) => self.judged(*self.guesses_of(player).get(number)? as usize),
            None => self.judged(number),
        }
    }

    /// The guess with this serial, which has a copy at `place`.
    pub fn find(&self, serial: u64, place: u64) -> Option<(Play<&P>, Verdict)> {
        let order = (self.place_of(serial, place), serial);
        let found = self.guesses.binary_search_by_key(&order, |it| it.order());
        self.judged(found.ok()?)
    }

    /// The guess that brought the last player that the game needs. It starts the game's clock.
    pub fn quorum(&self) -> Option<Play<&P>> {
        let (play, _) = self.judged(self.quorum? as usize)?;
        Some(play)
    }

    /// How many more players the game needs so as not to be void.
    pub fn players_needed(&self) -> u64 {
        let min_players = self.terms.min_players.unwrap_or(0);
        min_players.saturating_sub(self.entrants)
    }

    /// The place at which a perfect guess has ended the game.
    pub fn solved_at(&self) -> Option<u64> {
        Some(self.guesses[self.solved_by()? as usize].place)
    }

    /// The pool: what was `staked`, and what the guesses have added.
    pub fn pool(&self, staked: u64) -> u64 {
        let added = self.paid_for.saturating_mul(self.terms.pool_per_guess);
        staked.saturating_add(added).min(MAX_POOL)
    }

    fn guesses_of(&self, player: &P) -> &[Index] {
        match self.player_index.get(player) {
            Some(&player) => &self.players[player as usize].guesses,
            None => &[],
        }
    }

    fn judged(&self, at: usize) -> Option<(Play<&P>, Verdict)> {
        let guess = self.guesses.get(at)?;
        let play = Play {
            serial: guess.serial,
            place: guess.place,
            stamp: guess.stamp.map(NonZeroI64::get),
            player: &self.players[guess.player as usize].name,
            earned: guess.earned,
        };
        Some((play, guess.verdict))
    }
}

//! Queries on a game that serve the operator's page and commands, and not the API.

use std::collections::BTreeSet;

use scoring_client::{Attempt, Player, Rejection};

use crate::{Game, PlayerNumber, Prizes, StreamPosition, rules};

impl Game {
    /// What it would pay, if it were settled as it stands.
    pub fn prizes_now(&self) -> Prizes {
        rules::prizes(self)
    }

    /// Its pool, with the funds and what the guesses have added.
    pub fn pool(&self) -> u64 {
        self.pool
    }

    /// How many rows its board has.
    pub fn player_count(&self) -> u64 {
        self.ranking.len() as u64
    }

    /// The players who match `is_wanted`, among those who have guessed or are on the board.
    pub fn find_players(&self, is_wanted: impl Fn(&Player) -> bool) -> BTreeSet<Player> {
        let has_played = |&number: &PlayerNumber| {
            !self.history.of_player(number).is_empty() || self.ranking.rows_above(number).is_some()
        };
        let numbers = (0..self.players.len() as PlayerNumber).filter(has_played);
        let players = numbers.map(|number| self.players.get(number));
        players.filter(|it| is_wanted(it)).collect()
    }

    /// A player's guesses, newest first, after the first `skip`. Also says how many there are in all.
    pub fn latest_entries(
        &self,
        player: &Player,
        skip: usize,
    ) -> (impl Iterator<Item = Attempt>, usize) {
        let numbers = self.entries_of(player);
        let latest = numbers.iter().rev().skip(skip);
        (latest.map(|&number| self.nth_entry(number)), numbers.len())
    }

    /// All of its rejections, in no order.
    pub fn all_rejections(&self) -> impl Iterator<Item = &(StreamPosition, Rejection)> {
        self.history.all_rejections()
    }
}

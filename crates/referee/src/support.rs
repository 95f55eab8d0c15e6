//! What an operator's page and commands ask of a game, and the API does not.

use std::collections::BTreeSet;

use scoring_client::{Attempt, Player, Rejection};

use crate::{Game, Position, Prizes, rules};

impl Game {
    /// What it would pay, if it were settled as it stands.
    pub fn prizes_now(&self) -> Prizes {
        rules::prizes(self)
    }

    /// Its pool, with the funds and what the guesses have added.
    pub fn pool(&self) -> u64 {
        self.pool
    }

    /// Those of its players who are wanted.
    ///
    /// The board lacks the players none of whose guesses count, and a forgotten game has only its
    /// board. So this looks in both.
    pub fn find_players(&self, is_wanted: impl Fn(&Player) -> bool) -> BTreeSet<Player> {
        let players = self.history.players().chain(self.ranking.players());
        players.filter(|it| is_wanted(it)).cloned().collect()
    }

    /// A player's guesses, newest first, after the first `skip`. Also says how many there are in all.
    pub fn latest_entries(
        &self,
        player: &Player,
        skip: usize,
    ) -> (impl Iterator<Item = Attempt>, usize) {
        let total = self.history.len(Some(player));
        let numbers = (0..total.saturating_sub(skip)).rev();
        let entries = numbers.map(|number| self.show(self.history.nth(Some(player), number)));
        (entries, total)
    }

    /// All of its rejections, in no order.
    pub fn all_rejections(&self) -> impl Iterator<Item = &(Position, Rejection)> {
        self.history.all_rejections()
    }
}

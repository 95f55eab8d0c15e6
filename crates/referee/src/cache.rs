//! The games that are in memory.

use std::cell::Cell;

use ahash::{HashMap, HashSet};
use scoring_client::{GameId, State};

use crate::Game;

/// How many ids are remembered as belonging to no game.
const MAX_ABSENT_IDS: usize = 100_000;

/// An unsettled game can be evicted only after this many rounds without use. Evicting it too soon
/// is costly, as all games wait while the referee loads it again.
const UNSETTLED_IDLE_ROUNDS: u64 = 300;

#[derive(Debug, Default)]
pub(crate) struct Cache {
    games: HashMap<GameId, Cached>,
    /// The ids that are known to belong to no game. `None` if every game is in memory.
    absent: Option<HashSet<GameId>>,
    /// How often the cache has been shrunk, which serves as its clock.
    round: u64,
}

#[derive(Debug)]
struct Cached {
    game: Game,
    used_in_round: Cell<u64>,
}

impl Cached {
    fn is_idle(&self, round: u64) -> bool {
        let unused_for = round - self.used_in_round.get();
        match self.game.state() {
            State::Settled => unused_for > 0,
            _ => unused_for > UNSETTLED_IDLE_ROUNDS,
        }
    }
}

impl Cache {
    /// A cache that holds only some of the games. The others are loaded from their books.
    pub fn partial() -> Self {
        Self {
            absent: Some(HashSet::default()),
            ..Self::default()
        }
    }

    /// Whether the game is in memory, or is known not to exist.
    pub fn knows(&self, id: &GameId) -> bool {
        self.games.contains_key(id) || self.is_absent(id)
    }

    /// Whether the game is known not to exist.
    pub fn is_absent(&self, id: &GameId) -> bool {
        match &self.absent {
            Some(ids) => ids.contains(id),
            None => !self.games.contains_key(id),
        }
    }

    pub fn get(&self, id: &GameId) -> Option<&Game> {
        let cached = self.games.get(id)?;
        cached.used_in_round.set(self.round);
        Some(&cached.game)
    }

    pub fn get_mut(&mut self, id: &GameId) -> Option<&mut Game> {
        let cached = self.games.get_mut(id)?;
        cached.used_in_round.set(self.round);
        Some(&mut cached.game)
    }

    pub fn all(&self) -> impl Iterator<Item = &Game> {
        self.games.values().map(|cached| &cached.game)
    }

    pub fn insert(&mut self, game: Game) {
        self.remove(game.id());
        let used_in_round = Cell::new(self.round);
        let id = game.id().clone();
        self.games.insert(
            id,
            Cached {
                game,
                used_in_round,
            },
        );
    }

    pub fn note_absent(&mut self, id: GameId) {
        // No id may be both in memory and absent.
        self.games.remove(&id);
        if let Some(absent) = &mut self.absent {
            absent.insert(id);
        }
    }

    /// Drops the game, or the record that it does not exist.
    pub fn remove(&mut self, id: &GameId) {
        self.games.remove(id);
        if let Some(absent) = &mut self.absent {
            absent.remove(id);
        }
    }

    /// Evicts idle games, least recently used first, until the rest fit in `bytes` or none is idle.
    pub fn shrink_to(&mut self, bytes: usize) {
        let Some(absent) = &mut self.absent else {
            return;
        };
        if absent.len() > MAX_ABSENT_IDS {
            absent.clear();
        }
        let mut total: usize = self.all().map(Game::bytes).sum();
        if total > bytes {
            let idle = self.games.iter().filter(|(_, it)| it.is_idle(self.round));
            let mut idle =
                Vec::from_iter(idle.map(|(id, it)| (it.used_in_round.get(), id.clone())));
            idle.sort_unstable_by(|one, other| other.cmp(one));
            while total > bytes
                && let Some((_, id)) = idle.pop()
            {
                total -= self.games.remove(&id).map_or(0, |it| it.game.bytes());
            }
        }
        self.round += 1;
    }
}

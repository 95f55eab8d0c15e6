//! The games that may need a person: those that are held, overdue or set aside.

use std::collections::BTreeMap;

use scoring_client::{GameId, Held};
use scoring_referee::Roster;
use serde::Serialize;
use time::{Duration, OffsetDateTime};

/// How many games are named of each kind.
const NAMED: usize = 10;

/// A game is overdue this long after its deadline. It normally ends within a second, but a takeover
/// can delay that.
const GRACE: Duration = Duration::seconds(10);

#[derive(Clone, Default, Serialize)]
pub struct StuckGames {
    /// How many games are held.
    pub held_by_code: BTreeMap<String, u64>,
    /// The first few for each code, so that many reviews do not hide a loss.
    pub held_games: Vec<HeldGame>,
    /// How many games are set aside until they have been replayed, and the first few of them.
    pub unreadable_games: u64,
    pub set_aside_games: Vec<SetAsideGame>,
    /// How many are still open well after their deadlines, and the few that have waited longest.
    pub overdue: u64,
    pub overdue_games: Vec<GameId>,
}

#[derive(Clone, Serialize)]
pub struct HeldGame {
    pub game: GameId,
    #[serde(flatten)]
    pub held: Held,
}

#[derive(Clone, Serialize)]
pub struct SetAsideGame {
    pub game: GameId,
    pub cause: String,
}

impl StuckGames {
    /// The roster is enough for this, so no game has to be loaded.
    pub fn of(roster: &Roster, now: OffsetDateTime) -> Self {
        let mut stuck = Self::default();
        let mut overdue = Vec::new();
        for (id, game) in &roster.unsettled {
            if let Some(code) = game.held() {
                stuck.add_held(id, code);
            }
            if let Some(deadline) = game.deadline.filter(|&deadline| now - deadline > GRACE) {
                overdue.push((deadline, id));
            }
        }
        stuck
            .held_games
            .sort_by(|a, b| a.held.code.cmp(&b.held.code));

        overdue.sort();
        stuck.overdue = overdue.len() as u64;
        let longest = overdue.into_iter().take(NAMED);
        stuck.overdue_games = longest.map(|(_, id)| id.clone()).collect();

        stuck.unreadable_games = roster.set_aside.len() as u64;
        for (id, aside) in roster.set_aside.iter().take(NAMED) {
            let (game, cause) = (id.clone(), aside.cause.clone());
            stuck.set_aside_games.push(SetAsideGame { game, cause });
        }
        stuck
    }

    fn add_held(&mut self, id: &GameId, code: &str) {
        let count = self.held_by_code.entry(code.to_owned()).or_default();
        *count += 1;
        if *count <= NAMED as u64 {
            let game = id.clone();
            let held = Held::new(code, format!("`worker game show {id}` says why it is held"));
            self.held_games.push(HeldGame { game, held });
        }
    }
}

//! Ranks a game's players, as their guesses are played.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use scoring::codemojex::MAX_TOTAL;
use scoring_client::{Player, Row, Score};

#[derive(Debug, Default)]
pub(crate) struct Ranking {
    standings: HashMap<Player, Standing>,
    /// The players who are on the board, from rank 1.
    order: BTreeMap<Best, Player>,
    /// How many guesses have been played.
    plays: u64,
    /// How many players have played, the disqualified too.
    pub entrants: u64,
}

#[derive(Debug, Default)]
struct Standing {
    attempts: u64,
    /// `None` until they have played.
    best: Option<Best>,
    is_disqualified: bool,
}

/// A player's best score. It sorts the highest first, no score last, and equal scores by who reached
/// theirs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Best {
    score: Reverse<Option<i64>>,
    /// Which of the game's plays reached it.
    play: u64,
}

impl Ranking {
    pub fn play(&mut self, player: &Player, score: &Score) {
        let standing = self.standings.entry(player.clone()).or_default();
        standing.attempts += 1;
        self.entrants += u64::from(standing.attempts == 1);
        self.plays += 1;

        let score = match score {
            Score::Codemojex { total, .. } => Some(i64::from(*total)),
            // Distance Wordle scores minus the turns that it took, and nothing until then.
            turn => turn.solved().then_some(-(standing.attempts as i64)),
        };
        let reached = Best {
            score: Reverse(score),
            play: self.plays,
        };
        let is_better = standing.best.is_none_or(|best| reached < best);
        if standing.is_disqualified || !is_better {
            return;
        }
        if let Some(beaten) = standing.best.replace(reached) {
            self.order.remove(&beaten);
        }
        self.order.insert(reached, player.clone());
    }

    /// Takes a player off the board for good. Their attempts, past and future, are still counted.
    pub fn disqualify(&mut self, player: &Player) {
        let standing = self.standings.entry(player.clone()).or_default();
        standing.is_disqualified = true;
        if let Some(best) = standing.best.take() {
            self.order.remove(&best);
        }
    }

    pub fn attempts(&self, player: &Player) -> u64 {
        self.standings.get(player).map_or(0, |it| it.attempts)
    }

    /// Makes these the board, in their order.
    pub fn replace_rows(&mut self, rows: &[Row]) {
        self.standings.clear();
        self.order.clear();
        self.entrants = self.entrants.max(rows.len() as u64);
        for (play, row) in (0..).zip(rows) {
            let score = Reverse(row.score);
            let best = Best { score, play };
            let standing = Standing {
                attempts: row.attempts,
                best: Some(best),
                is_disqualified: false,
            };
            self.standings.insert(row.player.clone(), standing);
            self.order.insert(best, row.player.clone());
        }
    }

    /// How many rows the board has.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Whether a player on the board has found a Codemojex secret.
    pub fn has_perfect_total(&self) -> bool {
        self.scores().next() == Some(Some(MAX_TOTAL.into()))
    }

    /// From rank 1.
    pub fn players(&self) -> impl Iterator<Item = &Player> {
        self.order.values()
    }

    /// From rank 1.
    pub fn scores(&self) -> impl Iterator<Item = Option<i64>> {
        self.order.keys().map(|best| best.score.0)
    }

    /// The rows after the first `skip`, with no amounts.
    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row> {
        let ranked = (1..).zip(&self.order).skip(skip);
        ranked.map(|(rank, (best, player))| {
            Row::new(rank, player.clone(), best.score.0, self.attempts(player))
        })
    }

    /// `None` if the player is not on the board.
    pub fn rows_above(&self, player: &Player) -> Option<usize> {
        let best = self.standings.get(player)?.best?;
        Some(self.order.range(..best).count())
    }
}

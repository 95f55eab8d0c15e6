//! Plays one game again from the guesses that were sent, and not from what the streams have now.
//!
//! The judge needs a log that is whole. This is for the scenarios in which it is not, and knows only
//! Codemojex with the default weights.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::{Value, json};

pub const SECRET: &str = "ABCDEF";
pub const POOL: u64 = 9999;

/// A guess that the broker has confirmed.
#[derive(Clone)]
pub struct Guess {
    pub game: String,
    pub id: usize,
    pub player: String,
    pub code: String,
}

impl Guess {
    pub fn message(&self) -> Value {
        json!({"game": self.game, "id": self.id, "player": self.player, "guess": self.code})
    }

    fn score(&self) -> usize {
        let points = |(at, symbol)| Some(100 - 20 * SECRET.find(symbol as char)?.abs_diff(at));
        self.code.bytes().enumerate().filter_map(points).sum()
    }
}

/// What the game service knows of a game.
#[derive(Clone)]
pub struct Game {
    pub id: String,
    pub kind: &'static str,
    /// How many guesses had been sent, for any game, when it was first closed.
    pub closed_after: Option<usize>,
}

impl Game {
    /// How many of all the `guesses` come before its end, if it has ended.
    pub fn end(&self, guesses: &[Guess]) -> Option<usize> {
        let solves = |guess: &Guess| guess.game == self.id && guess.code == SECRET;
        let solved = guesses.iter().position(solves).map(|at| at + 1);
        let solved = solved.filter(|_| self.kind != "blind");
        solved.into_iter().chain(self.closed_after).min()
    }

    /// Whether a serial replay of `guesses` gives this settlement.
    pub fn deserves(&self, settlement: &Value, guesses: &[Guess]) -> bool {
        let Some(end) = self.end(guesses) else {
            return false;
        };
        let ranking = self.ranking(&guesses[..end]);
        settlement["players"] == ranking.len()
            && settlement["payouts"] == json!(self.payouts(&ranking))
            && settlement["void"].is_null()
            && settlement["incomplete"].is_null()
    }

    /// Each player's best score, from rank 1.
    fn ranking<'a>(&self, guesses: &'a [Guess]) -> Vec<(&'a str, usize)> {
        let counted = guesses.iter().filter(|guess| guess.game == self.id);
        let mut scores: Vec<_> = counted.map(|one| (&*one.player, one.score())).collect();
        // The sort is stable, so of equal scores the first to be reached stays first.
        scores.sort_by_key(|&(_, score)| Reverse(score));
        let mut seen = HashSet::new();
        scores.retain(|&(player, _)| seen.insert(player));
        scores
    }

    fn payouts(&self, ranking: &[(&str, usize)]) -> Vec<Value> {
        let best = ranking.iter().filter(|row| row.1 == ranking[0].1);
        let mut weights = match self.kind {
            "classic" => vec![1; best.count()],
            _ => vec![40, 25, 15, 12, 8],
        };
        weights.truncate(ranking.len());
        let sum: u64 = weights.iter().sum();
        let mut amounts: Vec<u64> = weights.iter().map(|weight| POOL * weight / sum).collect();
        if let [first, others @ ..] = &mut amounts[..] {
            *first = POOL - others.iter().sum::<u64>();
        }
        let rows = (1..).zip(ranking).zip(amounts);
        rows.map(|((rank, (player, score)), amount)| {
            json!({"rank": rank, "player": player, "score": score, "amount": amount})
        })
        .collect()
    }
}

//! Settled games for the release to archive or forget.

use serde_json::json;

use super::kinds::{Kind, crowded};
use super::{order, rooms, rulings};
use crate::release::stored::script::{Game, Step, close, guess, rejected, scored};

fn won_by_ada(kind: Kind, name: &str) -> Game {
    let codes = kind.codes();
    kind.game(name, json!({}))
        .opening([
            scored("a", "ada", codes.good),
            rejected(guess("a", "eve", codes.perfect), "id_conflict"),
            rejected(guess("bad", "eve", "1,2"), "invalid_guess"),
            close(),
            scored("late", "eve", codes.perfect),
        ])
        .left("settled", json!({}))
        .pays("ada 1000", json!({}))
}

pub fn archived() -> Vec<Game> {
    let mut games = Vec::from(Kind::ALL.map(|kind| won_by_ada(kind, "archived")));
    games.extend([
        crowded("crowded:archived"),
        order::settled(order::corrected("corrected:archived")),
        rooms::settled("room:archived"),
        rulings::ruled_on("review:archived"),
    ]);
    games
}

/// Its subjects stay beside its archive, as the consumer `reader` has not had its results.
pub fn half_archived() -> Game {
    won_by_ada(Kind::Golden, "half-archived")
}

pub fn to_forget(kind: Kind, name: &str) -> Game {
    let nothing = json!({"guesses": [], "total": 0});
    let repeat = guess("a", "ada", kind.codes().good);
    won_by_ada(kind, name).after_upgrade([
        rejected(repeat, "unknown_game"),
        Step::Ask("history", json!({"all": true}), nothing),
    ])
}

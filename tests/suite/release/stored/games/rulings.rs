//! Holds of every kind, and games that were cancelled, forced or had a player disqualified.

use serde_json::{Value, json};

use crate::release::stored::script::{Game, Step, ask, close, refused, scored};

/// Eve leads Ada.
fn played(id: &str, settings: Value) -> Game {
    Game::new(id, settings).opening([scored("a", "ada", "XBCDEF"), scored("e", "eve", "BACDEF")])
}

fn held(code: &str) -> Value {
    json!({"held": {"code": code}})
}

fn settle() -> Step {
    ask("game.settle", json!({}))
}

fn force() -> Step {
    ask("game.settle", json!({"force": true}))
}

fn cancel() -> Step {
    ask("game.cancel", json!({"reason": "a mistake"}))
}

fn disqualify_eve() -> Step {
    ask(
        "game.disqualify",
        json!({"player": "eve", "reason": "a bot"}),
    )
}

fn without_eve() -> Value {
    json!({"disqualified": ["eve"], "disqualification_reasons": {"eve": "a bot"}})
}

fn under_review(id: &str, kind: &str) -> Game {
    played(id, json!({"review": true, "type": kind}))
        .opening([close(), Step::Until(held("review"))])
        .left("closing", held("review"))
}

fn cancelled(id: &str, state: &str) -> Game {
    let view = json!({"void": "cancelled", "cancel_reason": "a mistake"});
    played(id, json!({"type": "blind"}))
        .opening([cancel()])
        .left(state, view)
        .pays("", json!({"void": "cancelled", "unpaid": 1000}))
}

pub fn ruled_on(id: &str) -> Game {
    under_review(id, "classic")
        .opening([disqualify_eve(), settle()])
        .left("settled", without_eve())
        .after_upgrade([refused("game.cancel", json!({}), "game_settled")])
        .pays("ada 1000", json!({"disqualified": ["eve"]}))
}

pub fn at_rest() -> Vec<Game> {
    // Eve's guesses still feed the pool, and her 600 does not end the game.
    let banned = played("disqualified:open", json!({"pool_per_guess": 10}))
        .opening([disqualify_eve()])
        .left("open", without_eve())
        .after_upgrade([scored("e2", "eve", "ABCDEF"), close()])
        .pays(
            "ada 1030",
            json!({"ended_by": "close", "disqualified": ["eve"]}),
        );

    // Eve's 600 had ended the game, so Bob's came too late.
    let end_stays = played("disqualified:winner", json!({"review": true}))
        .opening([
            scored("e2", "eve", "ABCDEF"),
            Step::Until(held("review")),
            scored("b", "bob", "ABCDEF"),
            disqualify_eve(),
        ])
        .left("closing", without_eve())
        .after_upgrade([settle()])
        .pays(
            "ada 1000",
            json!({"ended_by": "solved", "disqualified": ["eve"]}),
        );

    vec![
        banned,
        end_stays,
        played("review:open", json!({"review": true}))
            .left("open", json!({"review": true}))
            .after_upgrade([close(), Step::Until(held("review")), settle()])
            .pays("eve 1000", json!({})),
        under_review("review:blind", "blind")
            .after_upgrade([settle()])
            .pays("eve 616, ada 384", json!({})),
        under_review("review:to-disqualify", "classic")
            .after_upgrade([disqualify_eve(), settle()])
            .pays("ada 1000", json!({"disqualified": ["eve"]})),
        under_review("review:to-cancel", "golden")
            .after_upgrade([cancel()])
            .pays("", json!({"void": "cancelled"})),
        ruled_on("review:settled"),
        cancelled("cancelled:settled", "settled"),
    ]
}

/// The rulings were made, and the games still wait for the backlog.
pub fn in_flight() -> Vec<Game> {
    let released = under_review("review:lifted", "classic")
        .opening([disqualify_eve(), settle()])
        .left("closing", without_eve())
        .pays("ada 1000", json!({"disqualified": ["eve"]}));
    vec![released, cancelled("cancelled:closing", "closing")]
}

/// Games that their group's event holds with `code`. The release forces one of them.
fn held_by_an_event(code: &str) -> Vec<Game> {
    let game = |name| {
        let game = played(&format!("{code}:{name}"), json!({}));
        game.then([close(), Step::Until(held(code))])
    };
    let incomplete = json!({"incomplete": true});
    vec![
        game("held")
            .left("closing", held(code))
            .after_upgrade([refused("game.settle", json!({}), "game_held"), force()])
            .pays("eve 1000", incomplete.clone()),
        game("to-cancel")
            .left("closing", held(code))
            .after_upgrade([cancel()])
            .pays("", json!({"void": "cancelled", "incomplete": true})),
        game("forced")
            .then([force()])
            .left("settled", incomplete.clone())
            .pays("eve 1000", incomplete),
    ]
}

pub fn restored() -> Vec<Game> {
    held_by_an_event("restored")
}

/// Games that were open for a guess that is lost.
pub fn incomplete() -> Vec<Game> {
    let goes_on = played("incomplete:open", json!({}))
        .left("open", held("incomplete"))
        .after_upgrade([scored("b", "bob", "ABCDFE"), close()])
        .after_upgrade([refused("game.settle", json!({}), "game_held"), force()])
        .pays("eve 500, bob 500", json!({"incomplete": true}));
    let mut games = held_by_an_event("incomplete");
    games.push(goes_on);
    games
}

/// The guess stream goes back to before Ada's guess, and her result survives. Cy then equals her
/// score with a lower sequence, and must still rank after her.
pub fn rewound() -> Vec<Game> {
    let game = |id| {
        Game::new(id, json!({"type": "golden", "weights": [3, 1]}))
            .opening([scored("b", "bob", "AAAAAA"), scored("a", "ada", "BACDEF")])
            .then([scored("c", "cy", "ABCDFE"), Step::Until(held("incomplete"))])
            .pays("ada 750, cy 250", json!({"incomplete": true}))
    };
    vec![
        game("rewound:open")
            .left("open", held("incomplete"))
            .after_upgrade([scored("d", "dee", "BACDEF"), close(), force()]),
        game("rewound:forced")
            .then([close(), force()])
            .left("settled", json!({})),
    ]
}

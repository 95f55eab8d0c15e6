//! Prize rooms with every setting, and funds.

use serde_json::{Value, json};

use crate::release::stored::script::{
    Game, Step, ask, close, guess, merged, refused, rejected, scored,
};

const TEN_YEARS: u64 = 10 * 365 * 24 * 3600;

fn fund(id: &str, amount: u64) -> Step {
    ask("game.fund", json!({"id": id, "amount": amount}))
}

fn metadata() -> Value {
    json!({"fee": 12, "hall": {"name": "Zoë's", "seats": [1, 2.5, null]}})
}

/// Ada has used up her attempts with 560, Bob has 400, and the pool is 100 + 500 + 3 × 10.
fn room(id: &str) -> Game {
    let settings = json!({
        "type": "golden", "weights": [3, 1], "pool": 100, "pool_per_guess": 10,
        "starts_at": "2020-01-01T00:00:00Z", "ends_at": "2999-01-01T00:00:00Z",
        "min_players": 2, "duration": TEN_YEARS, "max_attempts": 2, "metadata": metadata(),
    });
    let call = json!({"id": "b", "player": "bob", "guess": "FBCDEA"});
    Game::new(id, settings).opening([
        fund("sponsor", 500),
        scored("a1", "ada", "AAAAAA"),
        scored("a2", "ada", "BACDEF"),
        Step::Ask("guess", call, json!({"counted": true})),
        // It has a result, and is one attempt too many to win.
        scored("a3", "ada", "ABCDEF"),
    ])
}

/// What a room's view repeats of it.
fn view() -> Value {
    json!({
        "starts_at": "2020-01-01T00:00:00Z", "min_players": 2, "duration": TEN_YEARS,
        "max_attempts": 2, "pool_per_guess": 10, "metadata": metadata(), "funded": 500,
    })
}

/// A fund's id stays taken, whatever has become of its game.
fn repeated_funds() -> [Step; 2] {
    let another_amount = json!({"id": "sponsor", "amount": 1});
    [
        fund("sponsor", 500),
        refused("game.fund", another_amount, "id_conflict"),
    ]
}

pub fn settled(id: &str) -> Game {
    let late = json!({"id": "late", "amount": 1});
    room(id)
        .opening([close()])
        .left("settled", view())
        .after_upgrade(repeated_funds())
        .after_upgrade([refused("game.fund", late, "game_ended")])
        .pays(
            "ada 473, bob 157",
            json!({"pool": 630, "metadata": metadata()}),
        )
}

pub fn at_rest() -> Vec<Game> {
    let running = room("room:running")
        .left("open", view())
        .after_upgrade(repeated_funds())
        .after_upgrade([
            fund("another", 160),
            Step::Sent(guess("a4", "ada", "ABCDEF")),
            scored("b2", "bob", "ABCDEF"),
        ])
        .pays(
            "bob 600, ada 200",
            json!({"ended_by": "solved", "pool": 800, "metadata": metadata()}),
        );

    let early = || rejected(guess("a", "ada", "ABCDEF"), "unknown_game");
    let not_started = Game::new("room:early", json!({"starts_at": "2999-01-01T00:00:00Z"}))
        .opening([early()])
        .left("open", json!({}))
        .after_upgrade([early(), close()])
        .pays("", json!({"players": 0}));

    // Ada's 600 ends the game only with the guess that brings the quorum.
    let gathering = Game::new("room:gathering", json!({"min_players": 2}))
        .opening([scored("a", "ada", "ABCDEF")])
        .left("open", json!({}))
        .after_upgrade([scored("b", "bob", "AAAAAA")])
        .pays("ada 1000", json!({"ended_by": "solved", "players": 2}));

    let waiting = Game::new("room:waiting", json!({"min_players": 2, "duration": 1}))
        .opening([scored("a", "ada", "AAAAAA")])
        .left("open", json!({}))
        .after_upgrade([scored("b", "bob", "BACDEF")])
        .pays("bob 1000", json!({"ended_by": "deadline"}));

    let timed_out = Game::new("room:timed-out", json!({"duration": 1}))
        .opening([scored("a", "ada", "AAAAAA")])
        .left("settled", json!({}))
        .pays("ada 1000", json!({"ended_by": "deadline"}));

    let void = json!({"void": "too_few_players"});
    let short = |id| {
        Game::new(id, json!({"min_players": 3}))
            .opening([fund("sponsor", 500), scored("a", "ada", "ABCDEF")])
            .pays("", merged(void.clone(), json!({"unpaid": 1500})))
    };
    let still_short = short("room:short").left("open", json!({"funded": 500}));

    vec![
        running,
        settled("room:settled"),
        not_started,
        gathering,
        waiting,
        timed_out,
        still_short.after_upgrade([close()]),
        short("room:void")
            .opening([close()])
            .left("settled", void.clone()),
    ]
}

pub fn in_flight() -> Vec<Game> {
    let behind = room("room:behind")
        .backlog([guess("a4", "ada", "ABCDEF"), guess("c", "cy", "XBCDEF")])
        .left("open", view())
        .after_upgrade([close()])
        .pays("ada 480, cy 160", json!({"pool": 640}));

    // Ada's first guess is still to be scored. It uses up her attempt, so her 600 does not win.
    let limited = Game::new("room:limited", json!({"max_attempts": 1}))
        .slow([guess("a1", "ada", "AAAAAA")])
        .opening([scored("a2", "ada", "ABCDEF"), scored("b", "bob", "FBCDEA")])
        .left("open", json!({}))
        .after_upgrade([close()])
        .pays("bob 1000", json!({"ended_by": "close"}));

    let clock = Game::new("room:clock", json!({"duration": 1}))
        .backlog([guess("a", "ada", "AAAAAA")])
        .left("open", json!({}))
        .pays("ada 1000", json!({"ended_by": "deadline"}));

    let closing = settled("room:closing").left("closing", view());
    vec![behind, limited, clock, closing]
}

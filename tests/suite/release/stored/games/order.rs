//! Games whose guesses the release scored out of order. What it stored stands, and order still
//! comes from the stream.

use serde_json::json;

use crate::release::stored::script::{Game, Step, close, guess, scored};

/// Ada's later copy is scored first. Only a correction puts her ahead of Bob.
pub fn corrected(id: &str) -> Game {
    Game::new(id, json!({"type": "golden", "weights": [3, 1]}))
        .slow([guess("a", "ada", "BACDEF")])
        .opening([scored("b", "bob", "BACDEF"), scored("a", "ada", "BACDEF")])
        .pays("ada 750, bob 250", json!({}))
}

/// Eve's use of an id is scored before Ada's earlier one. A replay in order would pay Ada.
fn overtaken(id: &str) -> Game {
    let is_eves = Step::Ask("result", json!({"id": "a"}), json!({"player": "eve"}));
    Game::new(id, json!({}))
        .slow([guess("a", "ada", "BACDEF")])
        .opening([scored("a", "eve", "FBCDEA")])
        .after_upgrade([is_eves])
        .pays("eve 1000", json!({"players": 1}))
}

fn open(game: Game) -> Game {
    game.left("open", json!({})).after_upgrade([close()])
}

pub fn settled(game: Game) -> Game {
    game.then([close()]).left("settled", json!({}))
}

pub fn at_rest() -> Vec<Game> {
    vec![
        open(corrected("corrected:open")),
        open(overtaken("overtaken:open")),
        settled(corrected("corrected:settled")),
        settled(overtaken("overtaken:settled")),
    ]
}

/// The slow worker never finishes with these.
pub fn in_flight() -> Vec<Game> {
    // The release stored an end by the close, before it had seen that Ada had won.
    let won = Game::new("won:closing", json!({}))
        .slow([guess("a", "ada", "ABCDEF")])
        .opening([scored("b", "bob", "BACDEF"), close()])
        .left("closing", json!({}))
        .pays("ada 1000", json!({"ended_by": "solved", "players": 1}));

    let unseen = Game::new("won:unseen", json!({}))
        .backlog([guess("a", "ada", "ABCDEF"), guess("b", "bob", "ABCDEF")])
        .left("open", json!({}))
        .pays("ada 1000", json!({"ended_by": "solved", "players": 1}));

    vec![
        open(corrected("corrected:behind")),
        open(overtaken("overtaken:behind")),
        won,
        unseen,
    ]
}

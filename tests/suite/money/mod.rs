//! Fees, and the list of what a settled game owes.

mod keys;
mod rules;
mod stream;

use serde_json::{Value, json};

use crate::games::{brief, call, create};
use crate::support::Bus;

/// A golden room in which ada wins, bob is second and eve gets clips. Ada has paid twice.
pub async fn play_room(bus: &Bus, game: &str, mut settings: Value) {
    (settings["type"], settings["weights"]) = (json!("golden"), json!([3, 1]));
    (settings["pool"], settings["fee"]) = (json!(100), json!(10));
    create(bus, game, settings).await;
    let turns = [
        ("ada", "FEDCBA"),
        ("bob", "BADCEF"),
        ("ada", "BACDEF"),
        ("eve", "FBDCEA"),
    ];
    for (id, (player, code)) in turns.into_iter().enumerate() {
        assert_eq!(call(bus, game, id, player, code).await["charged"], true);
    }
}

pub const ROOM_OWES: &str = "prize ada 75, prize bob 25, clips eve 36";

pub async fn transfers(bus: &Bus, game: &str) -> Value {
    bus.ask("transfers", json!({"game": game})).await["transfers"].take()
}

pub fn in_brief(transfers: &Value) -> String {
    brief(transfers, &["kind", "player", "amount"])
}

/// A golden game with so many players, each of whom is owed something.
pub async fn play_crowd(bus: &Bus, game: &str, players: usize) {
    create(bus, game, json!({"type": "golden"})).await;
    let guess = |n| crate::games::play(game, n, &format!("p{n}"), "BACDEF");
    bus.publish_all((0..players).map(guess)).await;
}

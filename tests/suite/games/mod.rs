//! Registered games, through the API as any language would use it.

mod api;
mod blind;
mod endings;
mod events;
mod funds;
mod guess_call;
mod moving_pages;
mod order;
mod ordinary_input;
mod pages;
mod patience;
mod requests;
mod room_commands;
mod rulings;
mod schemas;
mod settings;
mod silent_log;

use serde_json::{Value, json};

use crate::support::{Bus, until};

/// A Codemojex game with the secret ABCDEF and a pool of 1000, unless `settings` says otherwise.
pub async fn create(bus: &Bus, id: &str, settings: Value) -> Value {
    let mut game = json!({"id": id, "secret": "ABCDEF", "pool": 1000});
    game.as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    let view = bus.ask("game.create", game).await;
    assert_eq!(view["id"], id, "{view}");
    view
}

pub fn play(game: &str, id: impl ToString, player: &str, code: &str) -> Value {
    json!({"game": game, "id": id.to_string(), "player": player, "guess": code})
}

/// Plays by the `guess` call, and returns the entry or the error.
pub async fn call(bus: &Bus, game: &str, id: impl ToString, player: &str, code: &str) -> Value {
    bus.ask("guess", play(game, id, player, code)).await
}

/// A game's whole history, as in `g1 true null, g2 false after_end`.
pub async fn verdicts(bus: &Bus, game: &str) -> String {
    let history = bus.ask("history", json!({"game": game, "all": true})).await;
    brief(&history["guesses"], &["id", "counted", "reason"])
}

pub async fn close(bus: &Bus, game: &str) -> Value {
    assert_ne!(
        bus.ask("game.close", json!({"game": game})).await["state"],
        "open"
    );
    bus.settlement(game).await
}

/// Closes a game that must then be held as incomplete, and settles it on what there is.
pub async fn close_and_force(bus: &Bus, game: &str) -> Value {
    let view = async || bus.ask("game.close", json!({"game": game})).await;
    until("it is held", async || {
        view().await["held"]["code"] == "incomplete"
    })
    .await;
    bus.ask("game.settle", json!({"game": game, "force": true}))
        .await;
    let settlement = bus.settlement(game).await;
    assert_eq!(settlement["incomplete"], true);
    settlement
}

/// Some fields of each item, as in `ada 560 2, bob 500 1`.
pub fn brief(items: &Value, keys: &[&str]) -> String {
    let field = |item: &Value, key: &str| item[key].to_string().replace('"', "");
    let line = |item| {
        keys.iter()
            .map(|key| field(item, key))
            .collect::<Vec<_>>()
            .join(" ")
    };
    items
        .as_array()
        .unwrap_or_else(|| panic!("{items}"))
        .iter()
        .map(line)
        .collect::<Vec<_>>()
        .join(", ")
}

pub async fn board(bus: &Bus, game: &str) -> String {
    brief(
        &bus.ask("board", json!({"game": game})).await["rows"],
        &["player", "score", "attempts"],
    )
}

pub fn paid(settlement: &Value) -> String {
    brief(&settlement["payouts"], &["player", "amount"])
}

/// Gives every unsettled game the hold that a loss or a restore would.
pub async fn put_on_hold(bus: &Bus, game: &str, code: &str) {
    let held = json!({"code": code, "message": "guesses are lost"});
    let hold = json!({"after": bus.position().await, "lost_at": null, "held": held});
    let command = json!({"format": 5, "input": {"hold": hold}});
    let appended = bus.try_request("scoring.commands._.hold", command.to_string());
    appended.await.unwrap();
    until("it is held", async || {
        bus.ask("game.get", json!({"game": game})).await["held"]["code"] == code
    })
    .await;
}

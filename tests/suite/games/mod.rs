//! Registered games, through the API as any language would use it.

mod api;
mod blind;
mod endings;
mod events;
mod funds;
mod guess_call;
mod order;
mod ordinary_input;
mod pages;
mod patience;
pub mod precedents;
mod requests;
mod room_commands;
mod rulings;
mod schemas;
mod settings;
mod stored_format;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Bus, Stored, until};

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

/// How many pages of final boards and corrections are stored.
pub async fn board_parts(bus: &Bus) -> usize {
    let all = bus.all("BOARDS").await;
    let is_of_a_game = |stored: &&Stored| stored.subject != "scoring.boards._.games";
    all.iter().filter(is_of_a_game).count()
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

/// Changes a game's stored record behind the workers' backs.
pub async fn edit_record(bus: &Bus, game: &str, edit: impl FnOnce(&mut Value)) {
    let key = format!("$KV.SCORING_GAMES.{game}");
    let query = json!({"last_by_subj": key});
    let stored = bus.must("STREAM.MSG.GET.KV_SCORING_GAMES", query).await;
    let data = BASE64_STANDARD.decode(stored["message"]["data"].as_str().unwrap());
    let mut record = serde_json::from_slice(&data.unwrap()).unwrap();
    edit(&mut record);
    let reply = bus.try_request(&key, record.to_string()).await.unwrap();
    assert!(reply["error"].is_null(), "{reply}");
}

/// Gives an open game the hold that a loss or a restore would.
pub async fn put_on_hold(bus: &Bus, game: &str, code: &str) {
    let hold = json!({"code": code, "message": "guesses are lost", "may_pass": false});
    edit_record(bus, game, |record| {
        record["format"] = json!(2);
        record["rulings"]["hold"] = hold;
    })
    .await;
}

//! A game pays rightly or is held, whatever the broker has lost. Each test has one fault;
//! `chaos::losses` mixes them under load.
//!
//! Every game's secret is ABCDEF, so BACDEF scores 560, XBCDEF 500, FBCDEA 400 and AAAAAA 300.

mod bad_records;
mod expiry;
mod guesses;
mod machine;
mod outcomes;
mod settlements;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Bus, until};

/// What the games bucket has under a key.
async fn in_bucket(bus: &Bus, key: &str) -> Vec<u8> {
    let query = json!({"last_by_subj": format!("$KV.SCORING_GAMES.{key}")});
    let reply = bus.api("STREAM.MSG.GET.KV_SCORING_GAMES", query).await;
    let data = reply["message"]["data"].as_str().unwrap_or_default();
    BASE64_STANDARD.decode(data).unwrap()
}

/// Null if there is none.
async fn newest_checkpoint(bus: &Bus) -> Value {
    let ledger = in_bucket(bus, "broker.ledger").await;
    let ledger: Value = serde_json::from_slice(&ledger).unwrap_or_default();
    ledger["checkpoints"][0].clone()
}

/// Waits until the workers' checkpoint vouches for every guess and its ack. A loss after that is
/// the hard case, as the checkpoint must not be believed.
async fn proved(bus: &Bus) {
    let last = bus.position().await;
    until("every guess is proved", async || {
        let newest = newest_checkpoint(bus).await;
        newest["through"] == last && newest["consumer"][1] == last
    })
    .await;
}

/// Closes a game, and waits until it is settled or held. Returns its view.
async fn finish(bus: &Bus, game: &str) -> Value {
    bus.ask("game.close", json!({"game": game})).await;
    bus.settled_or_held(game).await
}

/// Closes a game that must not be held, and returns its settlement.
async fn settle(bus: &Bus, game: &str) -> Value {
    let view = finish(bus, game).await;
    assert_eq!(view["state"], "settled", "{view}");
    let settlement = bus.settlement(game).await;
    assert_eq!(settlement["incomplete"], Value::Null, "{settlement}");
    settlement
}

/// Closes a game that must be held, and that only force may settle.
async fn assert_held(bus: &Bus, game: &str) {
    let view = finish(bus, game).await;
    assert_eq!(view["state"], "closing", "{view}");
    assert_eq!(view["held"]["code"], "incomplete", "{view}");
    let refusal = bus.ask("game.settle", json!({"game": game})).await;
    assert_eq!(refusal["error"]["code"], "game_held", "{refusal}");
    let query = json!({"last_by_subj": format!("scoring.settled.{game}")});
    assert_eq!(bus.get("SETTLEMENTS", query).await, None);
}

/// Settles a held game on what there is, and returns its settlement.
async fn force(bus: &Bus, game: &str) -> Value {
    let request = json!({"game": game, "force": true});
    bus.ask("game.settle", request).await;
    let settlement = bus.settlement(game).await;
    assert_eq!(settlement["incomplete"], true, "{settlement}");
    settlement
}

/// The subject and body of each message in a stream, in the order of the subjects.
async fn contents(bus: &Bus, stream: &str) -> Vec<(String, String)> {
    let all = bus.all(stream).await.into_iter();
    let mut contents: Vec<_> = all
        .map(|stored| (stored.subject, String::from_utf8(stored.body).unwrap()))
        .collect();
    contents.sort();
    contents
}

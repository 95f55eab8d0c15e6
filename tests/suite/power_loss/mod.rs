//! A game pays rightly or is held, whatever the broker has lost. Each test has one fault;
//! `chaos::losses` mixes them under load.
//!
//! Every game's secret is ABCDEF, so BACDEF scores 560, XBCDEF 500, FBCDEA 400 and AAAAAA 300.

mod bad_records;
mod decisions;
mod expiry;
mod guesses;
pub mod machine;
mod outcomes;
mod settlements;

use scoring_referee::stored::Checkpoint;
use serde_json::{Value, json};

use crate::support::{Bus, eventually};

/// What a message of the journal or the books holds, unless that takes several messages.
pub fn unpack<T: serde::de::DeserializeOwned>(message: &[u8]) -> Option<T> {
    const PREFIX_BYTES: usize = 14;
    scoring_referee::stored::unpack(message.get(PREFIX_BYTES..)?)
}

/// Waits until a checkpoint has all that is in the log, and its mark vouches for the outputs. A loss
/// after that is the hard case, as the checkpoint must not be believed.
pub async fn marked(bus: &Bus) -> Checkpoint {
    bus.decided().await;
    let last = async |stream, subject| bus.get(stream, json!({"last_by_subj": subject})).await;
    let batch = last("JOURNAL", ">").await.expect("a referee has begun");
    eventually("a checkpoint's mark has every batch", async || {
        let stored = last("BOOKS", "scoring.books.checkpoint").await?;
        let checkpoint: Checkpoint = unpack(&stored.body)?;
        // An older one may be of a journal that has gone back since.
        let has_all = stored.time > batch.time && checkpoint.mark.floor >= batch.sequence;
        has_all.then_some(checkpoint)
    })
    .await
}

/// Closes a game that must not be held, and returns its settlement.
async fn settle(bus: &Bus, game: &str) -> Value {
    let view = bus.ask("game.close", json!({"game": game})).await;
    assert_eq!(view["state"], "settled", "{view}");
    let settlement = bus.settlement(game).await;
    assert_eq!(settlement["incomplete"], Value::Null, "{settlement}");
    settlement
}

/// Closes a game that must be held, and that only force may settle.
async fn assert_held(bus: &Bus, game: &str) {
    let view = bus.ask("game.close", json!({"game": game})).await;
    assert_eq!(view["state"], "closing", "{view}");
    assert_eq!(view["held"]["code"], "incomplete", "{view}");
    let refusal = bus.ask("game.settle", json!({"game": game})).await;
    assert_eq!(refusal["error"]["code"], "game_held", "{refusal}");
    let query = json!({"last_by_subj": format!("scoring.settled.{game}")});
    assert_eq!(bus.get("SETTLEMENTS", query).await, None);
}

/// Settles a game on what there is, which must be held. Returns its settlement.
async fn force(bus: &Bus, game: &str) -> Value {
    assert_held(bus, game).await;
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

//! Values for the model's tests to start from.

use std::ops::RangeInclusive;

use rand::SeedableRng;
use rand::rngs::StdRng;
use scoring_client::{Definition, Guess, Scored};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::info::{ConsumerInfo, StreamInfo};
use super::layout;
use super::record::Record;

/// Where the guess stream was when each of these games started.
pub const START: u64 = 10;

/// So many seconds into 2030.
pub fn second(seconds: i64) -> OffsetDateTime {
    OffsetDateTime::from_unix_timestamp(1_893_456_000 + seconds).unwrap()
}

pub fn written(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap()
}

/// Game `G`, with the secret ABCDEF and a pool of 1000, unless `changes` says otherwise.
pub fn definition(changes: Value) -> Definition {
    let mut request = json!({"id": "G", "secret": "ABCDEF", "pool": 1000});
    for (field, value) in changes.as_object().unwrap() {
        request[field] = value.clone();
    }
    Definition::parse(request.to_string().as_bytes()).unwrap()
}

/// That game, open since [`START`].
pub fn game(changes: Value) -> Record {
    let mut record = Record::new(&definition(changes), &mut StdRng::seed_from_u64(1));
    record.start_at(START);
    record
}

pub fn wordle() -> Record {
    game(json!({"rules": "distance-wordle", "number_values": 6, "secret": [1, 3]}))
}

/// The result of a player's guess `g` in a game.
pub fn result(record: &Record, player: &str, code: &str) -> Scored {
    let guess = json!({"id": "g", "game": record.id(), "player": player, "guess": code});
    let guess = guess.to_string();
    let rules = record.rules().unwrap();
    Guess::parse(guess.as_bytes())
        .unwrap()
        .score(Some(&rules))
        .unwrap()
}

/// A guess's place, its player and its code. It was stamped at the second that its place gives.
pub type Turn = (u64, &'static str, &'static str);

/// A stream on one server, created at second 0, that holds these sequences.
pub fn stream_info(sequences: RangeInclusive<u64>) -> StreamInfo {
    let state = json!({
        "first_seq": sequences.start(),
        "last_seq": sequences.end(),
        "messages": sequences.clone().count(),
        "bytes": 0,
    });
    let info =
        json!({"config": {"num_replicas": 1}, "created": written(second(0)), "state": state});
    serde_json::from_value(info).unwrap()
}

/// The workers' consumer, before its first delivery.
pub fn consumer_info() -> ConsumerInfo {
    let nowhere = json!({"consumer_seq": 0, "stream_seq": 0});
    let info = json!({
        "config": layout::consumer_config(None), "created": written(second(0)),
        "delivered": nowhere, "ack_floor": nowhere, "num_pending": 0, "num_ack_pending": 0,
    });
    serde_json::from_value(info).unwrap()
}

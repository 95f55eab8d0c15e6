//! Opens and closes games all through a run, so that every fault finds some game in mid-settlement.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::sleep;

use super::load::State;
use crate::support::Bus;

/// What the game service knows of a game, without taking the workers' word for it.
#[derive(Clone)]
pub struct Dealt {
    pub definition: Value,
    /// The start that the workers reported.
    pub start: u64,
    /// The newest sequence confirmed before the close was first sent, and the stream's position
    /// after its reply.
    pub closed_between: Option<(u64, u64)>,
}

pub type Games = BTreeMap<String, Dealt>;

fn definition(number: u64, random: &mut Rng) -> Value {
    let mut secret = ["A", "B", "C", "D", "E", "F", "G", "H"];
    random.shuffle(&mut secret);
    let mut game = json!({"id": format!("G{number:05}"), "pool": random.u64(..100_000), "secret": secret[..6]});
    match number % 4 {
        3 => {
            (game["rules"], game["number_values"]) = (json!("distance-wordle"), json!(4));
            game["secret"] = json!([random.u8(..4), random.u8(..4)]);
        }
        kind => game["type"] = json!(["classic", "golden", "blind"][kind as usize]),
    }
    if number.is_multiple_of(3) {
        game["ends_at"] = json!(
            (OffsetDateTime::now_utc() + Duration::from_millis(900))
                .format(&Rfc3339)
                .unwrap()
        );
    }
    game
}

pub async fn deal(bus: Bus, state: Arc<Mutex<State>>, mut random: Rng) {
    for number in 0.. {
        let finished = state.lock().unwrap().finished;
        if !finished {
            create(&bus, &state, definition(number, &mut random)).await;
            sleep(Duration::from_millis(400)).await;
        }
        let open = |(id, game): (&String, &Dealt)| {
            (game.closed_between.is_none() && game.definition["ends_at"].is_null())
                .then(|| id.clone())
        };
        let mut open: Vec<_> = state
            .lock()
            .unwrap()
            .games
            .iter()
            .filter_map(open)
            .collect();
        open.truncate(open.len().saturating_sub(if finished { 0 } else { 2 }));
        for id in open {
            close(&bus, &state, &id).await;
        }
        if finished {
            return;
        }
    }
}

async fn create(bus: &Bus, state: &Mutex<State>, definition: Value) {
    loop {
        let (era, confirmed) = state.lock().unwrap().position();
        let view = bus.ask("game.create", definition.clone()).await;
        let mut state = state.lock().unwrap();
        // After a wipe, it may or may not exist. Creating it again settles that.
        if state.era == era {
            let start = view["start_sequence"]
                .as_u64()
                .unwrap_or_else(|| panic!("{view}"));
            assert!(
                start >= confirmed || era > 0,
                "the game starts at {start}, before guess {confirmed}"
            );
            let id = definition["id"].as_str().unwrap().to_owned();
            state.games.insert(
                id,
                Dealt {
                    definition,
                    start,
                    closed_between: None,
                },
            );
            return;
        }
    }
}

async fn close(bus: &Bus, state: &Mutex<State>, id: &str) {
    let (_, confirmed) = state.lock().unwrap().position();
    let view = bus.ask("game.close", json!({"game": id})).await;
    let after = bus.position().await;
    let State { era, games, .. } = &mut *state.lock().unwrap();
    if let Some(game) = games.get_mut(id) {
        assert!(
            view["state"] == "closing" || view["state"] == "settled" || *era > 0,
            "{view}"
        );
        game.closed_between = Some((confirmed, after));
    }
}

//! Opens, funds, rules on and closes games all through a run, so that every fault finds some game
//! in mid-settlement.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use time::OffsetDateTime;

use tokio::time::sleep;

use super::load::State;
use crate::judge::deal::{self, Dealt};
use crate::support::Bus;

/// Every third game has a deadline, this long after it is created.
const TIMED_GAME: Duration = Duration::from_millis(900);

/// A game with a `starts_at` has it this long after it is created.
const LATE_START: Duration = Duration::from_millis(200);

/// Each round funds so many of the newest games, and may rule on one. Of those, some are just ending.
const FUNDED_GAMES: usize = 4;

pub async fn deal(bus: Bus, state: Arc<Mutex<State>>, mut random: Rng) {
    for number in 0_u64.. {
        let finished = state.lock().unwrap().finished;
        if !finished {
            let is_timed = number.is_multiple_of(3);
            let now = OffsetDateTime::now_utc();
            let mut game =
                deal::definition(number, is_timed.then_some(now + TIMED_GAME), &mut random);
            deal::add_settings(&mut game, Some(now + LATE_START), &mut random);
            create(&bus, &state, game.clone()).await;
            sleep(Duration::from_millis(400)).await;
            guess_by_call(&bus, &state, &game).await;
        }
        let open = |(id, game): (&String, &Dealt)| {
            // A game with a duration gets every chance to run out.
            let has_clock = game.number("duration").is_some() && !finished;
            let needs_close = game.ends_at().is_none() && !has_clock;
            (game.closed_between.is_none() && needs_close).then(|| id.clone())
        };
        let mut open: Vec<_> = state
            .lock()
            .unwrap()
            .games
            .iter()
            .filter_map(open)
            .collect();
        open.truncate(open.len().saturating_sub(if finished { 0 } else { 2 }));
        let closes = async {
            for id in open {
                close(&bus, &state, &id).await;
            }
        };
        let ids: Vec<_> = state
            .lock()
            .unwrap()
            .games
            .keys()
            .rev()
            .take(FUNDED_GAMES)
            .cloned()
            .collect();
        let funds = ids
            .iter()
            .map(|id| fund(&bus, &state, deal::fund(id, &mut random)));
        let funds = join_all(funds);
        let ruling = async {
            if let Some(id) = random.choice(&ids) {
                rule(&bus, &state, id, &mut random).await;
            }
        };
        tokio::join!(closes, funds, ruling);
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
            state.games.insert(id, Dealt::new(definition, start));
            return;
        }
    }
}

/// Tried once. The checker holds whatever gets on the stream to the guarantees.
async fn guess_by_call(bus: &Bus, state: &Mutex<State>, game: &Value) {
    let mut code = game["secret"].as_array().unwrap().clone();
    code.swap(0, 1);
    let guess = json!({"game": game["id"], "id": "call", "player": "p0", "guess": code});
    if !state.lock().unwrap().paused {
        bus.try_request("scoring.api.guess", guess.to_string())
            .await;
    }
}

async fn fund(bus: &Bus, state: &Mutex<State>, request: Value) {
    let reply = bus.ask("game.fund", request.clone()).await;
    let State { era, games, .. } = &mut *state.lock().unwrap();
    if let Some(game) = games.get_mut(request["game"].as_str().unwrap()) {
        assert!(game.note_fund(&request, &reply) || *era > 0, "{reply}");
    }
}

/// It races the game's end. Whatever the reply says must come true.
async fn rule(bus: &Bus, state: &Mutex<State>, id: &str, random: &mut Rng) {
    let player = format!("p{}", random.u8(..8));
    let is_cancel = random.u8(..5) == 0;
    let reply = if is_cancel {
        bus.ask("game.cancel", json!({"game": id})).await
    } else {
        let request = json!({"game": id, "player": player});
        bus.ask("game.disqualify", request).await
    };
    let State { era, games, .. } = &mut *state.lock().unwrap();
    match (games.get_mut(id), reply["error"]["code"].as_str()) {
        (Some(game), None) if is_cancel => game.is_cancelled = true,
        (Some(game), None) => drop(game.disqualified.insert(player)),
        (_, code) => assert!(code == Some("game_settled") || *era > 0, "{reply}"),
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

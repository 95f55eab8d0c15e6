//! Asks the API everything about a store, and compares two versions' answers.

use serde_json::{Value, json};

use super::store::Game;
use crate::support::Bus;

pub struct Exchange {
    endpoint: &'static str,
    request: Value,
    answer: Value,
}

/// None of the questions changes anything.
pub async fn ask_everything(bus: &Bus, games: &[Game]) -> Vec<Exchange> {
    let mut questions = vec![
        ("game.list", json!({})),
        ("game.list", json!({"limit": 3, "offset": 5})),
        ("game.get", json!({"game": "nowhere"})),
    ];
    for state in ["open", "closing", "settled"] {
        questions.push(("game.list", json!({"state": state})));
    }
    for game in games {
        questions.extend(about_a_game(game));
    }
    for guess in bus.all("GUESSES").await {
        let message = guess.json();
        let mut request = json!({"id": message["id"], "game": message["game"]});
        questions.push(("result", request.clone()));
        request["sequence"] = json!(guess.sequence);
        questions.push(("result", request));
    }

    let mut exchanges = Vec::new();
    for (endpoint, request) in questions {
        let mut answer = bus.ask(endpoint, request.clone()).await;
        // An error's code is promised, and its wording is not.
        if let Some(Value::Object(error)) = answer.get_mut("error") {
            error.remove("message");
        }
        exchanges.push(Exchange {
            endpoint,
            request,
            answer,
        });
    }
    exchanges
}

fn about_a_game(game: &Game) -> Vec<(&'static str, Value)> {
    let mut another_definition = game.definition();
    another_definition["pool"] = json!(1);
    let mut questions = vec![
        ("game.create", game.definition()),
        ("game.create", another_definition),
        ("game.get", json!({"game": game.id})),
        ("board", json!({"game": game.id})),
        (
            "board",
            json!({"game": game.id, "around": "bob", "limit": 1}),
        ),
    ];
    for player in ["ada", "bob", "cy", "eve"] {
        questions.push(("history", json!({"game": game.id, "player": player})));
    }
    if !game.fate.is_open() {
        questions.push(("game.close", json!({"game": game.id})));
    }
    questions
}

/// Asks the same questions again, of whichever worker is running now.
pub async fn assert_same_answers(bus: &Bus, before: &[Exchange]) {
    for Exchange {
        endpoint,
        request,
        answer,
    } in before
    {
        let now = bus.ask(endpoint, request.clone()).await;
        assert!(
            includes(&now, answer),
            "{endpoint} {request}\nreleased: {answer}\ncurrent:  {now}"
        );
    }
}

/// Whether `new` says all that `old` does. A later release may add fields, and nothing else.
fn includes(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| includes(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn an_answer_may_gain_a_field_and_change_in_no_other_way() {
    let old = json!({"rows": [{"score": null}]});
    assert!(includes(
        &json!({"rows": [{"score": null, "new": 1}]}),
        &old
    ));
    assert!(!includes(&json!({"rows": [{"score": 0}]}), &old));
    assert!(!includes(&json!({"rows": [{}]}), &old));
    assert!(!includes(&json!({"rows": [{"score": null}, {}]}), &old));
}

//! What release 5ff5f3d stored stands, though today its input would be read otherwise.
//!
//! The fixture is what that release made of [`definitions`] and [`guesses`]. The tests in
//! `release::precedents` check the fixture against the release itself.

use serde_json::{Value, json};

use super::stored_format::store;
use super::{board, close, paid, play};
use crate::support::{Bus, Stored};

pub const FIXTURE: &str = include_str!("../../fixtures/verbatim.jsonl");

const FRUIT: &str = "🍎🍌🍇🍓🍒🍑";
const PASTED: &str = "🍎 🍌\u{200b} 🍇 🍓 🍒 🍑";
const SWAPPED: &str = "🍌🍎🍇🍓🍒🍑";

/// The release took the invisible character for one of its six symbols.
const FIVE_FRUIT: &str = "🍎🍌\u{200b}🍇🍓🍒";

/// Games that are still open, but for the last.
pub fn definitions() -> [Value; 4] {
    let keyboard = format!("{PASTED} \u{2060} 🥝");
    [
        json!({"id": "plain", "secret": FRUIT, "pool": 1000}),
        json!({"id": "pasted", "type": "blind", "secret": PASTED, "keyboard": keyboard, "pool": 9}),
        json!({"id": "five", "secret": FIVE_FRUIT, "pool": 5}),
        json!({"id": "paid", "secret": FRUIT, "pool": 7}),
    ]
}

/// Guesses that the release scored.
fn scored() -> Vec<Value> {
    vec![
        play("plain", "pasted", "ada", PASTED),
        play("plain", "blank", "", SWAPPED),
        play("plain", "twin", "bob", "🍑🍌🍇🍓🍒🍎"),
        play("pasted", "same", "ada", PASTED),
        play("five", "near", "ada", "🍌🍎\u{200b}🍇🍓🍒"),
        play("paid", "blank", " ", SWAPPED),
        json!({"id": "alone", "secret": PASTED, "guess": FRUIT}),
    ]
}

fn envelope() -> Value {
    json!({"specversion": "1.0", "id": "e1", "data": play("plain", "wrapped", "eve", FRUIT)})
}

/// Each scored guess is there twice, as no outcome names a repeat and the proof must look it up.
pub fn guesses() -> Vec<Value> {
    let rejected = vec![
        // These two would now win the game.
        envelope(),
        play("plain", "seven", "eve", "🍎🍌\u{200b}🍇🍓🍒🍑"),
        // These two were conflicts, and would now be a duplicate and `invalid_guess`.
        play("plain", "twin", "bob", "🍑\u{200b},🍌,🍇,🍓,🍒,🍎\u{200b}"),
        play("plain", "twin", "", FRUIT),
        // This was not on the keyboard.
        play("pasted", "clean", "bob", FRUIT),
    ];
    [scored(), scored(), rejected].concat()
}

pub async fn outcomes(bus: &Bus) -> Vec<Stored> {
    let mut all = Vec::new();
    for stream in ["RESULTS", "SEALED", "REJECTED"] {
        all.extend(bus.all(stream).await);
    }
    all
}

async fn assert_audit_is_clean(bus: &Bus) {
    for line in [
        &["audit", "--json"][..],
        &["audit", "--json", "--game", "plain"],
        &["audit", "--json", "--repair"],
    ] {
        let lines = bus.cli(line, "").await.exits(0).lines();
        assert_eq!(lines.len(), 1, "{line:?} has findings: {lines:?}");
    }
}

/// Starts today's worker on what the release stored, and plays every game to its end.
pub async fn assert_they_stand(bus: &Bus) {
    let stored = outcomes(bus).await;
    assert_eq!(stored.len(), 12);
    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    assert_audit_is_clean(bus).await;

    let repeats = bus
        .cli(&["submit", "--json"], &json!(scored()).to_string())
        .await;
    let totals = repeats
        .exits(0)
        .lines()
        .into_iter()
        .map(|result| result["total"].clone());
    assert_eq!(
        Value::from_iter(totals),
        json!([500, 560, 400, null, 560, 560, 500])
    );
    bus.drained().await;
    assert_eq!(board(bus, "plain").await, " 560 1, ada 500 1, bob 400 1");
    bus.cli(&["history", "plain"], "")
        .await
        .exits(0)
        .says("560/600");
    bus.cli(&["board", "paid"], "")
        .await
        .exits(0)
        .says(r#"" "  "#);
    bus.cli(&["game", "disqualify", "plain", ""], "")
        .await
        .exits(0)
        .says(r#"disqualified: """#);
    assert_eq!(paid(&close(bus, "plain").await), "ada 1000");
    assert_audit_is_clean(bus).await;
    assert_eq!(outcomes(bus).await, stored);

    for definition in definitions() {
        let view = bus.ask("game.create", definition.clone()).await;
        // A secret of five symbols is refused before anything is looked up.
        let refusal = (definition["id"] == "five").then_some("invalid_secret");
        assert_eq!(view["error"]["code"].as_str(), refusal, "{view}");
    }
    assert_new_guesses_are_read_as_today(bus).await;
    assert_audit_is_clean(bus).await;
}

async fn assert_new_guesses_are_read_as_today(bus: &Bus) {
    let commitment = bus.ask("game.get", json!({"game": "pasted"})).await["commitment"].take();
    bus.publish(&play("pasted", "clean", "bob", FRUIT)).await;
    bus.publish(&play("pasted", "blank", "", FRUIT)).await;
    bus.publish(&play("five", "hit", "bob", FIVE_FRUIT)).await;
    bus.publish(&envelope()).await;

    let settlement = close(bus, "pasted").await;
    assert_eq!(board(bus, "pasted").await, "ada 600 1, bob 600 1");
    let reveal: scoring_client::Reveal =
        serde_json::from_value(settlement["reveal"].clone()).unwrap();
    assert_eq!(reveal.secret.join(" "), PASTED);
    assert!(reveal.verifies(commitment.as_str().unwrap()));
    assert_eq!(paid(&bus.settlement("five").await), "bob 5");

    // A rejection does not use up an id, so the new copy has a result. It is too late to count.
    bus.drained().await;
    let resent = bus
        .ask("result", json!({"game": "plain", "id": "wrapped"}))
        .await;
    assert_eq!(resent["total"], 600);
    assert_eq!(board(bus, "plain").await, "ada 500 1, bob 400 1");
}

/// No guess in the fixture is acknowledged, so each is also delivered again.
#[tokio::test]
async fn outcomes_from_the_verbatim_reading_stand() {
    assert_they_stand(&store(FIXTURE).await).await;
}

#[tokio::test]
async fn a_game_whose_deadline_was_never_set_still_opens() {
    let bus = store(FIXTURE).await;
    let _worker = bus.worker(&[]).await;
    let view = bus.ask("game.get", json!({"game": "unset"})).await;
    assert_eq!(
        [&view["ends_at"], &view["state"]],
        ["0001-01-01T00:00:00Z", "settled"]
    );
}

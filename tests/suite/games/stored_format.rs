//! What a release stored must open in every later one. A fixture is never changed: a new format
//! gets a new file.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};

use super::{board, brief, close, close_and_force, paid, play, verdicts};
use crate::support::Bus;

/// A namespace that holds a fixture's messages, with no worker running.
pub async fn store(fixture: &str) -> Bus {
    let bus = Bus::start().await;
    bus.prepare(&[]).await;
    for line in fixture.lines() {
        let message: Value = serde_json::from_str(line).unwrap();
        let mut headers = async_nats::HeaderMap::new();
        if let Some(sequence) = message["answers"].as_u64() {
            headers.insert("Scoring-Sequence", sequence.to_string());
        }
        let mut subject = message["subject"].as_str().unwrap().to_owned();
        // A rejection's subject ends in the time at which its guess was stored, which was just now.
        if subject.starts_with("scoring.rejected.") {
            let guess = bus.get("GUESSES", json!({"seq": message["answers"]})).await;
            subject.truncate(subject.rfind('-').unwrap());
            subject += &format!("-{}", guess.unwrap().time.unix_timestamp_nanos());
        }
        let body = match message["base64"].as_str() {
            Some(binary) => BASE64_STANDARD.decode(binary).unwrap(),
            None => message["body"].to_string().into(),
        };
        bus.nats
            .request_with_headers(subject, headers, body.into())
            .await
            .unwrap();
    }
    bus
}

#[tokio::test]
async fn format_1_opens_whole() {
    let bus = store(include_str!("../../fixtures/format-1.jsonl")).await;
    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    assert_eq!(
        (
            bus.count("RESULTS").await,
            bus.count("SEALED").await,
            bus.count("REJECTED").await
        ),
        (2, 1, 0)
    );

    let settled = bus.ask("game.get", json!({"game": "old:1"})).await;
    assert_eq!(
        settled["commitment"],
        "d0b59f3c243c1953adb03d97dec4dd5cfc049b2f7e3fd71cce39890858782977"
    );
    assert_eq!(
        brief(
            &bus.ask("board", json!({"game": "old:1"})).await["rows"],
            &["player", "amount"]
        ),
        "ada 1000"
    );
    bus.publish(&play("open", "t2", "ada", "1,3")).await;
    assert_eq!(paid(&close(&bus, "open").await), "ada 7");
    assert_eq!(board(&bus, "open").await, "ada -2 2, bob null 1");
    bus.cli(&["audit"], "").await.exits(0).says("2 settlements");
}

#[tokio::test]
async fn format_2_opens_whole() {
    let bus = store(include_str!("../../fixtures/format-2.jsonl")).await;
    let _worker = bus.worker(&[]).await;

    // This one had decided what to pay, and had published none of it.
    assert_eq!(bus.settlement("void").await["void"], "cancelled");
    assert_eq!(board(&bus, "void").await, "ada 560 1");

    let view = bus.ask("game.get", json!({"game": "review"})).await;
    assert_eq!(view["held"]["code"], "review");
    assert_eq!(view["disqualification_reasons"], json!({"eve": "a bot"}));
    bus.ask("game.settle", json!({"game": "review"})).await;
    assert_eq!(paid(&bus.settlement("review").await), "ada 1000");

    assert_eq!(paid(&close_and_force(&bus, "held").await), "ada 1000");
    bus.cli(&["audit"], "").await.exits(0).says("3 settlements");
}

#[tokio::test]
async fn format_3_opens_whole() {
    // The open room's clock must still be running, so its deadline is moved on.
    let closes_at = OffsetDateTime::now_utc() + Duration::minutes(30);
    let closes_at = closes_at.format(&Rfc3339).unwrap();
    let fixture = include_str!("../../fixtures/format-3.jsonl");
    let bus = store(&fixture.replace("2026-12-29T03:30:00Z", &closes_at)).await;
    let _worker = bus.worker(&[]).await;

    // These two had decided what to pay, and had published none of it.
    assert_eq!(paid(&bus.settlement("paid").await), "ada 1510");
    assert_eq!(
        bus.ask("board", json!({"game": "paid"})).await["pool"],
        1510
    );
    assert_eq!(bus.settlement("void").await["void"], "too_few_players");

    let fund = json!({"game": "open", "id": "s1", "amount": 500});
    let view = bus.ask("game.fund", fund).await;
    assert_eq!(view["funded"], 500);
    assert_eq!(view["closes_at"], closes_at);
    assert_eq!(
        verdicts(&bus, "open").await,
        "1 true null, 2 false max_attempts, 3 true null"
    );
    let settlement = close(&bus, "open").await;
    assert_eq!(settlement["pool"], 1520);
    assert_eq!(settlement["metadata"], json!({"fee": 12}));
    bus.cli(&["audit"], "").await.exits(0).says("3 settlements");
}

#[tokio::test]
async fn format_4_opens_whole() {
    let bus = store(include_str!("../../fixtures/format-4.jsonl")).await;
    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 0, "every guess is a duplicate");

    assert_eq!(verdicts(&bus, "packed").await, "1 true null, 2 true null");
    let result = async |game, id| bus.ask("result", json!({"game": game, "id": id})).await;
    assert_eq!(result("packed", "2").await["total"], 400);
    assert_eq!(result("gone", "2").await["error"]["code"], "not_found");
    assert_eq!(board(&bus, "gone").await, "ada 560 1, bob 400 1");
    bus.cli(&["audit"], "").await.exits(0).says("2 settlements");

    let export = include_str!("../../fixtures/export-1.jsonl");
    bus.cli(&["verify", "-"], export).await.exits(0);
}

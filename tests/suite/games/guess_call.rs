//! The `guess` call.

use async_nats::HeaderMap;
use serde_json::{Value, json};

use super::{board, call, close, create, play};
use crate::support::{Bus, guess, hand_back, hold};

#[tokio::test]
async fn it_stores_the_guess_and_gives_what_publishing_would() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    let entry = call(bus, "G", "g", "ada", "BACDEF").await;
    let stored = &bus.all("GUESSES").await[0];
    assert_eq!(stored.json(), play("G", "g", "ada", "BACDEF"));
    let at = stored
        .time
        .format(&time::format_description::well_known::Rfc3339)
        .unwrap();
    let expected = json!({
        "id": "g", "player": "ada", "sequence": 1, "at": at, "counted": true, "final": false,
        "guess": ["B", "A", "C", "D", "E", "F"], "result": bus.all("RESULTS").await[0].json(),
    });
    assert_eq!(entry, expected);
    assert_eq!(call(bus, "G", "g", "ada", "BACDEF").await, expected);

    for (message, code) in [
        (play("G", "g", "ada", "XBCDEF"), "id_conflict"),
        (play("G", "short", "ada", "ABC"), "invalid_guess"),
        (play("none", "g", "ada", "ABCDEF"), "unknown_game"),
        (json!("not an object"), "malformed"),
    ] {
        assert_eq!(bus.ask("guess", message).await["error"]["code"], code);
        assert_eq!(
            bus.all("REJECTED").await.pop().unwrap().json()["code"],
            code
        );
    }
    let own = bus.ask("guess", guess("own", "ABCDEF")).await;
    assert_eq!(
        json!([own["counted"], own["final"], own["result"]["total"]]),
        json!([true, true, 600])
    );

    close(bus, "G").await;
    let repeat = call(bus, "G", "g", "ada", "BACDEF").await;
    assert_eq!(
        json!([repeat["counted"], repeat["final"]]),
        json!([true, true])
    );
    assert_eq!(board(bus, "G").await, "ada 560 1");
    bus.drained().await;
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn it_needs_no_turn_in_the_backlog() {
    let bus = &Bus::start().await;
    bus.prepare(&["--ack-wait", "1h"]).await;
    // With this one unacknowledged, the consumer delivers nothing more.
    let mut config = bus.consumer().await["config"].take();
    config["max_ack_pending"] = json!(1);
    let update = json!({"stream_name": "SCORING_GUESSES", "config": config});
    bus.must("CONSUMER.CREATE.SCORING_GUESSES.workers", update)
        .await;
    let held = hold(bus, &[guess("held", "BACDEF")]).await;
    let _worker = bus.worker(&[]).await;

    create(bus, "G", json!({})).await;
    bus.publish(&play("G", "published", "bob", "ABCDEF")).await;
    assert_eq!(
        call(bus, "G", "called", "ada", "BACDEF").await["counted"],
        true
    );
    assert_eq!(bus.count("RESULTS").await, 1);

    // The order is still the stream's, in which bob had won already.
    hand_back(bus, held).await;
    bus.settlement("G").await;
    assert_eq!(
        call(bus, "G", "called", "ada", "BACDEF").await["reason"],
        "after_end"
    );
}

#[tokio::test]
async fn a_blind_games_entry_has_no_result() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"type": "blind", "max_attempts": 1})).await;
    for (id, counted) in [("first", true), ("second", false)] {
        let entry = call(bus, "G", id, "ada", "ABCDEF").await;
        assert_eq!(
            (&entry["counted"], &entry["result"]),
            (&json!(counted), &Value::Null)
        );
    }
    close(bus, "G").await;
    assert_eq!(
        call(bus, "G", "first", "ada", "ABCDEF").await["result"]["total"],
        600
    );
}

#[tokio::test]
async fn of_its_headers_only_the_trace_context_is_stored() {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for id in ["a", "b"] {
        let mut headers = HeaderMap::new();
        headers.insert("Traceparent", PARENT);
        headers.insert("Nats-Msg-Id", "the same");
        let body = guess(id, "BACDEF").to_string().into();
        bus.nats
            .request_with_headers("scoring.api.guess", headers, body)
            .await
            .unwrap();
    }
    let results = bus.all("RESULTS").await;
    let parents: Vec<_> = results.iter().map(|it| it.header("traceparent")).collect();
    assert_eq!(parents, [Some(PARENT); 2]);
}

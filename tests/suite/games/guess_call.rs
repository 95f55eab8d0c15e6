//! The `guess` call.

use async_nats::HeaderMap;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::{board, call, close, create, play};
use crate::support::{Bus, guess};

#[tokio::test]
async fn it_stores_the_guess_and_gives_what_publishing_would() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    let entry = call(bus, "G", "g", "ada", "BACDEF").await;
    bus.drained().await;
    let stored = &bus.all("GUESSES").await[1];
    assert_eq!(stored.json(), play("G", "g", "ada", "BACDEF"));
    let at = stored
        .time
        .format(&time::format_description::well_known::Rfc3339)
        .unwrap();
    let expected = json!({
        "id": "g", "player": "ada", "sequence": 2, "at": at, "charged": true, "counted": true, "final": false,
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
        bus.drained().await;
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
async fn it_takes_its_turn_in_the_log_and_waits_for_no_result_to_be_stored() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    bus.update("RESULTS", json!({"max_bytes": 1})).await;
    create(bus, "G", json!({})).await;
    let early = call(bus, "G", "early", "ada", "BACDEF").await;
    assert_eq!(early["counted"], true);
    bus.publish(&play("G", "published", "bob", "ABCDEF")).await;
    let late = call(bus, "G", "late", "ada", "BACDEF").await;
    assert_eq!(late["reason"], "after_end");
    assert_eq!(bus.count("RESULTS").await, 0);
}

#[tokio::test]
async fn a_blind_games_entry_has_no_result() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"type": "blind", "max_attempts": 1})).await;
    let entry = call(bus, "G", "first", "ada", "ABCDEF").await;
    assert_eq!(
        (&entry["counted"], &entry["result"]),
        (&json!(true), &Value::Null)
    );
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

#[tokio::test]
async fn one_worker_stores_a_burst_in_the_order_in_which_it_came() {
    const CALLS: usize = 3000;
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    let replies = bus.nats.subscribe("replies").await.unwrap();
    for n in 0..CALLS {
        let mut guess = play("G", n, "ada", "BACDEF");
        // A large one goes by itself, and must keep its place too.
        guess["note"] = "x".repeat(if n % 500 == 7 { 5000 } else { 0 }).into();
        let call =
            bus.nats
                .publish_with_reply("scoring.api.guess", "replies", guess.to_string().into());
        call.await.unwrap();
    }
    let mut replies = replies.take(CALLS);
    while let Some(reply) = replies.next().await {
        let entry: Value = serde_json::from_slice(&reply.payload).unwrap();
        let n: u64 = entry["id"]
            .as_str()
            .unwrap_or_else(|| panic!("{entry}"))
            .parse()
            .unwrap();
        // The game's creation has the first sequence.
        assert_eq!(entry["sequence"], n + 2);
    }
}

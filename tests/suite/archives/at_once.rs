//! `--archive-after 0`, under which results in games never get a subject.

use futures_util::StreamExt;
use scoring_service::books;
use serde_json::{Value, json};

use crate::games::{board, call, close, create, paid, play};
use crate::support::{Bus, until};

#[tokio::test]
async fn a_result_is_announced_once_and_served_by_the_api() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--archive-after", "0"], "")
        .await
        .exits(0);
    let worker = bus.worker(&[]).await;
    let mut live = bus.nats.subscribe("scoring.scored.>").await.unwrap();
    let mut next_id = async || {
        let result: Value = serde_json::from_slice(&live.next().await.unwrap().payload).unwrap();
        result["id"].clone()
    };
    create(bus, "G", json!({})).await;
    create(bus, "B", json!({"type": "blind"})).await;
    assert_eq!(call(bus, "G", "a", "ada", "BACDEF").await["counted"], true);
    assert_eq!(next_id().await, "a");

    // Neither a repeat, a blind game's result, nor a new referee announces anything.
    bus.publish(&play("G", "a", "ada", "BACDEF")).await;
    bus.publish(&play("B", "sealed", "ada", "BACDEF")).await;
    bus.drained().await;
    drop(worker);
    let _worker = bus.worker(&[]).await;
    let sent = play("G", "b", "bob", "XBCDEF").to_string();
    bus.cli(&["submit"], &sent).await.exits(0).says("500");
    assert_eq!(next_id().await, "b");
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 0);

    let result = bus.ask("result", json!({"game": "G", "id": "a"})).await;
    assert_eq!(result["total"], 560);
    assert_eq!(board(bus, "G").await, "ada 560 1, bob 500 1");
    bus.cli(&["audit"], "").await.exits(0);
    assert_eq!(paid(&close(bus, "G").await), "ada 1000");

    // A subject is all that a self-contained guess's result has.
    bus.publish(&json!({"id": "s", "secret": "ABCDEF", "guess": "BACDEF"}))
        .await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 1);
}

#[tokio::test]
async fn a_running_referee_heeds_a_new_setting() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--archive-after", "0"], "")
        .await
        .exits(0);
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    call(bus, "G", "first", "ada", "BACDEF").await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 0);

    bus.cli(&["init", "--archive-after", "1d"], "")
        .await
        .exits(0);
    until("results get subjects again", async || {
        call(bus, "G", fastrand::u64(..), "ada", "BACDEF").await;
        bus.count("RESULTS").await > 0
    })
    .await;
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn an_audit_still_misses_a_result_from_before() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    call(bus, "G", "lost", "ada", "BACDEF").await;
    bus.drained().await;
    until("a checkpoint has it", async || {
        let newest = books::newest(&super::streams(bus)).await.unwrap();
        newest.is_some_and(|it| it.checkpoint.head.log.sequence == 2)
    })
    .await;
    bus.must("STREAM.MSG.DELETE.SCORING_RESULTS", json!({"seq": 1}))
        .await;
    bus.cli(&["init", "--archive-after", "0"], "")
        .await
        .exits(0);
    bus.cli(&["audit"], "").await.exits(1).says("1 missing");
}

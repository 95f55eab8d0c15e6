//! An id belongs to its first copy, and an attempt that is not played teaches nothing.

use serde_json::json;

use super::several_workers;
use crate::games::{board, call, close, create, paid, play};
use crate::support::{Bus, guess};

#[tokio::test]
async fn a_guess_after_the_close_cannot_take_the_place_of_an_earlier_copy() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"max_attempts": 1})).await;
    call(&bus, "G", "a", "ada", "BACDEF").await;
    worker.stop().await;

    // Behind a backlog, Eve tries several codes under one id. One of them is the secret.
    let backlog = (0..1000).map(|n| guess(&format!("g{n}"), "BACDEF"));
    let codes = ["AAAAAA", "FEDCBA", "ABCDEF", "XBCDEF"];
    let eves = codes.map(|code| play("G", "e", "eve", code));
    bus.publish_all(backlog.chain(eves)).await;
    let _workers = several_workers(&bus).await;
    bus.ask("game.close", json!({"game": "G"})).await;

    let reply = call(&bus, "G", "e", "eve", "ABCDEF").await;
    assert_eq!(reply["error"]["code"], "id_conflict", "{reply}");
    assert_eq!(paid(&bus.settlement("G").await), "ada 1000");
    assert_eq!(board(&bus, "G").await, "ada 560 1, eve 300 1");
}

#[tokio::test]
async fn every_reused_id_stays_with_the_player_who_sent_it_first() {
    const IDS: u64 = 1000;
    let bus = Bus::start().await;
    let _workers = several_workers(&bus).await;
    create(&bus, "G", json!({})).await;
    let rivals = |id| {
        [
            play("G", id, "ada", "AAAAAA"),
            play("G", id, "eve", "BACDEF"),
        ]
    };
    bus.publish_all((0..IDS).flat_map(rivals)).await;

    assert_eq!(paid(&close(&bus, "G").await), "ada 1000");
    assert_eq!(board(&bus, "G").await, format!("ada 300 {IDS}"));
    bus.drained().await;
    let results = bus.all("RESULTS").await;
    let adas = results.iter().filter(|it| it.json()["player"] == "ada");
    assert_eq!(adas.count() as u64, IDS);
    assert_eq!(bus.count("REJECTED").await, IDS);
}

#[tokio::test]
async fn a_guess_beyond_max_attempts_gets_no_feedback() {
    let bus = Bus::start().await;
    let _workers = several_workers(&bus).await;
    create(&bus, "G", json!({"max_attempts": 1})).await;
    bus.publish_all((0..=20).map(|id| play("G", id, "eve", "BACDEF")))
        .await;

    let called = call(&bus, "G", 21, "eve", "ABCDEF").await;
    assert_eq!(called["error"]["code"], "no_attempts_left", "{called}");
    for id in 1..=21 {
        let reply = bus.ask("result", json!({"game": "G", "id": id})).await;
        assert_eq!(reply["error"]["code"], "no_attempts_left", "{reply}");
    }
    let history = bus.ask("history", json!({"game": "G", "all": true})).await;
    assert_eq!(history["total"], 1, "{history}");
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 1);
    assert_eq!(bus.count("REJECTED").await, 21);
}

//! Outcomes and acks can be made again from the guesses, so losing them holds no game.

use scoring_client::Stream;
use scoring_worker::local::Series;
use serde_json::json;

use super::machine::Machine;
use super::{contents, newest_checkpoint, proved, settle};
use crate::games::{board, create, paid, play};
use crate::support::disk::{Moment, Part};
use crate::support::{guess, hand_back, hold, on_every_server, until};

on_every_server!(
    a_result_that_its_ack_outlived_still_wins,
    a_consumer_that_went_back_changes_nothing,
);

async fn a_result_that_its_ack_outlived_still_wins(series: Series) {
    lose_the_best_result(series, "classic", Part::Results, "ada 1000").await;
}

#[tokio::test]
async fn a_sealed_result_that_its_ack_outlived_still_wins() {
    lose_the_best_result(Series::CURRENT, "blind", Part::Sealed, "ada 616, bob 384").await;
}

async fn lose_the_best_result(series: Series, kind: &str, stream: Part, payouts: &str) {
    let (mut machine, bus) = Machine::start(series).await;
    create(&bus, "G", json!({"type": kind})).await;
    bus.publish(&play("G", 1, "bob", "AAAAAA")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish(&play("G", 2, "ada", "XBCDEF")).await;
    proved(&bus).await;

    machine.lose(&[stream], &earlier).await;
    assert_eq!(bus.count("RESULTS").await + bus.count("SEALED").await, 1);
    assert_eq!(bus.consumer().await["ack_floor"]["stream_seq"], 2);
    machine.start_worker().await;

    assert_eq!(paid(&settle(&bus, "G").await), payouts);
    assert_eq!(board(&bus, "G").await, "ada 500 1, bob 300 1");
    machine.reports_only(&[stream]).await;
    bus.cli(&["audit"], "").await.exits(0);
}

/// The checkpoint then has no message to know the stream by, and new results hide that it was shorter.
#[tokio::test]
async fn a_lost_result_still_wins_where_the_streams_last_message_had_been_removed() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    create(&bus, "G", json!({})).await;
    create(&bus, "old", json!({})).await;
    bus.publish(&play("G", 1, "bob", "AAAAAA")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish(&play("G", 2, "ada", "XBCDEF")).await;
    bus.drained().await;
    bus.publish(&play("old", 3, "cy", "AAAAAA")).await;
    settle(&bus, "old").await;
    bus.cli(&["game", "forget", "old"], "").await.exits(0);
    until("the checkpoint ends at the removed result", async || {
        let results = &newest_checkpoint(&bus).await["streams"][Stream::Results as usize];
        results["end"] == json!({"sequence": 3, "stamp": null})
    })
    .await;

    machine.lose(&[Part::Results], &earlier).await;
    // These stand for the results of a backlog, which can be stored before the proof's first step.
    for sequence in 2..=4 {
        let subject = format!("scoring.results._.later{sequence}");
        let stored = bus.try_request(&subject, "{}").await.unwrap();
        assert_eq!(stored["seq"], sequence);
    }
    machine.start_worker().await;

    assert_eq!(paid(&settle(&bus, "G").await), "ada 1000");
}

#[tokio::test]
async fn self_contained_results_and_rejections_come_back_with_nobody_asking() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    bus.publish(&guess("kept", "BACDEF")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish_all([
        guess("lost", "XBCDEF"),
        guess("short", "ABC"),
        guess("kept", "AAAAAA"),
        play("nowhere", 1, "ada", "BACDEF"),
    ])
    .await;
    proved(&bus).await;
    let results = contents(&bus, "RESULTS").await;
    let rejections = contents(&bus, "REJECTED").await;
    assert_eq!((results.len(), rejections.len()), (2, 3));

    let lost = [Part::Results, Part::Rejected];
    machine.lose(&lost, &earlier).await;
    let counts = async || (bus.count("RESULTS").await, bus.count("REJECTED").await);
    assert_eq!(counts().await, (1, 0));
    machine.start_worker().await;

    until("they are back", async || counts().await == (2, 3)).await;
    assert_eq!(contents(&bus, "RESULTS").await, results);
    assert_eq!(contents(&bus, "REJECTED").await, rejections);
    machine.reports_only(&lost).await;
    assert_eq!(machine.worker().metric("scoring_healed").await, 4.0);
}

#[tokio::test]
async fn a_lost_correction_still_decides_a_tie() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    create(&bus, "G", json!({"type": "golden", "weights": [3, 1]})).await;
    let earlier = machine.while_off(Moment::of).await;

    // Ada's second copy is scored before her first, and only a correction puts her ahead of Bob.
    let adas = play("G", "a", "ada", "BACDEF");
    let held = hold(&bus, std::slice::from_ref(&adas)).await;
    machine.start_worker().await;
    bus.publish_all([play("G", "b", "bob", "ABCDFE"), adas])
        .await;
    let are_scored = async || bus.count("RESULTS").await == 2;
    until("the later guesses are scored", are_scored).await;
    hand_back(&bus, held).await;
    proved(&bus).await;

    machine.lose(&[Part::Boards], &earlier).await;
    let boards = contents(&bus, "BOARDS").await;
    assert!(boards.iter().all(|(name, _)| !name.contains(".place.")));
    machine.start_worker().await;

    assert_eq!(paid(&settle(&bus, "G").await), "ada 750, bob 250");
    machine.reports_only(&[Part::Boards]).await;
}

async fn a_consumer_that_went_back_changes_nothing(series: Series) {
    let (mut machine, bus) = Machine::start(series).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "bob", "AAAAAA")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish_all([play("G", 2, "ada", "XBCDEF"), guess("short", "ABC")])
        .await;
    proved(&bus).await;
    let outcomes = async || (bus.all("RESULTS").await, bus.all("REJECTED").await);
    let before = outcomes().await;

    machine.lose(&[Part::Consumer], &earlier).await;
    assert_eq!(bus.consumer().await["ack_floor"]["stream_seq"], 1);
    machine.start_worker().await;

    bus.drained().await;
    assert_eq!(paid(&settle(&bus, "G").await), "ada 1000");
    assert_eq!(board(&bus, "G").await, "ada 500 1, bob 300 1");
    assert_eq!(outcomes().await, before);
    machine.reports_only(&[Part::Consumer]).await;
}

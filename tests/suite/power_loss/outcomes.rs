//! Outcomes and acks can be made again from the journal, so losing them holds no game.

use scoring_testbed::Series;
use serde_json::json;

use super::machine::Machine;
use super::{contents, marked, settle};
use crate::games::{board, create, paid, play};
use crate::support::disk::Part;
use crate::support::{guess, on_every_server, until};

on_every_server!(
    outcomes_that_their_acks_outlived_come_back_with_nobody_asking,
    a_consumer_that_went_back_changes_nothing,
);

async fn outcomes_that_their_acks_outlived_come_back_with_nobody_asking(series: Series) {
    let (mut machine, bus) = Machine::start(series).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&guess("kept", "BACDEF")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish_all([
        play("G", 1, "ada", "XBCDEF"),
        guess("lost", "XBCDEF"),
        guess("short", "ABC"),
        guess("kept", "AAAAAA"),
        play("nowhere", 1, "ada", "BACDEF"),
    ])
    .await;
    let floor = marked(&bus).await.mark.floor;
    let results = contents(&bus, "RESULTS").await;
    let rejections = contents(&bus, "REJECTED").await;
    assert_eq!((results.len(), rejections.len()), (3, 3));

    let lost = [Part::Results, Part::Rejected];
    machine.lose(&lost, &earlier).await;
    let counts = async || (bus.count("RESULTS").await, bus.count("REJECTED").await);
    assert_eq!(counts().await, (1, 0));
    assert_eq!(bus.consumer().await["ack_floor"]["stream_seq"], floor);
    machine.start_worker().await;

    until("they are back", async || counts().await == (3, 3)).await;
    assert_eq!(contents(&bus, "RESULTS").await, results);
    assert_eq!(contents(&bus, "REJECTED").await, rejections);
    assert_eq!(paid(&settle(&bus, "G").await), "ada 1000");
    machine.reports_only(&lost).await;
    assert_eq!(machine.worker().metric("scoring_healed").await, 5.0);
    bus.cli(&["audit"], "").await.exits(0);
}

/// The mark then has no message to know the stream by, and new results hide that it was shorter.
#[tokio::test]
async fn a_lost_result_comes_back_where_the_streams_last_message_had_been_removed() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    let earlier = machine.moment(&bus).await;
    for id in ["lost", "removed"] {
        bus.publish(&guess(id, "BACDEF")).await;
        bus.drained().await;
    }
    bus.must("STREAM.MSG.DELETE.SCORING_RESULTS", json!({"seq": 2}))
        .await;
    create(&bus, "G", json!({})).await;
    let [results_end, ..] = marked(&bus).await.mark.ends;
    assert_eq!((results_end.sequence, results_end.known_stamp()), (2, None));

    machine.lose(&[Part::Results], &earlier).await;
    // These stand for the results that other workers store before there is a referee.
    for sequence in 1..=3 {
        let subject = format!("scoring.results._.later{sequence}");
        let stored = bus.try_request(&subject, "{}").await.unwrap();
        assert_eq!(stored["seq"], sequence);
    }
    machine.start_worker().await;

    marked(&bus).await;
    let result = bus.ask("result", json!({"id": "lost"})).await;
    assert_eq!(result["total"], 560, "{result}");
}

async fn a_consumer_that_went_back_changes_nothing(series: Series) {
    let (mut machine, bus) = Machine::start(series).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "bob", "AAAAAA")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish_all([play("G", 2, "ada", "XBCDEF"), guess("short", "ABC")])
        .await;
    bus.drained().await;
    let outcomes = async || (bus.all("RESULTS").await, bus.all("REJECTED").await);
    let floor = async || bus.consumer().await["ack_floor"]["stream_seq"].as_u64();
    let (before, floor_before) = (outcomes().await, floor().await);

    machine.lose(&[Part::Consumer], &earlier).await;
    assert!(floor().await < floor_before);
    machine.start_worker().await;

    assert_eq!(paid(&settle(&bus, "G").await), "ada 1000");
    assert_eq!(board(&bus, "G").await, "ada 500 1, bob 300 1");
    marked(&bus).await;
    assert_eq!(outcomes().await, before);
}

//! What decides whether and when a game is archived.

use async_nats::jetstream::consumer::PullConsumer;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::{record, settle, subjects_are, turn_on};
use crate::support::{Bus, until};

#[tokio::test]
async fn init_sets_it_shows_it_and_keeps_it_unless_told_otherwise() {
    let bus = &Bus::start().await;
    let init = async |flags: &str| {
        let arguments: Vec<_> = ["init"].into_iter().chain(flags.split(' ')).collect();
        bus.cli(&arguments, "").await
    };
    init("--archive-after 1h --dry-run")
        .await
        .exits(0)
        .says("would update");
    init("--archive-after 1h")
        .await
        .exits(0)
        .says("archive_after none → 1h");
    init("--horizon 7d").await.exits(0);
    init("--archive-after none")
        .await
        .exits(0)
        .says("archive_after 1h → none");
    init("--archive-after 0s").await.exits(2);

    bus.update("SEALED", json!({"deny_purge": true})).await;
    init("--archive-after 1h")
        .await
        .exits(3)
        .says("SCORING_SEALED has deny_purge");
}

#[tokio::test]
async fn it_waits_for_the_reader() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    turn_on(bus).await;
    let worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 10).await;
    worker.logs("consumer reader has yet to read").await;
    assert_eq!(bus.count("RESULTS").await, 11);

    let js = async_nats::jetstream::new(bus.nats.clone());
    let reader = js
        .get_consumer_from_stream("reader", "SCORING_RESULTS")
        .await;
    let reader: PullConsumer = reader.unwrap();
    let mut results = reader.messages().await.unwrap().take(11);
    while let Some(result) = results.try_next().await.unwrap() {
        result.double_ack().await.unwrap();
    }
    subjects_are(bus, "G", "gone").await;
}

#[tokio::test]
async fn an_archive_goes_when_the_results_horizon_has_passed() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    let _worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 10).await;
    subjects_are(bus, "G", "gone").await;

    let horizons = ["init", "--horizon", "2s", "--results-horizon", "4s"];
    bus.cli(&horizons, "").await.exits(0);
    until("it is forgotten", async || {
        record(bus, "G").await["archive"]["forgotten_through"].is_u64()
    })
    .await;
    subjects_are(bus, "G", "gone").await;
    let segments = json!({"last_by_subj": "scoring.boards.G.archive.>"});
    assert_eq!(bus.get("BOARDS", segments).await, None);
    assert_eq!(bus.ask("board", json!({"game": "G"})).await["players"], 10);
}

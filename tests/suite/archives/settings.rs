//! What decides whether and when a game is archived.

use async_nats::jetstream::consumer::PullConsumer;
use futures_util::TryStreamExt;
use serde_json::json;

use super::forgetting::await_erased;
use super::trimming::await_trimmed;
use super::{await_gone, hasty_worker, settle, turn_on};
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
        .says("archive_after 1day → 1h");
    init("--horizon 7d").await.exits(0);
    init("--archive-after none")
        .await
        .exits(0)
        .says("archive_after 1h → none");
    init("--archive-after 0")
        .await
        .exits(0)
        .says("archive_after none → 0");
    init("--archive-after soon").await.exits(2);

    bus.update("REJECTED", json!({"deny_purge": true})).await;
    init("--archive-after 1h")
        .await
        .exits(3)
        .says("SCORING_REJECTED has deny_purge");
}

#[tokio::test]
async fn a_reader_that_has_never_read_holds_nothing_up() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    turn_on(bus).await;
    let _worker = hasty_worker(bus, &[]).await;
    settle(bus, "G", "classic", 10).await;
    await_gone(bus, "G").await;
    assert_eq!(bus.count("RESULTS").await, 0);
}

#[tokio::test]
async fn it_waits_for_a_reader_that_is_behind_and_status_names_that() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    let worker = hasty_worker(bus, &[]).await;
    settle(bus, "G", "classic", 10).await;
    let js = async_nats::jetstream::new(bus.nats.clone());
    let reader = js
        .get_consumer_from_stream("reader", "SCORING_RESULTS")
        .await;
    let reader: PullConsumer = reader.unwrap();
    let read = async |count| {
        let mut results = reader.batch().max_messages(count).messages().await.unwrap();
        while let Some(result) = results.try_next().await.unwrap() {
            result.double_ack().await.unwrap();
        }
    };
    read(1).await;

    turn_on(bus).await;
    worker
        .logs("consumer reader of SCORING_RESULTS has yet to read")
        .await;
    until("status names it", async || {
        let status = bus.cli(&["status"], "").await;
        status
            .out
            .contains("nats consumer rm SCORING_RESULTS reader")
    })
    .await;
    assert_eq!(bus.count("RESULTS").await, 11);

    read(10).await;
    await_gone(bus, "G").await;
    assert_eq!(bus.count("RESULTS").await, 0);
}

#[tokio::test]
async fn nothing_goes_before_it_has_been_settled_for_so_long() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--archive-after", "1h"], "")
        .await
        .exits(0);
    let _worker = hasty_worker(bus, &[]).await;
    settle(bus, "G", "classic", 10).await;
    await_trimmed(bus).await;
    assert_eq!(bus.count("RESULTS").await, 11);

    // Nothing but the new setting wakes the worker.
    turn_on(bus).await;
    await_gone(bus, "G").await;
}

#[tokio::test]
async fn a_game_is_forgotten_when_the_results_horizon_has_passed() {
    let bus = &Bus::start().await;
    let worker = hasty_worker(bus, &[]).await;
    settle(bus, "G", "classic", 10).await;
    await_trimmed(bus).await;

    let horizons = ["init", "--horizon", "2s", "--results-horizon", "4s"];
    bus.cli(&horizons, "").await.exits(0);
    until("it is forgotten", async || {
        bus.ask("game.get", json!({"game": "G"})).await["forgotten"] == true
    })
    .await;
    await_erased(bus, &worker).await;
    assert_eq!(bus.ask("board", json!({"game": "G"})).await["players"], 10);
}

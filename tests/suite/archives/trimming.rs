//! The journal and the checkpoints do not grow for ever.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{await_gone, hasty_worker, settle, turn_on};
use crate::games::{board, close, create, play};
use crate::support::{Bus, until};

/// Waits until the journal and the checkpoints are down to one message each, as in an idle namespace.
pub async fn await_trimmed(bus: &Bus) {
    const CHECKPOINTS: &str = "scoring.books.checkpoint";
    until("the journal is trimmed", async || {
        let request = json!({"subjects_filter": CHECKPOINTS});
        let books = bus.api("STREAM.INFO.SCORING_BOOKS", request).await;
        books["state"]["subjects"][CHECKPOINTS] == 1 && bus.count("JOURNAL").await == 1
    })
    .await;
}

#[tokio::test]
async fn a_worker_starts_from_what_is_left_and_an_idle_one_asks_nothing_for_its_chores() {
    let bus = &Bus::start().await;
    let mut worker = hasty_worker(bus, &[]).await;
    create(bus, "G", json!({})).await;
    bus.publish(&play("G", "a", "ada", "BACDEF")).await;
    bus.drained().await;
    await_trimmed(bus).await;
    worker.stop().await;

    let _worker = hasty_worker(bus, &[]).await;
    bus.publish(&play("G", "b", "bob", "FBCDEA")).await;
    bus.drained().await;
    assert_eq!(board(bus, "G").await, "ada 560 1, bob 400 1");
    await_trimmed(bus).await;

    // Every round reads the settings, and rounds may be a quarter of a second apart.
    let mut gets = bus
        .nats
        .subscribe("$JS.API.STREAM.MSG.GET.SCORING_BOOKS")
        .await
        .unwrap();
    until("the chores are at rest", async || {
        let next_round =
            async { while !gets.next().await.unwrap().payload.ends_with(b"settings\"}") {} };
        timeout(Duration::from_secs(2), next_round).await.is_err()
    })
    .await;
}

#[tokio::test]
async fn a_batch_is_kept_for_as_long_as_its_outcomes_are_not_stored() {
    let bus = &Bus::start().await;
    let _worker = hasty_worker(bus, &[]).await;
    create(bus, "G", json!({})).await;
    bus.publish(&play("G", "a", "ada", "BACDEF")).await;
    bus.drained().await;
    bus.update("RESULTS", json!({"max_msgs": 1})).await;
    bus.publish(&play("G", "b", "bob", "FBCDEA")).await;
    let waiting = bus.decided().await;
    create(bus, "later", json!({})).await;

    // By then the checkpoint that has both batches has been old enough for two rounds and more.
    sleep(Duration::from_secs(4)).await;
    assert!(bus.get("JOURNAL", json!({"seq": waiting})).await.is_some());
    bus.update("RESULTS", json!({"max_msgs": -1})).await;
    await_trimmed(bus).await;
    assert_eq!(bus.count("RESULTS").await, 2);
}

#[tokio::test]
async fn a_purge_that_is_refused_is_a_warning_and_stops_nothing_else() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    bus.update("JOURNAL", json!({"deny_purge": true})).await;
    let worker = hasty_worker(bus, &["--http", "127.0.0.1:0"]).await;
    settle(bus, "G", "classic", 3).await;
    await_gone(bus, "G").await;
    create(bus, "next", json!({})).await;
    close(bus, "next").await;

    assert_eq!(worker.log().matches("cannot trim the journal").count(), 1);
    assert!(worker.metric("scoring_oldest_unarchived_seconds").await > 0.0);
    assert_eq!(worker.metric("scoring_takeovers_total").await, 1.0);
}

//! The journal and the checkpoints do not grow for ever.

use std::time::Duration;

use futures_util::StreamExt;
use scoring_service::books;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{await_gone, hasty_worker, settle, streams, turn_on};
use crate::games::{board, close, create, play};
use crate::support::{Bus, eventually, until};

/// Waits until the journal starts no earlier than where it ends now, and two checkpoints are left,
/// as in an idle namespace.
pub async fn await_trimmed(bus: &Bus) {
    let js = &streams(bus);
    let checkpoint_with = async |batch| {
        let newest = books::newest(js).await.unwrap()?;
        (newest.checkpoint.mark.floor >= batch).then_some(newest)
    };
    let end = bus.decided().await;
    eventually("it is checkpointed", async || checkpoint_with(end).await).await;
    // One checkpoint is kept as a spare, so it takes another.
    let tick = bus.try_request("scoring.commands._.tick", "").await;
    assert!(tick.unwrap()["seq"].is_u64());
    let tick = bus.decided().await;

    eventually("the journal is trimmed", async || {
        let newest = checkpoint_with(tick).await?;
        let spare = books::next_checkpoint(js, 0).await.ok()??;
        let next = books::next_checkpoint(js, spare.at.sequence).await.ok()??;
        let start = spare.checkpoint.head.sequence;
        let is_trimmed = start >= end && bus.info("JOURNAL").await["state"]["first_seq"] == start;
        (is_trimmed && next == newest).then_some(())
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
    // The spare will do.
    let newest = books::newest(&streams(bus)).await.unwrap().unwrap();
    let delete = json!({"seq": newest.at.sequence});
    bus.must("STREAM.MSG.DELETE.SCORING_BOOKS", delete).await;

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

    worker.logs("cannot trim the journal").await;
    await_gone(bus, "next").await;
    assert_eq!(worker.log().matches("cannot trim the journal").count(), 1);
    assert!(worker.metric("scoring_oldest_unarchived_seconds").await > 0.0);
    assert_eq!(worker.metric("scoring_takeovers_total").await, 1.0);
}

//! A guess that has been decided may expire. One that expires unread may have been a game's winner.

use std::time::Duration;

use serde_json::json;

use super::{force, marked, settle};
use crate::games::{board, call, create, paid, play};
use crate::support::{Bus, until};

/// Has all that a stream holds expire, and keeps what comes after.
async fn expire(bus: &Bus, streams: &[&str]) {
    let nanos = |millis| Duration::from_millis(millis).as_nanos() as u64;
    for (stream, age) in streams.iter().zip([200, 400]) {
        let limits = json!({"max_age": nanos(age), "duplicate_window": nanos(100)});
        bus.update(stream, limits).await;
        until("all has expired", async || bus.count(stream).await == 0).await;
    }
    for stream in streams.iter().rev() {
        bus.update(stream, json!({"max_age": 0})).await;
    }
}

#[tokio::test]
async fn a_game_that_outlives_its_guesses_and_results_pays_rightly() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    call(&bus, "G", 1, "ada", "BACDEF").await;
    marked(&bus).await;
    worker.stop().await;
    expire(&bus, &["GUESSES", "RESULTS"]).await;

    let _worker = bus.worker(&[]).await;
    call(&bus, "G", 2, "bob", "AAAAAA").await;
    let reused = call(&bus, "G", 1, "eve", "ABCDEF").await;
    assert_eq!(reused["error"]["code"], "id_conflict", "{reused}");
    assert_eq!(paid(&settle(&bus, "G").await), "ada 1000");
    assert_eq!(board(&bus, "G").await, "ada 560 1, bob 300 1");
}

#[tokio::test]
async fn a_guess_that_expires_unread_holds_the_games_that_were_open() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    worker.stop().await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    expire(&bus, &["GUESSES"]).await;
    // This would end the game and pay, were it decided before the hold.
    bus.publish(&play("G", 2, "bob", "ABCDEF")).await;

    let _worker = bus.worker(&[]).await;
    assert_eq!(paid(&force(&bus, "G").await), "bob 1000");
    create(&bus, "new", json!({})).await;
    bus.publish(&play("new", 1, "cy", "AAAAAA")).await;
    assert_eq!(paid(&settle(&bus, "new").await), "cy 1000");
}

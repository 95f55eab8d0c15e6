//! The released worker meets games that it does not know the rules of.

use serde_json::json;

use super::{Version, create};
use crate::archives;
use crate::games::{paid, play};
use crate::support::{Bus, until};

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn the_released_worker_waits_on_a_newer_game_and_is_named() {
    let bus = &Bus::start().await;
    let mut current = Version::Current.worker(bus).await;
    create(
        bus,
        json!({"id": "room", "secret": "ABCDEF", "pool": 9, "max_attempts": 1}),
    )
    .await;
    create(bus, json!({"id": "funded", "secret": "ABCDEF"})).await;
    bus.ask(
        "game.fund",
        json!({"game": "funded", "id": "f", "amount": 7}),
    )
    .await;
    current.stop().await;

    let mut released = Version::Released.worker(bus).await;
    bus.cli(&["status"], "")
        .await
        .says("old workers are running");
    bus.publish(&play("room", "first", "ada", "BACDEF")).await;
    bus.publish(&play("room", "second", "ada", "ABCDEF")).await;
    bus.publish(&play("funded", "g", "bob", "ABCDEF")).await;
    until("it has taken them", async || {
        bus.consumer().await["num_ack_pending"] == 3
    })
    .await;
    released.logs("SCORING_GAMES.").await;
    released.stop().await;
    for stream in ["RESULTS", "REJECTED", "SETTLEMENTS"] {
        assert_eq!(bus.count(stream).await, 0, "{stream}");
    }

    let _current = Version::Current.worker(bus).await;
    bus.drained().await;
    assert!(!bus.cli(&["status"], "").await.out.contains("old workers"));
    bus.ask("game.close", json!({"game": "room"})).await;
    assert_eq!(bus.settlement("room").await["payouts"][0]["score"], 560);
    assert_eq!(paid(&bus.settlement("funded").await), "bob 7");
}

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn the_client_fails_where_the_released_worker_ignores_it() {
    let bus = &Bus::start().await;
    let _released = Version::Released.worker(bus).await;
    for (arguments, field) in [
        (
            "game create G --secret ABCDEF --min-players 3",
            "ignored min_players",
        ),
        ("game list --prefix room", "ignored prefix"),
    ] {
        let ran = bus.cli(&Vec::from_iter(arguments.split(' ')), "").await;
        ran.exits(3).says(field).says("replace the old workers");
    }
}

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn nothing_is_archived_beside_the_released_worker_and_it_scores_no_archived_guess() {
    let bus = &Bus::start().await;
    let mut released = Version::Released.worker(bus).await;
    archives::settle(bus, "G", "classic", 10).await;
    for command in ["init --archive-after 1s", "game forget G"] {
        let ran = bus.cli(&Vec::from_iter(command.split(' ')), "").await;
        ran.exits(3).says("too old to read an archive");
    }
    released.stop().await;

    // What the release has stored is archived whole.
    let mut current = Version::Current.worker(bus).await;
    let before = archives::answers(bus, "G").await;
    archives::turn_on(bus).await;
    archives::subjects_are(bus, "G", "gone").await;
    assert_eq!(archives::answers(bus, "G").await, before);
    current.stop().await;

    let released = Version::Released.worker(bus).await;
    bus.publish(&archives::nth_guess("G", 1)).await;
    released.logs("SCORING_GAMES.G").await;
    assert_eq!(bus.count("RESULTS").await, 0);
}

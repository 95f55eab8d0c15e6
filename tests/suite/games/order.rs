//! Order comes from the stream, and not from which worker was faster.

use scoring_testbed::Series;
use serde_json::{Value, json};

use super::{board, brief, close, close_and_force, create, paid, play};
use crate::support::{Bus, on_every_server, until};

on_every_server!(
    a_guess_has_the_place_of_its_first_copy,
    a_message_from_before_its_game_is_always_unknown
);

async fn a_guess_has_the_place_of_its_first_copy(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"type": "golden", "weights": [3, 1]})).await;
    let (tied, late) = (
        play("G", "a", "ada", "BACDEF"),
        play("G", "c", "cy", "AAAAAA"),
    );
    let rival = play("G", "b", "bob", "ABCDFE");
    bus.publish_all([tied.clone(), late.clone(), rival, tied])
        .await;
    assert_eq!(paid(&close(&bus, "G").await), "ada 750, bob 250");
    bus.publish(&late).await;
    bus.drained().await;

    assert_eq!(board(&bus, "G").await, "ada 560 1, bob 560 1, cy 300 1");
    let history = bus
        .ask("history", json!({"game": "G", "player": "cy"}))
        .await;
    assert_eq!(
        brief(&history["guesses"], &["id", "sequence", "counted"]),
        "c 3 true"
    );
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn the_first_600_in_the_stream_wins() {
    let bus = Bus::start().await;
    let _workers = (bus.worker(&[]).await, bus.worker(&[]).await);
    create(&bus, "G", json!({})).await;
    bus.publish_all([
        play("G", 1, "ada", "ABCDEF"),
        play("G", 2, "cy", "BACDEF"),
        play("G", 3, "bob", "ABCDEF"),
    ])
    .await;
    bus.drained().await;
    let settlement = bus.settlement("G").await;
    assert_eq!(
        (paid(&settlement), &settlement["ended_by"]),
        ("ada 1000".into(), &json!("solved"))
    );
    assert_eq!(board(&bus, "G").await, "ada 600 1");
    let history = bus
        .ask("history", json!({"game": "G", "player": "bob"}))
        .await["guesses"]
        .take();
    assert_eq!(
        (&history[0]["counted"], &history[0]["result"]["total"]),
        (&json!(false), &json!(600))
    );
}

async fn a_message_from_before_its_game_is_always_unknown(series: Series) {
    let bus = Bus::start_series(series).await;
    let early = play("G", 1, "ada", "BACDEF");

    // The worker learns that there is no such game, and must not go on believing it.
    let _worker = bus.worker(&[]).await;
    bus.publish(&early).await;
    create(&bus, "G", json!({})).await;
    bus.publish_all([play("G", 2, "bob", "BACDEF"), early])
        .await;
    bus.drained().await;
    let rejections = bus.all("REJECTED").await;
    let codes = Vec::from_iter(rejections.iter().map(|it| it.json()["code"].take()));
    assert_eq!(codes, ["unknown_game"]);
    assert_eq!(board(&bus, "G").await, "bob 560 1, ada 560 1");
    assert_eq!(paid(&close(&bus, "G").await), "bob 500, ada 500");
}

#[tokio::test]
async fn distance_wordle_counts_turns_once_and_pays_only_solvers() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for game in ["W", "unsolved"] {
        create(
            &bus,
            game,
            json!({"rules": "distance-wordle", "number_values": 6, "secret": [1, 3]}),
        )
        .await;
    }
    let turns = [
        (1, "cy", "0,0"),
        (2, "ada", "3,1"),
        (2, "ada", "3,1"),
        (3, "bob", "1,0"),
        (4, "bob", "1,3"),
        (5, "ada", "1,3"),
        (6, "ada", "2,2"),
    ];
    bus.publish_all(turns.map(|(id, player, code)| play("W", id, player, code)))
        .await;
    bus.publish(&play("unsolved", 1, "cy", "0,0")).await;
    assert_eq!(paid(&close(&bus, "W").await), "bob 500, ada 500");
    assert_eq!(board(&bus, "W").await, "bob -2 2, ada -2 2, cy null 1");
    let nobody = close(&bus, "unsolved").await;
    assert_eq!(
        (paid(&nobody), &nobody["unpaid"]),
        (String::new(), &json!(1000))
    );
}

#[tokio::test]
async fn an_open_game_plays_on_after_the_loss_of_the_guess_stream_and_is_held() {
    let bus = Bus::start_series(Series::CURRENT).await;
    let _worker = bus.worker(&[]).await;
    bus.publish("junk").await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    bus.drained().await;
    bus.must("STREAM.DELETE.SCORING_GUESSES", Value::Null).await;
    until("the stream is back", async || {
        bus.info("GUESSES").await["error"].is_null()
    })
    .await;
    bus.publish(&play("G", 2, "bob", "BACDEF")).await;
    assert_eq!(paid(&close_and_force(&bus, "G").await), "ada 500, bob 500");
    bus.cli(&["audit"], "").await.exits(0);
}

//! Nothing is stored or announced a second time once the broker has forgotten the first.

use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{nth_guess, record, settle, subjects_are, turn_on};
use crate::games::{call, close, create, play};
use crate::support::{Bus, until};

#[tokio::test]
async fn a_repeat_is_a_duplicate_and_a_reuse_a_conflict_also_while_the_game_is_archived() {
    let bus = &Bus::start().await;
    let _workers = [bus.worker(&[]).await, bus.worker(&[]).await];
    settle(bus, "G", "classic", 30).await;
    let mut live = bus.nats.subscribe("scoring.scored.>").await.unwrap();
    let stored = async || bus.info("RESULTS").await["state"]["last_seq"].take();
    let results = stored().await;

    turn_on(bus).await;
    let mut n = 0;
    until(
        "the game is archived, with repeats all the while",
        async || {
            n += 1;
            bus.publish(&nth_guess("G", n % 30)).await;
            record(bus, "G").await["archive"]["subjects"] == "gone"
        },
    )
    .await;
    bus.publish_all((0..30).map(|n| nth_guess("G", n))).await;
    let submit = async |guess: Value| bus.cli(&["submit", "--json"], &guess.to_string()).await;
    submit(nth_guess("G", 3)).await.exits(0).says("560");
    submit(play("G", "g3", "eve", "ABCDEF"))
        .await
        .exits(1)
        .says("id_conflict");
    let entry = call(bus, "G", "g3", "p3", "BACDEF").await;
    assert_eq!(
        (&entry["sequence"], &entry["counted"]),
        (&json!(4), &json!(true))
    );
    let reuse = call(bus, "G", "g3", "p3", "ABCDEF").await;
    assert_eq!(reuse["error"]["code"], "id_conflict");

    bus.drained().await;
    assert_eq!(stored().await, results);
    bus.nats.flush().await.unwrap();
    assert!(live.next().now_or_never().is_none(), "it was announced");

    // A new id is scored as ever, and does not count.
    assert_eq!(
        call(bus, "G", "new", "ada", "ABCDEF").await["reason"],
        "after_end"
    );
    assert_eq!(
        bus.ask("history", json!({"game": "G", "all": true})).await["total"],
        32
    );
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn nothing_is_stored_again_when_every_guess_is_delivered_and_proved_again() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    let mut worker = bus.worker(&[]).await;
    // Its rejection is for a game that did not exist, and is archived with the game.
    bus.publish(&play("G", "early", "ada", "BACDEF")).await;
    // So many that the proof reads the archive, and does not look each guess up.
    settle(bus, "G", "classic", 4200).await;
    subjects_are(bus, "G", "gone").await;
    worker.stop().await;
    let ends = async || {
        let end = async |stream| bus.info(stream).await["state"]["last_seq"].take();
        [end("RESULTS").await, end("REJECTED").await]
    };
    let before = ends().await;

    bus.must("CONSUMER.DELETE.SCORING_GUESSES.workers", Value::Null)
        .await;
    bus.try_request("$KV.SCORING_GAMES.broker.ledger", "{}")
        .await
        .unwrap();
    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    create(bus, "next", json!({})).await;
    close(bus, "next").await;
    assert_eq!(ends().await, before);
}

#[tokio::test]
async fn a_result_that_is_deleted_by_hand_is_still_noticed_and_stored_again() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    let _worker = bus.worker(&[]).await;
    create(bus, "open", json!({})).await;
    settle(bus, "G", "classic", 10).await;
    bus.publish(&play("open", "g", "ada", "BACDEF")).await;
    subjects_are(bus, "G", "gone").await;

    let subject = json!({"last_by_subj": "scoring.results.open.g"});
    let result = bus.get("RESULTS", subject).await.unwrap();
    bus.must(
        "STREAM.MSG.DELETE.SCORING_RESULTS",
        json!({"seq": result.sequence}),
    )
    .await;
    assert_eq!(close(bus, "open").await["players"], 1);
}

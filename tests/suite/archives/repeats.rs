//! Nothing is stored or announced a second time once the broker has forgotten the first.

use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{await_gone, hasty_worker, nth_guess, settle, turn_on};
use crate::games::{call, close, create, play};
use crate::support::{Bus, until};

#[tokio::test]
async fn a_repeat_is_a_duplicate_and_a_reuse_a_conflict_also_while_the_game_is_archived() {
    let bus = &Bus::start().await;
    let _workers = [hasty_worker(bus, &[]).await, hasty_worker(bus, &[]).await];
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
            bus.count("RESULTS").await == 0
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
        (&json!(5), &json!(true))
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
async fn nothing_is_stored_again_when_the_consumer_and_a_book_are_lost() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    let mut worker = hasty_worker(bus, &[]).await;
    // Its rejection is for a game that did not exist, and goes with the game's.
    bus.publish(&play("G", "early", "ada", "BACDEF")).await;
    settle(bus, "G", "classic", 30).await;
    await_gone(bus, "G").await;
    let history = async || bus.ask("history", json!({"game": "G", "all": true})).await;
    let ends = async || {
        let end = async |stream| bus.info(stream).await["state"]["last_seq"].take();
        [end("RESULTS").await, end("REJECTED").await]
    };
    let before = (ends().await, history().await);
    worker.stop().await;

    bus.must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    let book = json!({"filter": "scoring.books.game.G"});
    bus.must("STREAM.PURGE.SCORING_BOOKS", book).await;
    let _worker = hasty_worker(bus, &[]).await;
    bus.cli(&["audit", "--repair"], "").await.exits(0);
    create(bus, "next", json!({})).await;
    close(bus, "next").await;
    bus.drained().await;
    assert_eq!((ends().await, history().await), before);
    assert_eq!(bus.count("REJECTED").await, 0);
}

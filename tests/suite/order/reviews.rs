//! An end never moves, so it does not matter how soon a reviewer acts.

use serde_json::{Value, json};

use super::several_workers;
use crate::games::{brief, call, create, paid, play};
use crate::support::Bus;

async fn disqualify_eve_and_settle(bus: &Bus, game: &str) -> Value {
    bus.ask("game.disqualify", json!({"game": game, "player": "eve"}))
        .await;
    bus.ask("game.settle", json!({"game": game})).await;
    bus.settlement(game).await
}

#[tokio::test]
async fn a_review_pays_the_same_player_however_soon_it_is_done() {
    let bus = Bus::start().await;
    let _workers = several_workers(&bus).await;
    let play_and_close = async |game| {
        create(&bus, game, json!({"review": true})).await;
        bus.publish_all([
            play(game, 1, "bob", "BACDEF"),
            play(game, 2, "eve", "ABCDEF"),
            play(game, 3, "ada", "ABCDEF"),
        ])
        .await;
        bus.ask("game.close", json!({"game": game})).await;
    };

    play_and_close("later").await;
    play_and_close("at-once").await;
    let at_once = disqualify_eve_and_settle(&bus, "at-once").await;
    bus.drained().await;
    let later = disqualify_eve_and_settle(&bus, "later").await;

    // Eve's 600 ended the game, so Ada's came too late.
    for settlement in [at_once, later] {
        assert_eq!(paid(&settlement), "bob 1000");
        assert_eq!(settlement["ended_by"], "solved");
    }
}

#[tokio::test]
async fn an_entry_that_was_final_and_too_late_never_feeds_the_pool() {
    let bus = Bus::start().await;
    let _workers = several_workers(&bus).await;
    create(&bus, "G", json!({"review": true, "pool_per_guess": 10})).await;
    call(&bus, "G", 1, "bob", "BACDEF").await;
    call(&bus, "G", 2, "eve", "ABCDEF").await;
    let late = json!([
        call(&bus, "G", 3, "eve", "XBCDEF").await,
        call(&bus, "G", 4, "ada", "XBCDEF").await,
    ]);
    let verdicts = brief(&late, &["final", "reason"]);
    assert_eq!(verdicts, "true after_end, true after_end");

    let settlement = disqualify_eve_and_settle(&bus, "G").await;
    assert_eq!(paid(&settlement), "bob 1020");
    let request = json!({"game": "G", "all": true, "offset": 2});
    assert_eq!(bus.ask("history", request).await["guesses"], late);
}

//! A transfer's key is the same whatever happens to the store.

use serde_json::{Value, json};

use super::{play_room, transfers};
use crate::backup::Place;
use crate::games::{brief, close};
use crate::support::{Bus, until};

async fn both(bus: &Bus) -> [Value; 2] {
    [transfers(bus, "paid").await, transfers(bus, "void").await]
}

#[tokio::test]
async fn keys_outlast_a_restore_a_repair_a_replay_and_forgetting() {
    let source = Bus::start().await;
    let mut worker = source.worker(&[]).await;
    for game in ["paid", "void"] {
        play_room(&source, game, json!({})).await;
        source
            .ask("game.disqualify", json!({"game": game, "player": "bob"}))
            .await;
    }
    close(&source, "paid").await;
    source.ask("game.cancel", json!({"game": "void"})).await;
    source.drained().await;
    let first = both(&source).await;
    assert_eq!(
        first.each_ref().map(|it| it.as_array().unwrap().len()),
        [2, 3]
    );

    let (place, restored) = (Place::new(), Bus::start().await);
    place.back_up(&source).await.exits(0);
    place.restore(&restored, &[]).await.exits(0);
    let _its_worker = restored.worker(&[]).await;
    assert_eq!(both(&restored).await, first);

    restored
        .must("STREAM.PURGE.SCORING_SETTLEMENTS", json!({}))
        .await;
    restored.cli(&["audit", "--repair"], "").await;
    until("both settlements are back", async || {
        restored.count("SETTLEMENTS").await == 2
    })
    .await;
    assert_eq!(both(&restored).await, first);

    // With only the log left, the games are played again from it.
    worker.stop().await;
    for stream in ["JOURNAL", "BOOKS", "SETTLEMENTS"] {
        source
            .must(&format!("STREAM.DELETE.SCORING_{stream}"), Value::Null)
            .await;
    }
    let _worker = source.worker(&[]).await;
    source.settlement("void").await;
    assert_eq!(both(&source).await, first);

    for game in ["paid", "void"] {
        source.cli(&["game", "forget", game], "").await.exits(0);
    }
    assert_eq!(both(&source).await, first);
}

#[tokio::test]
async fn a_restored_game_that_settles_in_another_way_has_the_same_key_for_each_player() {
    let (source, restored, place) = (Bus::start().await, Bus::start().await, Place::new());
    let _worker = source.worker(&[]).await;
    play_room(&source, "g", json!({})).await;
    place.back_up(&source).await.exits(0);
    close(&source, "g").await;

    place.restore(&restored, &[]).await.exits(0);
    let _its_worker = restored.worker(&[]).await;
    restored.ask("game.cancel", json!({"game": "g"})).await;
    let (prizes, refunds) = (
        transfers(&source, "g").await,
        transfers(&restored, "g").await,
    );
    assert_eq!(brief(&refunds, &["kind"]), "refund, refund, refund");
    assert_eq!(
        brief(&refunds, &["player", "key"]),
        brief(&prizes, &["player", "key"])
    );
}

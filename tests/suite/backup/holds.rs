//! A game that may have been played or paid after the backup does not pay by itself.

use std::time::Duration;

use scoring_testbed::Series;
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::{Instant, sleep_until};

use super::pause::Pause;
use super::{Place, backlog, pay_next, play, settle, small_backup, start_game};
use crate::games::{create, paid};
use crate::support::{Bus, on_every_server};

on_every_server!(unsettled_games_end_and_are_held);

async fn unsettled_games_end_and_are_held(series: Series) {
    const PLAY_TIME: Duration = Duration::from_secs(3);
    let source = Bus::start_series(series).await;
    let worker = source.worker(&["--ack-wait", "1s"]).await;
    start_game(&source, "done", "classic").await;
    let done = settle(&source, "done").await;
    start_game(&source, "open", "blind").await;
    start_game(&source, "won", "classic").await;
    create(&source, "review", json!({"review": true})).await;
    source.ask("game.close", json!({"game": "review"})).await;
    let ends_at = (OffsetDateTime::now_utc() + PLAY_TIME).format(&Rfc3339);
    let is_overdue_at = Instant::now() + PLAY_TIME;
    create(&source, "overdue", json!({"ends_at": ends_at.unwrap()})).await;
    // So one game's end is only in the log, and another's deadline passes with no worker running.
    drop(worker);
    let cut = source.publish(&play("won", "c", "cy", "ABCDEF")).await;
    let place = Place::new();
    place.back_up(&source).await.exits(0);
    sleep_until(is_overdue_at).await;

    let target = Bus::start_series(series).await;
    let restored = place.restore(&target, &[]).await.exits(0);
    restored
        .says(&format!("through guess {cut}"))
        .says("2 settled, 0 resumed, 3 held");
    // A guess that is there before any worker is still too late.
    target.publish(&play("open", "c", "cy", "ABCDEF")).await;
    let _worker = target.worker(&[]).await;
    target.drained().await;
    for game in ["open", "review", "overdue"] {
        let view = target.ask("game.get", json!({"game": game})).await;
        assert_eq!(view["state"], "closing", "{view}");
        assert_eq!(view["held"]["code"], "restored", "{view}");
        let refused = target.ask("game.settle", json!({"game": game})).await;
        assert_eq!(refused["error"]["code"], "game_held");
    }
    assert_eq!(target.settlement("done").await, done);
    assert_eq!(paid(&target.settlement("won").await), "cy 1000");
    assert_eq!(target.count("SETTLEMENTS").await, 2);

    let force = json!({"game": "open", "force": true});
    target.ask("game.settle", force).await;
    assert_eq!(target.settlement("open").await["players"], 2);
}

#[tokio::test]
async fn workers_show_the_hold_and_pay_only_new_games() {
    let place = small_backup().await;
    let target = Bus::start().await;
    place.restore(&target, &[]).await.exits(0);
    let _worker = target.worker(&[]).await;
    start_game(&target, "new", "classic").await;
    settle(&target, "new").await;

    let view = target.ask("game.get", json!({"game": "open"})).await;
    assert_eq!(view["state"], "closing");
    assert_eq!(view["held"]["code"], "restored");
    assert_eq!(target.count("SETTLEMENTS").await, 2);
}

#[tokio::test]
async fn a_game_that_settled_beyond_the_last_guess_keeps_that_settlement() {
    let source = Bus::start().await;
    let init = ["init", "--consumers", "--ack-wait", "1s"];
    source.cli(&init, "").await.exits(0);
    let _worker = source.worker(&[]).await;
    start_game(&source, "beyond", "classic").await;
    start_game(&source, "open", "classic").await;
    source.drained().await;

    // This is asked once the guesses have been copied.
    let pause = Pause::before(&source, "SCORING_SETTLEMENTS.payments").await;
    let place = Place::new();
    let backup = pause.run(&["backup", &place.path]).await;
    source.publish(&play("beyond", "c", "cy", "ABCDEF")).await;
    let settlement = settle(&source, "beyond").await;
    assert_eq!(pay_next(&source).await, "beyond");
    start_game(&source, "later", "classic").await;
    settle(&source, "later").await;
    pause.finish(backup).await;

    let plays_on = async |flags, tally| {
        let target = Bus::start().await;
        place.restore(&target, flags).await.exits(0).says(tally);
        let _worker = target.worker(&[]).await;
        // Ada would win on the guesses that are in the backup.
        assert_eq!(settle(&target, "beyond").await, settlement);
        let board = target.ask("board", json!({"game": "beyond"})).await;
        assert_eq!(board["rows"][0]["player"], "cy");
        let unknown = target.ask("game.get", json!({"game": "later"})).await;
        assert_eq!(unknown["error"]["code"], "unknown_game");

        target.drained().await;
        assert_eq!(target.count("SETTLEMENTS").await, 1);
        assert_eq!(backlog(&target, "SETTLEMENTS", "payments").await, 1);
        let open = target.ask("game.get", json!({"game": "open"})).await;
        target.cli(&["audit"], "").await.exits(0);
        open["held"]["code"].clone()
    };
    let holds = tokio::join!(
        plays_on(&["--resume"][..], "1 settled, 1 resumed, 0 held"),
        plays_on(&[][..], "1 settled, 0 resumed, 1 held"),
    );
    assert_eq!(holds, (json!(null), json!("restored")));
}

//! The settings that make a guess's fate depend on the others. In each test, ABCDEF scores 600,
//! BACDEF 560 and XBCDEF 500.

use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};

use super::{board, call, close, create, paid, play, verdicts};
use crate::support::{Bus, on_every_server, until};

on_every_server!(the_clock_starts_with_the_last_player_and_ends_the_game);

fn time(value: &Value) -> OffsetDateTime {
    OffsetDateTime::parse(
        value.as_str().unwrap_or_else(|| panic!("{value}")),
        &Rfc3339,
    )
    .unwrap()
}

async fn the_clock_starts_with_the_last_player_and_ends_the_game(series: scoring_testbed::Series) {
    let bus = &Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"min_players": 2, "duration": 1})).await;
    let view = async || bus.ask("game.get", json!({"game": "G"})).await;
    call(bus, "G", "a", "ada", "BACDEF").await;
    assert_eq!(view().await["closes_at"], Value::Null);
    assert_eq!(
        bus.ask("board", json!({"game": "G"})).await["players_needed"],
        1
    );

    let last = call(bus, "G", "b", "bob", "XBCDEF").await;
    assert_eq!(
        time(&view().await["closes_at"]),
        time(&last["at"]) + Duration::SECOND
    );
    let settlement = bus.settlement("G").await;
    assert_eq!(paid(&settlement), "ada 1000");
    let ended = view().await;
    assert_eq!(
        json!([ended["ended_by"], ended["end_sequence"]]),
        json!(["deadline", settlement["end_sequence"]])
    );
    assert!(ended["end_sequence"].as_u64() >= last["sequence"].as_u64());
    assert_eq!(
        call(bus, "G", "c", "cy", "ABCDEF").await["reason"],
        "after_end"
    );
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn the_clock_goes_by_the_stamps_though_no_worker_ran() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(bus, "G", json!({"duration": 1})).await;
    worker.stop().await;
    bus.publish(&play("G", "first", "ada", "XBCDEF")).await;
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    bus.publish(&play("G", "late", "bob", "ABCDEF")).await;

    let _worker = bus.worker(&[]).await;
    let settlement = close(bus, "G").await;
    assert_eq!(
        (paid(&settlement).as_str(), &settlement["ended_by"]),
        ("ada 1000", &json!("deadline"))
    );
    assert_eq!(
        verdicts(bus, "G").await,
        "first true null, late false after_end"
    );
}

#[tokio::test]
async fn attempts_go_by_the_stream_and_one_too_many_cannot_end_the_game() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"max_attempts": 1, "pool_per_guess": 5})).await;
    bus.publish(&play("G", "first", "ada", "XBCDEF")).await;
    let refused = call(bus, "G", "second", "ada", "ABCDEF").await;
    assert_eq!(refused["error"]["code"], "no_attempts_left");

    assert_eq!(call(bus, "G", "b", "bob", "BACDEF").await["counted"], true);
    let settlement = close(bus, "G").await;
    assert_eq!(
        (paid(&settlement).as_str(), &settlement["ended_by"]),
        ("bob 1010", &json!("close"))
    );
    assert_eq!(board(bus, "G").await, "bob 560 1, ada 500 1");
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn a_perfect_guess_waits_for_the_last_player_and_too_few_make_the_game_void() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let settings = json!({"min_players": 3, "metadata": {"room": "<b>7</b>", "fees": [1.5]}});
    for game in ["full", "short"] {
        let view = create(bus, game, settings.clone()).await;
        assert_eq!(view["metadata"], settings["metadata"]);
        bus.publish(&play(game, "a", "ada", "ABCDEF")).await;
        bus.publish(&play(game, "b", "bob", "BACDEF")).await;
    }
    let last = bus.publish(&play("full", "c", "cy", "XBCDEF")).await;
    bus.publish(&play("full", "d", "dan", "XBCDEF")).await;

    let full = bus.settlement("full").await;
    assert_eq!(
        json!([full["ended_by"], full["end_sequence"], full["players"]]),
        json!(["solved", last, 3])
    );
    assert_eq!(
        (paid(&full).as_str(), &full["metadata"]),
        ("ada 1000", &settings["metadata"])
    );

    let short = close(bus, "short").await;
    assert_eq!(
        json!([short["void"], short["payouts"], short["unpaid"]]),
        json!(["too_few_players", [], 1000])
    );
    assert_eq!(board(bus, "short").await, "ada 600 1, bob 560 1");
    bus.cli(&["audit"], "").await.exits(0).says("2 settlements");
}

#[tokio::test]
async fn a_guess_before_the_start_gets_no_feedback_and_keeps_its_id() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let starting_in = |wait: Duration| {
        let start = OffsetDateTime::now_utc() + wait;
        json!({"starts_at": start.format(&Rfc3339).unwrap()})
    };
    create(bus, "later", starting_in(Duration::HOUR)).await;
    let early = call(bus, "later", "g", "ada", "ABCDEF").await;
    assert_eq!(early["error"]["code"], "unknown_game");
    assert!(
        early["error"]["message"]
            .as_str()
            .unwrap()
            .contains("starts_at")
    );
    assert_eq!(bus.count("RESULTS").await, 0);

    create(bus, "soon", starting_in(Duration::SECOND)).await;
    until("it has started", async || {
        call(bus, "soon", "g", "ada", "BACDEF").await["counted"] == true
    })
    .await;
    assert_eq!(paid(&close(bus, "soon").await), "ada 1000");
    bus.drained().await;
    bus.cli(&["audit"], "").await.exits(0);
}

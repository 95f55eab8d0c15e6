//! How games end and settle.

use std::time::Duration;

use scoring_testbed::{Series, Server, find_server};
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{board, close, close_and_force, create, paid, play};
use crate::support::{Bus, on_every_server, until};

on_every_server!(
    a_deadline_settles_with_nobody_asking,
    a_settlement_too_large_for_a_message_points_to_the_board
);

fn in_seconds(seconds: u64) -> (OffsetDateTime, String) {
    let time = OffsetDateTime::now_utc() + Duration::from_secs(seconds);
    (time, time.format(&Rfc3339).unwrap())
}

async fn a_deadline_settles_with_nobody_asking(series: Series) {
    let bus = Bus::start_series(series).await;
    let mut worker = bus.worker(&[]).await;
    let (deadline, ends_at) = in_seconds(4);
    create(&bus, "away", json!({"ends_at": ends_at})).await;
    worker.signal(nix::sys::signal::SIGKILL);
    worker.exit().await;

    // With no worker up, one guess comes in time and a perfect one too late.
    bus.publish(&play("away", 1, "ada", "BACDEF")).await;
    until("the deadline has passed", async || {
        OffsetDateTime::now_utc() > deadline
    })
    .await;
    bus.publish(&play("away", 2, "bob", "ABCDEF")).await;
    let _worker = bus.worker(&[]).await;
    let settlement = bus.settlement("away").await;
    assert_eq!(
        (paid(&settlement), &settlement["ended_by"]),
        ("ada 1000".into(), &json!("deadline"))
    );

    // And with no later message to mark the end.
    create(&bus, "quiet", json!({"ends_at": in_seconds(1).1})).await;
    let settlement = bus.settlement("quiet").await;
    assert_eq!(
        (&settlement["unpaid"], &settlement["ended_by"]),
        (&json!(1000), &json!("deadline"))
    );
    bus.cli(&["audit"], "").await.exits(0).says("2 settlements");
}

#[tokio::test]
async fn a_game_whose_last_guess_was_deleted_unscored_is_held() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    worker.stop().await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    let deleted = bus.publish(&play("G", 2, "bob", "BACDEF")).await;
    bus.must("STREAM.MSG.DELETE.SCORING_GUESSES", json!({"seq": deleted}))
        .await;
    let _worker = bus.worker(&[]).await;
    assert_eq!(paid(&close_and_force(&bus, "G").await), "ada 1000");
}

#[tokio::test]
async fn a_game_closed_with_50_000_guesses_in_the_backlog_counts_exactly_those() {
    const BACKLOG: u64 = 50_000;
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"type": "golden"})).await;
    // A full results stream keeps the outbox from storing any, and holds up no settlement.
    bus.update("RESULTS", json!({"max_bytes": 1})).await;
    bus.publish_all((0..BACKLOG).map(|n| play("G", n, &format!("p{}", n % 10), "BACDEF")))
        .await;
    close(&bus, "G").await;
    bus.publish_all((0..100).map(|n| play("G", format!("late{n}"), "p0", "ABCDEF")))
        .await;
    assert_eq!(
        (bus.count("RESULTS").await, bus.count("SETTLEMENTS").await),
        (0, 1)
    );

    bus.update("RESULTS", json!({"max_bytes": -1})).await;
    bus.drained().await;
    let settlement = bus.settlement("G").await;
    assert_eq!(
        (&settlement["ended_by"], &settlement["end_sequence"]),
        (&json!("close"), &json!(BACKLOG + 2))
    );
    assert_eq!(
        board(&bus, "G").await,
        (0..10)
            .map(|n| format!("p{n} 560 5000"))
            .collect::<Vec<_>>()
            .join(", ")
    );
    assert_eq!(bus.count("RESULTS").await, BACKLOG + 100);
}

async fn a_settlement_too_large_for_a_message_points_to_the_board(series: Series) {
    const PLAYERS: u64 = 700;
    let server = Server::start(
        &scoring_testbed::series_server(series).unwrap(),
        None,
        "max_payload: 100KB",
    )
    .await;
    let bus = Bus::on(server.unwrap()).await;
    let _workers = (bus.worker(&[]).await, bus.worker(&[]).await);
    create(&bus, "G", json!({"pool": (1_u64 << 53) - 1})).await;
    bus.publish_all((0..PLAYERS).map(|n| play("G", n, &format!("{n:0>256}"), "BACDEF")))
        .await;
    let settlement = close(&bus, "G").await;
    assert_eq!(
        (&settlement["more"], &settlement["unpaid"]),
        (&json!(true), &json!(0))
    );
    assert_eq!(
        bus.ask("board", json!({"game": "G", "limit": PLAYERS}))
            .await["error"]["code"],
        "too_large"
    );
    let mut total = 0;
    for offset in (0..PLAYERS).step_by(100) {
        let rows = bus
            .ask("board", json!({"game": "G", "offset": offset}))
            .await["rows"]
            .take();
        total += rows
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["amount"].as_u64().unwrap())
            .sum::<u64>();
    }
    assert_eq!((total, bus.count("SETTLEMENTS").await), ((1 << 53) - 1, 1));
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn a_settlement_that_is_cut_short_is_finished_by_another_worker() {
    let bus = Bus::on(
        Server::start(&find_server(1).unwrap(), None, "")
            .await
            .unwrap(),
    )
    .await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    bus.update("SETTLEMENTS", json!({"max_bytes": 1})).await;
    bus.publish(&play("G", 1, "ada", "ABCDEF")).await;
    worker.logs("retrying in").await;
    worker.signal(nix::sys::signal::SIGKILL);
    worker.exit().await;

    bus.update("SETTLEMENTS", json!({"max_bytes": -1})).await;
    let _workers = (bus.worker(&[]).await, bus.worker(&[]).await);
    assert_eq!(paid(&bus.settlement("G").await), "ada 1000");
    assert_eq!(
        bus.ask("game.get", json!({"game": "G"})).await["state"],
        "settled"
    );
    assert_eq!(bus.count("SETTLEMENTS").await, 1);
}

#[tokio::test]
async fn a_game_outlives_its_guesses_and_its_results() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    create(&bus, "slow", json!({})).await;
    bus.publish(&play("slow", 1, "ada", "BACDEF")).await;
    assert_eq!(close(&bus, "G").await["incomplete"], json!(null));
    worker.stop().await;
    for (stream, age) in [("GUESSES", 200_000_000), ("RESULTS", 400_000_000)] {
        bus.update(
            stream,
            json!({"max_age": age, "duplicate_window": 100_000_000}),
        )
        .await;
    }
    until("the results expire", async || {
        bus.count("RESULTS").await == 0
    })
    .await;
    let _worker = bus.worker(&[]).await;
    assert_eq!(board(&bus, "G").await, "ada 560 1");
    // Its guess was decided before it expired. But no game may plan to outlast its guesses.
    assert_eq!(paid(&close(&bus, "slow").await), "ada 1000");
    let beyond = bus
        .ask(
            "game.create",
            json!({"id": "far", "secret": "ABCDEF", "ends_at": in_seconds(60).1}),
        )
        .await;
    assert_eq!(beyond["error"]["code"], "invalid_rules");
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn the_audit_checks_settlements() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"type": "blind"})).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    let settlement = close(&bus, "G").await;
    bus.ask("game.get", json!({"game": "G"})).await;
    worker.stop().await;
    let erase = async |stream: &str| {
        bus.must(&format!("STREAM.PURGE.SCORING_{stream}"), json!({}))
            .await
    };

    erase("SETTLEMENTS").await;
    bus.cli(&["audit"], "").await.exits(1).says("1 missing");
    let repaired = bus.cli(&["audit", "--repair"], "").await;
    repaired.exits(0).says("1 repaired");
    assert_eq!(bus.settlement("G").await, settlement);

    erase("SETTLEMENTS").await;
    for game in ["G", "nowhere"] {
        bus.try_request(
            &format!("scoring.settled.{game}"),
            settlement.to_string().replace("ada", "eve"),
        )
        .await
        .unwrap();
    }
    bus.cli(&["audit", "--repair"], "")
        .await
        .exits(1)
        .says("0 missing, 1 differing, 1 orphaned");
}

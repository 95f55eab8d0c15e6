//! A prize room, from the command line.

use crate::support::{Bus, Ran};

async fn run(bus: &Bus, line: &str) -> Ran {
    bus.cli(&Vec::from_iter(line.split(' ')), "").await
}

#[tokio::test]
async fn a_room_is_created_funded_played_and_watched() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let create = r#"game create room --secret ABCDEF --pool 100 --min-players 2 --max-attempts 1 --duration 1h --pool-per-guess 5 --starts-at 2020-01-01 --metadata {"note":"\u009b2J"}"#;
    let created = run(bus, create).await.exits(0);
    created
        .says("duration: 1h")
        .says("min players: 2")
        .says(r#"metadata: {"note":"\u{9b}2J"}"#);
    for _ in 0..2 {
        run(bus, "game fund room 40 --id sponsor")
            .await
            .exits(0)
            .says("funded: 40");
    }

    run(bus, "guess room ada BACDEF --id a1")
        .await
        .exits(0)
        .says("560/600");
    run(bus, "guess room ada ABCDEF --id a2")
        .await
        .exits(1)
        .says("no_attempts_left");
    run(bus, "guess room ada ABC")
        .await
        .exits(1)
        .says("invalid_guess");
    run(bus, "board room")
        .await
        .exits(0)
        .says("pool: 145")
        .says("players still needed: 1");
    let listed = run(bus, "game list --prefix ro --order newest --json")
        .await
        .exits(0);
    assert_eq!(listed.lines()[0]["max_attempts"], 1);

    let (watched, won) = tokio::join!(
        run(bus, "game watch room"),
        run(bus, "guess room bob ABCDEF")
    );
    won.exits(0);
    watched.exits(0).says("room: settled, ended by solved");
    run(bus, "guess room ada ABCDEF --id a2")
        .await
        .exits(1)
        .says("no (after_end)");
    let newest = run(bus, "history room --order newest --limit 1").await;
    newest.exits(0).says("a2").says("showing 1 of 3");
    run(bus, "game show room")
        .await
        .exits(0)
        .says("final pool: 150")
        .says("paid: bob 150");
    run(bus, "game fund room 1 --id late")
        .await
        .exits(1)
        .says("game_ended");
}

#[tokio::test]
async fn a_reviewer_is_told_that_a_room_is_short_of_players() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let create = "game create room --secret ABCDEF --pool 100 --min-players 2 --review";
    run(bus, create).await.exits(0);
    run(bus, "guess room ada BACDEF").await.exits(0);
    run(bus, "game close room").await.exits(0);
    run(bus, "game show room")
        .await
        .exits(0)
        .says("would pay: only refunds, as it is void (too_few_players)");
}

#[tokio::test]
async fn a_bad_setting_is_told_its_cause() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for (flags, exit, cause) in [
        ("--duration 1500ms", 2, "whole seconds"),
        ("--metadata [1]", 2, "expected an object"),
        ("--metadata {room:7}", 2, "is not JSON"),
        (r#"--metadata {"a":1,"a":2}"#, 2, "a key twice"),
        ("--max-attempts 0", 1, "max_attempts is 0"),
        (
            "--starts-at 2h --ends-at 1h",
            1,
            "starts_at is not before ends_at",
        ),
    ] {
        run(bus, &format!("game create G --secret ABCDEF {flags}"))
            .await
            .exits(exit)
            .says(cause);
    }
    run(bus, "game list --prefix room-*")
        .await
        .exits(1)
        .says("prefix");
}

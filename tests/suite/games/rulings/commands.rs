//! The commands that rule on a game, and those that show it.

use scoring_testbed::{Series, Server, series_server};
use serde_json::{Value, json};

use super::played;
use crate::games::{create, paid, play, put_on_hold};
use crate::support::{Bus, Ran};

async fn cli(bus: &Bus, line: &str) -> Ran {
    bus.cli(&line.split(' ').collect::<Vec<_>>(), "").await
}

async fn view(bus: &Bus, game: &str) -> Value {
    let shown = cli(bus, &format!("game show {game} --json")).await;
    shown.exits(0).lines().remove(0)
}

#[tokio::test]
async fn a_review_from_start_to_finish() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let create = "game create G --type golden --secret ABCDEF --pool 1000 --review";
    cli(&bus, create).await.exits(0).says("will be held");
    played(&bus, "G", json!({"type": "golden", "review": true})).await;
    cli(&bus, "game settle G").await.exits(1).says("game_open");

    let closed = cli(&bus, "game close G --wait").await.exits(1);
    closed
        .says("held: review")
        .says("would pay: ada 616, bob 384")
        .says("worker game settle G\n")
        .says("worker game cancel G")
        .says("worker game disqualify G PLAYER");
    cli(&bus, "game close G").await.exits(0);

    let ruled = cli(&bus, "game disqualify G ada --reason bot").await;
    let ruled = ruled.exits(0).says("disqualified: ada (bot)");
    assert_eq!(ruled.says("would pay: bob 1000").err, "");
    let listed = cli(&bus, "game list").await;
    listed.says("held: review; disqualified: ada");
    let board = cli(&bus, "board G").await;
    board.says("held: review").says("disqualified: ada");
    let board = cli(&bus, "board G --json").await.lines().remove(0);
    assert_eq!(board["disqualified"], json!(["ada"]));

    let would_pay = view(&bus, "G").await["would_pay"].take();
    let settled = cli(&bus, "game settle G --wait").await.exits(0);
    settled.says("paid: bob 1000").says("disqualified: ada");
    let settled = view(&bus, "G").await;
    assert_eq!(would_pay["payouts"], settled["settlement"]["payouts"]);
    assert!(settled["would_pay"].is_null());
    cli(&bus, "game cancel G").await.exits(1).says("too late");
}

#[tokio::test]
async fn a_forced_game_shows_as_incomplete_and_a_cancelled_one_as_void() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "lost", json!({})).await;
    put_on_hold(&bus, "lost", "incomplete").await;
    let open = cli(&bus, "game show lost").await.exits(0);
    open.says("worker game close lost");
    let closed = cli(&bus, "game close lost --wait").await.exits(1);
    closed.says("worker game settle lost --force");
    let refused = cli(&bus, "game settle lost --wait").await.exits(1);
    refused.says("game_held");
    let forced = cli(&bus, "game settle lost --force --wait").await.exits(0);
    forced.says("incomplete: ").says("paid: ada 1000");

    played(&bus, "typo", json!({})).await;
    let cancelled = cli(&bus, "game cancel typo --wait").await.exits(0);
    cancelled.says("void: cancelled").says("paid: only refunds");
    cli(&bus, "board lost").await.says("incomplete: ");
    cli(&bus, "board typo").await.says("void: cancelled");
    let listed = cli(&bus, "game list").await;
    listed.says("incomplete").says("void: cancelled");
}

#[tokio::test]
async fn names_and_reasons_cannot_steer_the_terminal() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"review": true})).await;
    bus.publish(&play("G", "a", "a\x1b[2J", "BACDEF")).await;
    bus.drained().await;
    for (line, expected) in [
        ("game close G", r#"would pay: "a\u{1b}[2J" 1000"#),
        (
            "game disqualify G b\x1b --reason c\x1b",
            "check the spelling",
        ),
        ("game list", r#"disqualified: "b\u{1b}""#),
        ("game cancel G --reason d\x1b", r"cancelled (d\u{1b})"),
        ("board G", r#"disqualified: "b\u{1b}" (c\u{1b})"#),
    ] {
        let ran = cli(&bus, line).await.exits(0).says(expected);
        assert!(!ran.out.contains('\x1b') && !ran.err.contains('\x1b'));
    }
}

#[tokio::test]
async fn a_tie_that_fills_several_pages_would_pay_what_it_then_pays() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    played(&bus, "G", json!({"review": true, "pool": 100_000})).await;
    let tied = (0..600).map(|n| play("G", n, &format!("p{n}"), "BACDEF"));
    bus.publish_all(tied).await;
    bus.drained().await;
    cli(&bus, "game close G").await.says("and 591 more");

    let would_pay = view(&bus, "G").await["would_pay"].take();
    cli(&bus, "game settle G").await.exits(0);
    assert_eq!(would_pay["payouts"], bus.settlement("G").await["payouts"]);
}

#[tokio::test]
async fn only_an_operator_sees_what_a_blind_game_would_pay() {
    let passwords = ["WORKER", "OPERATOR", "GAME", "READER", "SUPPORT"]
        .map(|role| format!("SCORING_{role}_PASSWORD: pass\n"));
    let config = passwords.concat() + include_str!("../../../../deploy/nats/accounts.conf");
    let program = series_server(Series::CURRENT).unwrap();
    let server = Server::start(&program, None, &config).await.unwrap();
    let login = async |role| Bus::login(server.url(), role, "pass").await;
    let (operator, mut service) = (login("operator").await, login("game").await);
    cli(&operator, "init").await.exits(0);
    let _worker = login("worker").await.worker(&[]).await;
    played(&operator, "G", json!({"type": "blind", "review": true})).await;

    for domain in [None, Some("scoring")] {
        service.domain = domain;
        let closed = cli(&service, "game close G").await.exits(0);
        // Not "ada", which the commitment's hex digits may spell.
        assert!(!closed.says("only an operator").out.contains("bob"));
        assert!(view(&service, "G").await["would_pay"].is_null());
    }
    let shown = view(&operator, "G").await;
    assert_eq!(paid(&shown["would_pay"]), "ada 616, bob 384");
    assert!(!shown.to_string().contains("secret"), "{shown}");
    let settled = cli(&service, "game settle G --wait").await.exits(0);
    settled.says("paid: ada 616, bob 384");
}

#[tokio::test]
async fn one_command_rules_on_several_games_and_a_refusal_stops_no_other() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for game in ["A", "B", "C", "D"] {
        played(&bus, game, json!({"review": true})).await;
    }
    let stray_word = cli(&bus, "game cancel A restored").await;
    stray_word.exits(1).says("there is no game restored");
    assert_eq!(view(&bus, "A").await["state"], "open");
    cli(&bus, "game close A B").await.exits(0);

    let settled = cli(&bus, "game settle A C D B --wait --json").await;
    let settled = settled
        .exits(1)
        .says("game C has not ended")
        .says("game D has not ended");
    let lines = settled.lines();
    assert_eq!(Vec::from_iter(lines.iter().map(|it| &it["id"])), ["A", "B"]);
    assert!(lines.iter().all(|it| paid(&it["settlement"]) == "ada 1000"));

    cli(&bus, "game cancel C D --reason restored")
        .await
        .exits(0);
    for game in ["C", "D"] {
        assert_eq!(bus.settlement(game).await["void"], "cancelled");
    }
}

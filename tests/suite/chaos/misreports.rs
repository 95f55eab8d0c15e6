//! Each decision that cannot be taken back, made while the broker gives a wrong answer at that very
//! moment.

use scoring_worker::local::Series;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::link::{Link, Mode};
use super::written::Written;
use crate::support::{Bus, Worker, command, guess, on_every_server, run, until};

on_every_server!(a_read_error_decides_nothing);

async fn link_to(bus: &Bus) -> (Link, String) {
    let link = Link::open(
        vec![bus.url.rsplit(':').next().unwrap().parse().unwrap()],
        Some(Written::default()),
    )
    .await;
    let url = format!("127.0.0.1:{}", link.port);
    (link, url)
}

fn play(game: &str) -> Value {
    json!({"game": game, "id": 1, "player": "ada", "guess": "BACDEF"})
}

async fn a_read_error_decides_nothing(series: Series) {
    let bus = Bus::start_series(series).await;
    let (link, url) = link_to(&bus).await;
    let worker = Worker::spawn(&mut command(&["run", "--server", &url]))
        .scoring()
        .await;
    let recover = async |stream: &str| {
        let complaint = format!("which {stream} has; check its disk");
        until("the worker notices", async || {
            worker.log().contains(&complaint)
        })
        .await;
        link.set(Mode::Pass);
    };

    bus.ask("game.create", json!({"id": "G", "secret": "ABCDEF"}))
        .await;
    link.set(Mode::Unreadable("$KV."));
    bus.publish(&play("G")).await;
    recover("KV_SCORING_GAMES").await;
    bus.drained().await;
    assert_eq!(
        (bus.count("RESULTS").await, bus.count("REJECTED").await),
        (1, 0)
    );

    link.set(Mode::Unreadable("scoring.results."));
    bus.ask("game.close", json!({"game": "G"})).await;
    recover("SCORING_RESULTS").await;
    assert_eq!(bus.settlement("G").await["players"], 1);

    link.set(Mode::Unreadable("scoring.guesses"));
    let ends_at = (OffsetDateTime::now_utc() + time::Duration::seconds(5))
        .format(&Rfc3339)
        .unwrap();
    bus.ask(
        "game.create",
        json!({"id": "timed", "secret": "ABCDEF", "ends_at": ends_at}),
    )
    .await;
    bus.publish(&play("timed")).await;
    recover("SCORING_GUESSES").await;
    assert_eq!(bus.settlement("timed").await["players"], 1);
}

#[tokio::test]
async fn a_stream_that_overlaps_with_itself_stops_no_worker() {
    let bus = Bus::start().await;
    let (link, url) = link_to(&bus).await;
    link.set(Mode::LoseRaces);
    let _worker = Worker::spawn(&mut command(&["run", "--server", &url]))
        .scoring()
        .await;
    assert!(link.state().falsified >= 7);

    bus.must(
        "STREAM.CREATE.OTHER",
        json!({"name": "OTHER", "subjects": ["taken.results.>"]}),
    )
    .await;
    bus.cli(&["run", "--namespace", "taken"], "")
        .await
        .exits(3)
        .says("overlap");
}

#[tokio::test]
async fn the_audit_does_not_pass_what_it_could_not_see() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    bus.publish_all((0..5).map(|n| guess(&format!("g{n}"), "BACDEF")))
        .await;
    bus.drained().await;
    let (link, url) = link_to(&bus).await;
    let audit = async || run(&mut command(&["audit", "--server", &url]), "").await;

    link.set(Mode::Unreadable("scoring.guesses"));
    audit()
        .await
        .exits(1)
        .says("SCORING_GUESSES message 3")
        .says("check its disk");

    link.set(Mode::Stale);
    let before = link.state().falsified;
    let catch_up = async {
        until("it has asked several times", async || {
            link.state().falsified > before + 6
        })
        .await;
        link.set(Mode::Pass);
    };
    tokio::join!(audit(), catch_up).0.exits(0).says("5 guesses");
}

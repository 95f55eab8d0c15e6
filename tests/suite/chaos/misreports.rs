//! Each decision that cannot be taken back, made while the broker gives a wrong answer at that very
//! moment.

use scoring_testbed::Series;
use serde_json::json;

use super::link::{Link, Mode};
use super::written::Written;
use crate::games::{board, call, close, create, play};
use crate::power_loss::marked;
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

/// A worker that believed these answers would take the game for unknown, the journal for empty, or
/// the log for one that has lost its last guess.
async fn a_read_error_decides_nothing(series: Series) {
    let bus = Bus::start_series(series).await;
    let (link, url) = link_to(&bus).await;
    let start = || Worker::spawn(&mut command(&["run", "--server", &url]));
    let mut worker = start().scoring().await;
    create(&bus, "G", json!({})).await;
    call(&bus, "G", "first", "ada", "BACDEF").await;
    marked(&bus).await;

    let hidden = ["scoring.books.game", "scoring.journal", "scoring.guesses"];
    for (round, subjects) in hidden.into_iter().enumerate() {
        drop(worker);
        bus.publish(&play("G", round, "ada", "AAAAAA")).await;
        let before = link.state().falsified;
        link.set(Mode::Unreadable(subjects));
        worker = start();
        let is_misled = async || link.state().falsified > before + 1;
        until("the worker has asked again", is_misled).await;
        link.set(Mode::Pass);
        call(&bus, "G", round, "ada", "AAAAAA").await;
    }
    assert_eq!(close(&bus, "G").await["incomplete"], json!(null));
    assert_eq!(board(&bus, "G").await, "ada 560 4");
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 4);
    assert_eq!(bus.count("REJECTED").await, 0);
}

#[tokio::test]
async fn a_stream_that_overlaps_with_itself_stops_no_worker() {
    let bus = Bus::start().await;
    let (link, url) = link_to(&bus).await;
    link.set(Mode::LoseRaces);
    let _worker = Worker::spawn(&mut command(&["run", "--server", &url]))
        .scoring()
        .await;
    assert!(link.state().falsified >= 6);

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

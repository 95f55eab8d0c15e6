//! A worker with nothing to do leaves the broker alone, and still hears of what happens.

use std::time::Duration;

use futures_util::StreamExt;
use scoring_testbed::Series;
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::{sleep, timeout};

use crate::games::create;
use crate::support::{Bus, guess, on_every_server, until};

/// Returns once the broker has had no API call but pulls for a second and a half. A worker that is
/// awake makes some every second.
async fn dozing(bus: &Bus) {
    let mut calls = bus.nats.subscribe("$JS.EVENT.ADVISORY.API").await.unwrap();
    let is_quiet = async || {
        timeout(Duration::from_millis(1500), calls.next())
            .await
            .is_err()
    };
    until("the worker dozes", is_quiet).await;
}

fn from_now(wait: Duration) -> String {
    (OffsetDateTime::now_utc() + wait).format(&Rfc3339).unwrap()
}

on_every_server!(an_idle_worker_makes_at_most_one_call_a_second_beside_its_pulls);

/// A slow machine can only lower the count.
async fn an_idle_worker_makes_at_most_one_call_a_second_beside_its_pulls(series: Series) {
    const SECONDS: u64 = 20;
    let bus = Bus::start_series(series).await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    let _worker = bus.worker(&[]).await;
    // These are the things that an idle worker has to keep an eye on.
    let in_an_hour = from_now(Duration::from_secs(3600));
    create(&bus, "open", json!({"ends_at": in_an_hour})).await;
    create(&bus, "held", json!({"review": true})).await;
    create(&bus, "unpaid", json!({})).await;
    bus.publish(&guess("g", "ABCDEF")).await;
    for game in ["held", "unpaid"] {
        bus.ask("game.close", json!({"game": game})).await;
    }
    bus.settlement("unpaid").await;
    dozing(&bus).await;

    let calls = bus.nats.subscribe("$JS.API.>").await.unwrap();
    let calls = calls.take_until(sleep(Duration::from_secs(SECONDS)));
    let subjects: Vec<_> = calls.map(|call| call.subject).collect().await;
    // A pull makes no advisory. Each lasts a second, and two may wait on the log and on the journal.
    let (pulls, calls): (Vec<_>, Vec<_>) = subjects.iter().partition(|it| it.contains("MSG.NEXT"));
    assert!(
        (1..=4 * SECONDS).contains(&(pulls.len() as u64)),
        "{pulls:?}"
    );
    assert!((1..=SECONDS).contains(&(calls.len() as u64)), "{calls:?}");
}

/// A dozing worker glances at each stream only about twice a minute.
#[tokio::test]
async fn a_dozing_worker_ends_a_game_at_its_deadline() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let ends_at = from_now(Duration::from_secs(10));
    create(&bus, "G", json!({"ends_at": ends_at})).await;
    dozing(&bus).await;

    assert_eq!(bus.settlement("G").await["ended_by"], "deadline");
    let stored = bus.all("SETTLEMENTS").await.remove(0);
    let late = stored.time - OffsetDateTime::parse(&ends_at, &Rfc3339).unwrap();
    assert!(late < Duration::from_secs(5), "{late}");
}

//! Publishers that set `Nats-Msg-Id`, as many libraries do.

use std::time::Duration;

use async_nats::HeaderMap;
use scoring_testbed::{Cluster, Series};
use serde_json::json;

use super::accounts::{ACCOUNTS, ROLES, passwords};
use super::authentication::server;
use crate::games::{board, create, play};
use crate::support::{Bus, on_every_server};

on_every_server!(
    one_message_id_in_two_games_is_scored_in_both,
    a_worker_shortens_a_long_window,
);

const TWO_MINUTES: u64 = 120_000_000_000;
const WARNING: &str = "SCORING_GUESSES has a duplicate window of 2m";

/// Plays one guess id in two games, two seconds apart. A worker is running.
async fn both_games_score_the_id(bus: &Bus) {
    for (game, pause) in [("A", 2), ("B", 0)] {
        create(bus, game, json!({})).await;
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", "1");
        let body = play(game, 1, "ada", "BACDEF").to_string().into();
        let sent = bus
            .nats
            .request_with_headers("scoring.guesses", headers, body);
        sent.await.unwrap();
        tokio::time::sleep(Duration::from_secs(pause)).await;
    }
    bus.drained().await;
    for game in ["A", "B"] {
        assert_eq!(board(bus, game).await, "ada 560 1", "{game}");
    }
}

/// Leaves the streams as release 0.1.1 created them.
async fn set_up_with_a_long_window(bus: &Bus) {
    bus.cli(&["init", "--horizon", "1h"], "").await.exits(0);
    let window = json!({"duplicate_window": TWO_MINUTES});
    bus.update("GUESSES", window).await;
}

async fn one_message_id_in_two_games_is_scored_in_both(series: Series) {
    let bus = Bus::start_series(series).await;
    let worker = bus.worker(&[]).await;
    both_games_score_the_id(&bus).await;
    assert!(!worker.log().contains("duplicate window"));
}

#[tokio::test]
async fn one_message_id_in_two_games_is_scored_in_both_on_a_cluster() {
    let cluster = Cluster::start(3, "").await.unwrap();
    let urls = cluster.urls();
    let (_, port) = urls.rsplit_once(':').unwrap();
    let bus = Bus::connect(&[port.parse().unwrap()]).await;
    let _worker = bus.worker(&["--replicas", "3"]).await;
    both_games_score_the_id(&bus).await;
}

async fn a_worker_shortens_a_long_window(series: Series) {
    let bus = Bus::start_series(series).await;
    set_up_with_a_long_window(&bus).await;
    let mut expected = bus.info("GUESSES").await["config"].take();
    let _worker = bus.worker(&[]).await;
    both_games_score_the_id(&bus).await;
    expected["duplicate_window"] = json!(100_000_000);
    assert_eq!(bus.info("GUESSES").await["config"], expected);
}

#[tokio::test]
async fn a_worker_that_may_not_shorten_it_warns_until_init_does() {
    let server = server(&(passwords(&ROLES) + ACCOUNTS)).await;
    let operator = Bus::login(server.url(), "operator", "poperator").await;
    set_up_with_a_long_window(&operator).await;
    let as_worker = Bus::login(server.url(), "worker", "pworker").await;
    let worker = as_worker.worker(&[]).await;
    worker.logs(WARNING).await;
    let status = operator.cli(&["status"], "").await.exits(0);
    status.says(WARNING).says("`worker init` to shorten it");

    let init = operator.cli(&["init"], "").await.exits(0);
    init.says("duplicate_window 2m → 100ms");
    both_games_score_the_id(&operator).await;
    let status = operator.cli(&["status"], "").await.exits(0);
    assert!(!status.out.contains("duplicate window"), "{}", status.out);
}

//! Probes and metrics.

use std::collections::BTreeSet;
use std::process::Stdio;

use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;
use scoring_testbed::{Server, find_server};
use serde_json::json;
use tokio::process::Child;
use tokio::time::timeout;

use super::status::lose_a_guess;
use crate::games::create;
use crate::support::{Bus, PATIENCE, Worker, command, free_port, get, guess, run, until};

async fn answers(address: &str, path: &str, status: u16, words: &str) {
    until(&format!("{path} says {words}"), async || {
        get(address, path)
            .await
            .is_some_and(|got| got.0 == status && got.1.contains(words))
    })
    .await;
}

#[tokio::test]
async fn an_outage_makes_a_worker_unready_but_not_unhealthy() {
    let port = free_port();
    let worker = Worker::spawn(&mut command(&[
        "run",
        "--stuck-after",
        "5s",
        "--server",
        &format!("127.0.0.1:{port}"),
    ]));
    let address = worker.http().await;
    answers(&address, "/readyz", 503, "not consuming").await;
    let bus = Bus::on(
        Server::start(&find_server(1).unwrap(), Some(port), "")
            .await
            .unwrap(),
    )
    .await;
    answers(&address, "/readyz", 200, "ok").await;
    run(&mut command(&["health", "--ready", "--http", &address]), "")
        .await
        .exits(0);

    // A full stream shows before any guess has met it.
    bus.update("RESULTS", json!({"max_bytes": 1})).await;
    answers(&address, "/readyz", 503, "SCORING_RESULTS is full").await;
    bus.update("RESULTS", json!({"max_bytes": -1})).await;
    answers(&address, "/readyz", 200, "ok").await;

    drop(bus);
    answers(&address, "/readyz", 503, "not consuming").await;
    run(&mut command(&["health", "--ready", "--http", &address]), "")
        .await
        .exits(1);

    // By the time that a more patient worker has been found stuck, this one would have been too.
    let elsewhere = Bus::start().await;
    stuck_worker(&elsewhere, "7s").await;
    run(&mut command(&["health", "--http", &address]), "")
        .await
        .exits(0);
}

/// Starts a worker, gets it stuck, and waits until it says so.
///
/// A log pipe that nobody reads blocks the thread that writes to it, as a stalled log shipper
/// would.
async fn stuck_worker(bus: &Bus, stuck_after: &str) -> Child {
    bus.prepare(&[]).await;
    let address = format!("127.0.0.1:{}", free_port());
    let worker = command(&["run", "--server", &bus.url, "--http", &address])
        .args(["--log-level", "debug", "--stuck-after", stuck_after])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    answers(&address, "/healthz", 200, "ok").await;
    bus.publish_all((0..5000).map(|n| guess(&n.to_string(), "ABCDEF")))
        .await;
    answers(&address, "/healthz", 503, "has done nothing").await;
    worker
}

#[tokio::test]
async fn a_stuck_worker_is_unhealthy_and_still_stops() {
    let bus = Bus::start().await;
    let mut worker = stuck_worker(&bus, "2s").await;
    kill(Pid::from_raw(worker.id().unwrap() as i32), SIGTERM).unwrap();
    let exit = timeout(PATIENCE, worker.wait()).await.unwrap().unwrap();
    assert!(exit.success());
}

#[tokio::test]
async fn an_address_that_was_asked_for_must_be_free() {
    let bus = Bus::start().await;
    let (first, second) = (bus.worker(&[]).await, bus.worker(&[]).await);
    let taken = first.http().await;
    assert!(taken.starts_with("127.0.0.1:") && taken != second.http().await);
    bus.cli(&["run", "--http", &taken], "")
        .await
        .exits(3)
        .says("cannot serve HTTP");
    assert!(
        !bus.worker(&["--http", "off"])
            .await
            .log()
            .contains("serving")
    );
}

#[tokio::test]
async fn metrics_count_what_happened() {
    let bus = Bus::start().await;
    let worker = bus.worker(&["--ack-wait", "1s"]).await;
    let address = worker.http().await;
    let reaches = async |series: &str, least: f64| {
        until(&format!("{series} reaches {least}"), async || {
            let text = get(&address, "/metrics").await.unwrap().1;
            text.lines()
                .find_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok())
                >= Some(least)
        })
        .await;
    };
    bus.publish_all([
        guess("a", "ABCDEF"),
        guess("a", "ABCDEF"),
        guess("b", "ABC"),
    ])
    .await;
    bus.drained().await;
    let text = get(&address, "/metrics").await.unwrap().1;
    for line in [
        r#"scoring_outcomes_total{outcome="scored",code=""} 1"#,
        r#"scoring_outcomes_total{outcome="duplicate",code=""} 1"#,
        r#"scoring_outcomes_total{outcome="rejected",code="invalid_guess"} 1"#,
        r#"scoring_outcomes_total{outcome="rejected",code="malformed"} 0"#,
        "scoring_latency_seconds_count 1",
        "scoring_retries_total 0",
        "scoring_ready 1",
        "scoring_referee 1",
        "scoring_takeovers_total 1",
    ] {
        assert!(text.lines().any(|have| have == line), "no {line} in {text}");
    }

    bus.ask("game.create", json!({"id": "G", "secret": "ABCDEF"}))
        .await;
    bus.update("RESULTS", json!({"max_msgs": 1})).await;
    bus.publish(&guess("c", "ABCDEF")).await;
    bus.ask("game.close", json!({"game": "G"})).await;
    for name in [
        "retries_total",
        "redeliveries_total",
        "in_flight",
        "backlog",
        "oldest_waiting_seconds",
    ] {
        reaches(&format!("scoring_{name} "), 1.0).await;
    }
    reaches(
        r#"scoring_stream_fill_ratio{stream="SCORING_RESULTS"}"#,
        1.0,
    )
    .await;
    bus.update("RESULTS", json!({"max_msgs": -1})).await;
    reaches("scoring_settlements_total ", 1.0).await;
    bus.must(
        "CONSUMER.DELETE.SCORING_JOURNAL.workers",
        serde_json::Value::Null,
    )
    .await;
    reaches("scoring_reconnects_total ", 1.0).await;
}

#[tokio::test]
async fn the_alerts_the_dashboard_and_the_manual_name_only_metrics_that_exist() {
    fn names(text: &str) -> BTreeSet<&str> {
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("scoring_"))
            .collect()
    }
    let bus = Bus::start().await;
    // The time of the last loss has no series until there has been one.
    let mut first = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    first.stop().await;
    lose_a_guess(&bus).await;
    let worker = bus.worker(&[]).await;
    let mut text = String::new();
    until("the loss is reported", async || {
        text = get(&worker.http().await, "/metrics").await.unwrap().1;
        text.contains("scoring_last_loss_timestamp_seconds{")
    })
    .await;
    let series: String = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(|line| [line, " "])
        .collect();
    let read = |file: &str| {
        std::fs::read_to_string(format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let (alerts, manual) = (
        read("deploy/prometheus/alerts.yml"),
        read("docs/operations.md"),
    );
    for file in [&alerts, &read("deploy/grafana/dashboard.json"), &manual] {
        let missing: Vec<_> = names(file).difference(&names(&series)).copied().collect();
        assert!(!names(file).is_empty() && missing.is_empty(), "{missing:?}");
    }
    let unexplained = alerts
        .lines()
        .filter_map(|line| line.split_once("alert: "))
        .filter(|(_, alert)| !manual.contains(alert));
    assert_eq!(unexplained.collect::<Vec<_>>(), []);
}

#[tokio::test]
async fn the_command_has_a_version_and_completions() {
    run(&mut command(&["--version"]), "")
        .await
        .exits(0)
        .says(env!("CARGO_PKG_VERSION"));
    for shell in ["bash", "zsh", "fish"] {
        run(&mut command(&["completions", shell]), "")
            .await
            .exits(0)
            .says("ack-wait");
    }
}

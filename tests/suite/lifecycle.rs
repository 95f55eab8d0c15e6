//! Starting and stopping.

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use scoring_testbed::{Series, Server, find_server};
use serde_json::{Value, json};

use crate::support::{Bus, Worker, command, free_port, guess, on_every_server, until};

on_every_server!(
    ten_workers_start_at_once,
    a_stopping_worker_leaves_nothing_in_hand
);

async fn ten_workers_start_at_once(series: Series) {
    let bus = Bus::start_series(series).await;
    let workers: Vec<_> = (0..10).map(|_| bus.spawn_worker(&[])).collect();
    let mut workers = join_all(workers.into_iter().map(Worker::scoring)).await;
    bus.publish_all((0..100).map(|n| guess(&n.to_string(), "ABCDEF")))
        .await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 100);
    join_all(workers.iter_mut().map(Worker::stop)).await;
}

async fn a_stopping_worker_leaves_nothing_in_hand(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.prepare(&["--ack-wait", "10m"]).await;
    bus.publish_all((0..10_000).map(|n| guess(&n.to_string(), "ABCDEF")))
        .await;
    let mut worker = bus.worker(&[]).await;
    worker.signal(Signal::SIGINT);
    assert_eq!(worker.exit().await.code(), Some(0));
    until("its acks are in", async || {
        bus.consumer().await["num_ack_pending"] == 0
    })
    .await;
    // A batch that it had acknowledged too soon would never be stored.
    let _next = bus.worker(&[]).await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 10_000);
}

#[tokio::test]
async fn a_stopping_worker_hands_back_what_it_cannot_store() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&["--ack-wait", "10m"]).await;
    bus.update("RESULTS", json!({"max_msgs": 1})).await;
    bus.publish_all((0..5).map(|n| guess(&n.to_string(), "ABCDEF")))
        .await;
    worker.logs("maximum messages exceeded").await;
    worker.stop().await;

    // Only a hand-back gets these to another worker before the ten minutes are up.
    bus.update("RESULTS", json!({"max_msgs": -1})).await;
    let _next = bus.worker(&[]).await;
    bus.drained().await;
    assert_eq!(
        (bus.count("RESULTS").await, bus.count("REJECTED").await),
        (5, 0)
    );
}

#[tokio::test]
async fn a_full_stream_does_not_hold_up_retries_on_another() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    for stream in ["REJECTED", "RESULTS"] {
        bus.update(stream, json!({"max_bytes": 1})).await;
    }
    bus.publish("junk").await;
    worker.logs("refused scoring.rejected").await;
    bus.publish(&guess("g", "ABCDEF")).await;
    worker.logs("refused scoring.results").await;
    bus.update("RESULTS", json!({"max_bytes": -1})).await;
    until("the good guess is scored", async || {
        bus.count("RESULTS").await == 1
    })
    .await;
}

#[tokio::test]
async fn a_worker_waits_for_its_server_and_can_be_stopped_meanwhile() {
    let port = free_port();
    let start = || {
        Worker::spawn(&mut command(&[
            "run",
            "--log-format",
            "json",
            "-s",
            &format!("127.0.0.1:{port}"),
        ]))
    };
    let (patient, mut stopped) = (start(), start());
    patient.logs("cannot connect").await;
    stopped.logs("cannot connect").await;
    stopped.stop().await;

    let bus = Bus::on(
        Server::start(&find_server(1).unwrap(), Some(port), "")
            .await
            .unwrap(),
    )
    .await;
    let patient = patient.scoring().await;
    bus.publish_all((0..200).map(|n| guess(&n.to_string(), "ABCDEF")))
        .await;
    bus.drained().await;
    let lines: Vec<Value> = patient
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines.iter().filter(|line| line["level"] == "INFO").count() < 30,
        "a line per guess: {lines:?}"
    );
}

#[tokio::test]
async fn unsafe_settings_are_refused_by_name() {
    let bus = Bus::start().await;
    let subjects = ["scoring.guesses", "scoring.guesses.>", "scoring.commands.>"];
    let config = json!({"name": "SCORING_GUESSES", "subjects": subjects, "retention": "workqueue"});
    bus.must("STREAM.CREATE.SCORING_GUESSES", config).await;
    bus.cli(&["run"], "")
        .await
        .exits(3)
        .says("SCORING_GUESSES has retention \"workqueue\", and needs limits");
    bus.must("STREAM.DELETE.SCORING_GUESSES", Value::Null).await;

    let mut running = bus.worker(&[]).await;
    let mut config = bus.consumer().await["config"].take();
    bus.update("RESULTS", json!({"max_age": 3_600_000_000_000_u64}))
        .await;
    assert_eq!(running.exit().await.code(), Some(3));
    running.logs("SCORING_RESULTS has max_age").await;

    bus.update("RESULTS", json!({"max_age": 0})).await;
    bus.must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    config["max_deliver"] = json!(3);
    bus.must(
        "CONSUMER.CREATE.SCORING_JOURNAL.workers",
        json!({"stream_name": "SCORING_JOURNAL", "config": config}),
    )
    .await;
    bus.cli(&["run"], "")
        .await
        .exits(3)
        .says("consumer workers has max_deliver 3");
}

#[tokio::test]
async fn replicas_are_refused_where_they_cannot_work() {
    let old = Bus::start_series(Series::MIDDLE).await;
    old.cli(&["run", "--replicas", "3"], "")
        .await
        .exits(3)
        .says("need nats-server 2.11")
        .says("two results for one id");
    let alone = Bus::start_series(Series::CURRENT).await;
    alone
        .cli(&["run", "--replicas", "3"], "")
        .await
        .exits(3)
        .says("non-clustered");
}

#[tokio::test]
async fn namespaces_do_not_mix() {
    let bus = Bus::start().await;
    let _workers = (
        bus.worker(&[]).await,
        bus.worker(&["--namespace", "eu-1"]).await,
    );
    bus.cli(
        &["submit", "--namespace", "eu-1"],
        &guess("g", "ABCDEF").to_string(),
    )
    .await
    .exits(0);
    assert_eq!(
        bus.must("STREAM.INFO.EU-1_RESULTS", Value::Null).await["state"]["messages"],
        1
    );
    assert_eq!(bus.count("RESULTS").await, 0);
}

//! Guesses whose header or subject breaks the client library's connection.

use scoring_testbed::Series;

use crate::support::{Bus, UNPARSABLE, guess, on_every_server, publish_raw, until};

on_every_server!(
    each_kind_is_scored_and_holds_nothing_up,
    a_hundred_cost_about_as_much_as_one
);

/// With this, nothing is redelivered during a test, so all progress is the worker's own doing.
const NO_REDELIVERY: &[&str] = &["--ack-wait", "1h"];

fn port(bus: &Bus) -> u16 {
    bus.nats.server_info().port
}

async fn each_kind_is_scored_and_holds_nothing_up(series: Series) {
    let bus = Bus::start_series(series).await;
    let worker = bus.worker(NO_REDELIVERY).await;
    // This one parses, but looks like the server's word that the consumer is gone.
    let impostor = (
        &b"scoring.guesses"[..],
        &b"NATS/1.0 409 Consumer Deleted\r\n\r\n"[..],
    );
    for (n, envelope) in UNPARSABLE.into_iter().chain([impostor]).enumerate() {
        let stored = publish_raw(
            port(&bus),
            &[(envelope, guess(&format!("bad{n}"), "BACDEF").to_string())],
        )
        .await;
        assert_eq!(stored, [Some(2 * n as u64 + 1)]);
        bus.publish(&guess(&format!("behind{n}"), "BACDEF")).await;
        bus.drained().await;
    }
    assert_eq!(
        (
            bus.count("GUESSES").await,
            bus.count("RESULTS").await,
            bus.count("REJECTED").await
        ),
        (14, 14, 0)
    );
    worker.logs("lost the connection").await;
    worker.logs("header or subject is not UTF-8").await;
    bus.cli(&["audit"], "").await.exits(0).says("14 guesses");
}

async fn a_hundred_cost_about_as_much_as_one(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.prepare(NO_REDELIVERY).await;
    let clean = (&b"scoring.guesses"[..], &b"NATS/1.0\r\n\r\n"[..]);
    let envelope = |n: usize| {
        if n.is_multiple_of(10) {
            UNPARSABLE[n / 10 % UNPARSABLE.len()]
        } else {
            clean
        }
    };
    let messages: Vec<_> = (0..1000)
        .map(|n| (envelope(n), guess(&n.to_string(), "BACDEF").to_string()))
        .collect();
    publish_raw(port(&bus), &messages).await;
    let worker = bus.worker(&[]).await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 1000);
    let reconnections = worker.log().matches("lost the connection").count();
    assert!(
        (1..=30).contains(&reconnections),
        "{reconnections} reconnections"
    );
}

#[tokio::test]
async fn neither_that_nor_a_rejection_that_cannot_be_stored_makes_a_guess_come_again() {
    const GUESSES: usize = 6000;
    let bus = Bus::start().await;
    let worker = bus.worker(NO_REDELIVERY).await;
    bus.update("REJECTED", serde_json::json!({"max_bytes": 1}))
        .await;
    bus.publish("junk").await;
    bus.publish_all((0..GUESSES).map(|n| guess(&n.to_string(), "BACDEF")))
        .await;
    until("the rest are scored", async || {
        bus.count("RESULTS").await == GUESSES as u64
    })
    .await;
    publish_raw(
        port(&bus),
        &[(UNPARSABLE[0], guess("bad", "BACDEF").to_string())],
    )
    .await;
    until("it is scored", async || {
        bus.count("RESULTS").await > GUESSES as u64
    })
    .await;

    let read_again = worker
        .metric(r#"scoring_outcomes_total{outcome="duplicate""#)
        .await as usize;
    assert_eq!(read_again, 0);
}

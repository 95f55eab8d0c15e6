//! Stores that are large enough to be read through consumers.

use futures_util::{FutureExt, StreamExt};
use scoring_testbed::Series;
use serde_json::{Value, json};

use super::{erase, findings, forge};
use crate::games::{create, play};
use crate::support::{Bus, UNPARSABLE, guess, on_every_server, publish_raw, until};

on_every_server!(
    a_large_store_takes_few_gets_and_hides_no_fault,
    unparsable_guesses_are_audited_with_the_rest
);

/// Runs a clean audit, and returns its summary and how many gets it made.
async fn summary_and_gets(bus: &Bus, flags: &[&str]) -> (Value, usize) {
    let mut gets = bus
        .nats
        .subscribe("$JS.API.STREAM.MSG.GET.*")
        .await
        .unwrap();
    bus.consumer().await;
    let audit = bus.cli(&[&["audit", "--json"], flags].concat(), "").await;
    let summary = audit.exits(0).lines().remove(0)["summary"].take();
    // This reply comes after every get that the subscription was sent.
    bus.consumer().await;
    let count = async { std::iter::from_fn(|| gets.next().now_or_never()?).count() };
    (summary, tokio::task::unconstrained(count).await)
}

async fn a_large_store_takes_few_gets_and_hides_no_fault(series: Series) {
    let bus = Bus::start_series(series).await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "open", json!({})).await;
    create(&bus, "blind", json!({"type": "blind"})).await;
    let message = |n: u64| match n % 4 {
        0 => guess(&n.to_string(), "BACDEF"),
        1 => play("open", n, "ada", "BACDEF"),
        2 => play("blind", n, "ada", "BACDEF"),
        _ => guess(&n.to_string(), "too short"),
    };
    bus.publish_all((1..=5000).map(message)).await;
    bus.drained().await;
    worker.stop().await;
    // The worker may have been stopped in the middle of a reading.
    for stream in ["GUESSES", "RESULTS"] {
        let has_none = async || bus.info(stream).await["state"]["consumer_count"] == 0;
        until("the worker's consumers are gone", has_none).await;
    }
    bus.publish_all((5001..=5400).map(message)).await;

    for (flags, guesses, waiting) in [(&[][..], 5400, 400), (&["--game", "open"], 1350, 100)] {
        let (summary, gets) = summary_and_gets(&bus, flags).await;
        assert_eq!(summary["guesses"], guesses);
        assert_eq!(summary["waiting"], waiting);
        assert!((1..100).contains(&gets), "{gets} gets");
    }
    assert_eq!(bus.info("GUESSES").await["state"]["consumer_count"], 0);
    assert_eq!(bus.info("RESULTS").await["state"]["consumer_count"], 0);

    let stored = async |stream, subject| {
        let query = json!({"last_by_subj": subject});
        bus.get(stream, query).await.unwrap()
    };
    // Each guess's sequence is two more than its id, as the games were created first.
    let missing = stored("RESULTS", "scoring.results.open.1001").await;
    erase(&bus, "RESULTS", &missing).await;
    let wrong = stored("RESULTS", "scoring.results.open.2001").await;
    erase(&bus, "RESULTS", &wrong).await;
    forge(&bus, &wrong.subject, 2003, b"junk").await;
    let doubled = stored("RESULTS", "scoring.results._.3000").await;
    forge(&bus, &doubled.subject, 3002, &doubled.body).await;
    let lost = bus.get("GUESSES", json!({"seq": 4005})).await.unwrap();
    erase(&bus, "GUESSES", &lost).await;

    let left = ["orphaned 3002", "orphaned 4005"];
    assert_eq!(
        findings(&bus, &[], 1).await,
        [["differing 2003", "missing 1003"], left].concat()
    );
    assert_eq!(
        findings(&bus, &["--repair"], 1).await,
        [left, ["repaired 1003", "repaired 2003"]].concat()
    );
}

async fn unparsable_guesses_are_audited_with_the_rest(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.prepare(&[]).await;
    let clean = (&b"scoring.guesses"[..], &b"NATS/1.0\r\n\r\n"[..]);
    let impostor = (clean.0, &b"NATS/1.0 409 Consumer Deleted\r\n\r\n"[..]);
    let envelope = |sequence: usize| match sequence {
        1 => UNPARSABLE[0],
        700 => impostor,
        1000..1012 => UNPARSABLE[sequence % UNPARSABLE.len()],
        3000 => UNPARSABLE[1],
        _ => clean,
    };
    let messages: Vec<_> = (1..=3000)
        .map(|n| (envelope(n), guess(&n.to_string(), "BACDEF").to_string()))
        .collect();
    publish_raw(bus.nats.server_info().port, &messages).await;
    let mut worker = bus.worker(&[]).await;
    bus.drained().await;
    worker.stop().await;

    let (summary, gets) = summary_and_gets(&bus, &[]).await;
    assert_eq!(summary["guesses"], 3000);
    assert!(gets < 2000, "{gets} gets");

    let result = json!({"filter": "scoring.results._.1001"});
    bus.must("STREAM.PURGE.SCORING_RESULTS", result).await;
    assert_eq!(findings(&bus, &[], 1).await, ["missing 1001"]);
}

#[tokio::test]
async fn outcomes_that_fill_the_window_only_slow_the_audit_down() {
    const STRAYS: usize = 40;
    const GUESSES: usize = 300;
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    bus.publish_all((0..GUESSES).map(|n| guess(&n.to_string(), "BACDEF")))
        .await;
    bus.drained().await;
    worker.stop().await;

    // The strays must come before the results. A running worker would take them for a sign of lost
    // guesses, so they go into an emptied stream, and a repair stores the results behind them.
    let mut result = bus.all("RESULTS").await[0].json();
    bus.must("STREAM.PURGE.SCORING_RESULTS", json!({})).await;
    for n in 0..STRAYS {
        // Each looks like a real result, as the repair would remove junk.
        result["id"] = json!(format!("stray{n}"));
        let large = result.to_string() + &" ".repeat(900_000);
        let subject = format!("scoring.results._.stray{n}");
        forge(&bus, &subject, 9999, large.as_bytes()).await;
    }
    let found = findings(&bus, &["--repair"], 1).await;
    assert_eq!(found.len(), STRAYS + GUESSES);

    assert_eq!(findings(&bus, &[], 1).await, ["orphaned 9999"; STRAYS]);
}

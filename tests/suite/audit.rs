//! `worker audit` and `worker rejected`.

mod books;
mod bulk;
mod repair;
mod scope;

use futures_util::StreamExt;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::support::{Bus, Stored, Worker, command, guess, until};

/// Guesses 1 to 5: scored, its duplicate, its conflict, a bad one, and another that is scored.
async fn played() -> Bus {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    let bad = json!({"id": "bad", "secret": "s3cr3t B C D E F", "guess": "ABC"});
    for message in [
        guess("a", "BACDEF"),
        guess("a", "BACDEF"),
        guess("a", "ABCDEF"),
        bad,
        guess("b", "AAAAAA"),
    ] {
        bus.publish(&message).await;
        bus.drained().await;
    }
    worker.stop().await;
    bus
}

async fn erase(bus: &Bus, stream: &str, stored: &Stored) {
    bus.must(
        &format!("STREAM.MSG.DELETE.SCORING_{stream}"),
        json!({"seq": stored.sequence}),
    )
    .await;
}

async fn forge(bus: &Bus, subject: &str, answers: u64, body: &[u8]) {
    let mut headers = async_nats::HeaderMap::new();
    headers.insert("Scoring-Sequence", answers.to_string());
    bus.nats
        .request_with_headers(subject.to_owned(), headers, body.to_vec().into())
        .await
        .unwrap();
}

async fn findings(bus: &Bus, flags: &[&str], exit: i32) -> Vec<String> {
    let lines = bus
        .cli(&[&["audit", "--json"], flags].concat(), "")
        .await
        .exits(exit)
        .lines();
    let describe = |line: &Value| {
        Some(format!(
            "{} {}",
            line["finding"].as_str()?,
            line["sequence"]
        ))
    };
    let mut findings: Vec<_> = lines.iter().filter_map(describe).collect();
    findings.sort();
    findings
}

#[tokio::test]
async fn duplicates_conflicts_and_a_backlog_raise_no_alarm() {
    let bus = played().await;
    bus.publish(&guess("waiting", "ABCDEF")).await;
    bus.cli(&["audit", "--repair"], "")
        .await
        .exits(0)
        .says("6 guesses, 1 waiting, 0 settlements: 0 missing, 0 differing, 0 orphaned");
    assert_eq!(bus.count("RESULTS").await, 2);
}

#[tokio::test]
async fn live_traffic_raises_no_alarm() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    // The first audit needs something to be busy with.
    send_traffic(&bus, 500).await;
    let mut overlaps = 0;
    until("three audits have overlapped with scoring", async || {
        overlaps += u32::from(audit_under_traffic(&bus).await);
        overlaps == 3
    })
    .await;
}

/// New guesses, each with a duplicate and a conflict.
async fn send_traffic(bus: &Bus, messages: u64) {
    let first = bus.position().await;
    let message = |n: u64| guess(&(n / 3).to_string(), ["ABCDEF", "BACDEF"][n as usize % 2]);
    bus.publish_all((first..first + messages).map(message))
        .await;
}

/// Runs an audit that must be clean. Returns whether guesses were scored while it was at work.
async fn audit_under_traffic(bus: &Bus) -> bool {
    let mut audit = Worker::spawn(&mut command(&["audit", "--json", "--server", &bus.url]));
    let mut scored_before_it_ended = 0;
    for _ in 0..20 {
        send_traffic(bus, 50).await;
        bus.drained().await;
        let scored = bus.position().await;
        if !audit.is_running() {
            break;
        }
        scored_before_it_ended = scored;
    }
    assert_eq!(audit.exit().await.code(), Some(0));

    // An audit covers the guesses that were there when it began, so any others came after that.
    let report: Value = serde_json::from_str(audit.log().lines().last().unwrap()).unwrap();
    scored_before_it_ended > report["summary"]["guesses"].as_u64().unwrap()
}

#[tokio::test]
async fn what_is_missing_is_found_and_repaired() {
    let bus = played().await;
    let (results, rejections) = (bus.all("RESULTS").await, bus.all("REJECTED").await);
    erase(&bus, "RESULTS", &results[1]).await;
    for rejection in &rejections {
        erase(&bus, "REJECTED", rejection).await;
    }
    assert_eq!(
        findings(&bus, &[], 1).await,
        ["missing 3", "missing 4", "missing 5"]
    );
    assert_eq!(
        findings(&bus, &["--repair"], 0).await,
        ["repaired 3", "repaired 4", "repaired 5"]
    );
    assert_eq!(findings(&bus, &[], 0).await, [""; 0]);
    assert_eq!(bus.all("RESULTS").await[1].body, results[1].body);
}

#[tokio::test]
async fn what_is_wrong_is_found_and_left_alone() {
    let bus = played().await;
    let results = bus.all("RESULTS").await;
    erase(&bus, "RESULTS", &results[0]).await;
    forge(
        &bus,
        "scoring.results._.a",
        1,
        String::from_utf8_lossy(&results[0].body)
            .replace("560", "600")
            .as_bytes(),
    )
    .await;
    forge(&bus, "scoring.results._.b", 5, &results[1].body).await;
    forge(&bus, "scoring.results._.nobody", 99, &results[1].body).await;
    let before = (bus.all("RESULTS").await, bus.all("REJECTED").await);
    assert_eq!(
        findings(&bus, &[], 1).await,
        ["differing 1", "orphaned 5", "orphaned 99"]
    );
    assert_eq!(
        (bus.all("RESULTS").await, bus.all("REJECTED").await),
        before
    );
}

#[tokio::test]
async fn a_conflict_with_no_rival_is_found() {
    let bus = played().await;
    let conflict = bus.all("REJECTED").await.remove(0);
    let stamp = bus
        .api("STREAM.MSG.GET.SCORING_GUESSES", json!({"seq": 5}))
        .await["message"]["time"]
        .take();
    let stamp = OffsetDateTime::parse(stamp.as_str().unwrap(), &Rfc3339)
        .unwrap()
        .unix_timestamp_nanos();
    forge(
        &bus,
        &format!("scoring.rejected._.b.5-{stamp}"),
        5,
        &conflict.body,
    )
    .await;
    assert_eq!(findings(&bus, &[], 1).await, ["differing 5"]);
}

#[tokio::test]
async fn results_that_outlive_their_guess_stream_raise_no_alarm() {
    let bus = played().await;
    bus.must("STREAM.DELETE.SCORING_GUESSES", Value::Null).await;
    let _worker = bus.worker(&[]).await;
    // The referee's hold may get there first.
    assert!(bus.publish(&guess("a", "FFFFFF")).await <= 2);
    bus.drained().await;
    assert_eq!(findings(&bus, &[], 0).await, [""; 0]);
}

#[tokio::test]
async fn a_restored_guess_stream_is_not_taken_for_a_new_one() {
    let bus = played().await;
    erase(&bus, "GUESSES", &bus.all("GUESSES").await[4]).await;
    assert_eq!(findings(&bus, &[], 1).await, ["orphaned 5"]);
    snapshot_and_restore(&bus, "SCORING_GUESSES").await;
    assert_eq!(findings(&bus, &[], 1).await, ["orphaned 5"]);
}

async fn snapshot_and_restore(bus: &Bus, stream: &str) {
    let mut chunks = bus.nats.subscribe("snapshot").await.unwrap();
    let request = json!({"deliver_subject": "snapshot"});
    let snapshot = bus
        .must(&format!("STREAM.SNAPSHOT.{stream}"), request)
        .await;
    let mut archive = Vec::new();
    while let Some(chunk) = chunks.next().await
        && !chunk.payload.is_empty()
    {
        archive.extend(chunk.payload);
        if let Some(reply) = chunk.reply {
            bus.nats.publish(reply, "".into()).await.unwrap();
        }
    }
    bus.must(&format!("STREAM.DELETE.{stream}"), Value::Null)
        .await;

    let request = json!({"config": snapshot["config"], "state": snapshot["state"]});
    let restore = bus.must(&format!("STREAM.RESTORE.{stream}"), request).await;
    let subject = restore["deliver_subject"].as_str().unwrap();
    bus.try_request(subject, archive).await;
    let restored = bus.try_request(subject, "").await.unwrap();
    assert!(restored["error"].is_null(), "{restored}");
}

#[tokio::test]
async fn what_has_expired_raises_no_alarm() {
    let bus = played().await;
    bus.update(
        "GUESSES",
        json!({"max_age": 200_000_000, "duplicate_window": 100_000_000}),
    )
    .await;
    until("the guesses expire", async || {
        bus.count("GUESSES").await == 0
    })
    .await;
    bus.cli(&["audit"], "")
        .await
        .exits(0)
        .says("4 past the kept guesses");
    bus.cli(&["rejected", "replay", "--all"], "")
        .await
        .exits(1)
        .says("no longer kept");

    // A late copy is a duplicate while the result is kept, and must not be scored afresh once it is
    // not.
    bus.update("GUESSES", json!({"max_age": 0})).await;
    let mut worker = bus.worker(&[]).await;
    bus.publish(&guess("b", "AAAAAA")).await;
    bus.drained().await;
    worker.stop().await;
    bus.update(
        "RESULTS",
        json!({"max_age": 200_000_000, "duplicate_window": 100_000_000}),
    )
    .await;
    until("the results expire", async || {
        bus.count("RESULTS").await == 0
    })
    .await;
    assert_eq!(findings(&bus, &["--repair"], 0).await, ["unverifiable 6"]);
}

#[tokio::test]
async fn rejections_are_listed_shown_and_replayed() {
    let bus = played().await;
    let listed = async |flags: &[&str]| {
        let lines = bus
            .cli(&[&["rejected", "list", "--json"], flags].concat(), "")
            .await
            .exits(0)
            .lines();
        lines
            .iter()
            .map(|line| line["sequence"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(&["--since", "1h"]).await, [3, 4]);
    assert_eq!(listed(&["--code", "invalid_guess,malformed"]).await, [4]);
    assert_eq!(
        (
            listed(&["--game", "G"]).await,
            listed(&["--until", "2020-01-01"]).await
        ),
        (vec![], vec![])
    );
    let second = bus
        .cli(&["rejected", "show", "4", "--json"], "")
        .await
        .exits(0)
        .lines()
        .remove(0);
    let time = second["time"].as_str().unwrap();
    assert_eq!(
        (
            listed(&["--since", time]).await,
            listed(&["--until", time]).await
        ),
        (vec![4], vec![3])
    );

    assert!(!second.to_string().contains("s3cr3t"));
    assert!(
        !bus.cli(&["rejected", "show", "4"], "")
            .await
            .exits(0)
            .says("expected 6")
            .out
            .contains("s3cr3t")
    );
    bus.cli(&["rejected", "show", "4", "--show-secrets"], "")
        .await
        .exits(0)
        .says("s3cr3t");
    bus.cli(&["rejected", "show", "5"], "").await.exits(1);

    bus.cli(&["rejected", "replay", "--limit", "1"], "")
        .await
        .exits(2);
    bus.cli(&["rejected", "replay", "--all", "--dry-run"], "")
        .await
        .exits(0)
        .says("would be published");
    bus.cli(&["rejected", "replay", "4", "999"], "")
        .await
        .exits(1)
        .says("sequence 999, so nothing was published");
    bus.cli(&["rejected", "replay", "--code", "invalid_guess"], "")
        .await
        .exits(0)
        .says("published as 6");
    let guesses = bus.all("GUESSES").await;
    assert_eq!((guesses.len(), &guesses[5].body), (6, &guesses[3].body));
}

//! Atomic batches, from the workers and from publishers.

use std::collections::BTreeSet;
use std::io::{Write, stderr};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use scoring_client::{Client, Error, Namespace, Outcome, RejectionCode};
use scoring_testbed::{Series, Server, series_server};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::support::{Bus, PATIENCE, Stored, guess, on_every_server};

on_every_server!(
    each_result_keeps_its_subject_its_check_and_its_announcement,
    a_publishers_batch_is_stored_in_order_and_a_bad_guess_fails_no_other,
);

async fn count_batched(bus: &Bus, stream: &str) -> usize {
    let is_committed = |message: &&Stored| message.header("Nats-Batch-Commit").is_some();
    bus.all(stream).await.iter().filter(is_committed).count()
}

async fn each_result_keeps_its_subject_its_check_and_its_announcement(series: Series) {
    let bus = &Bus::start_series(series).await;
    let mut worker = bus.worker(&[]).await;
    let old = |n| guess(&format!("old{n}"), "BACDEF");
    bus.publish_all((0..20).map(old)).await;
    bus.drained().await;
    worker.stop().await;

    // Among new guesses: repeats and reuses of stored ids, and rivals that come side by side.
    let mut backlog = Vec::new();
    for n in 0..600 {
        let id = format!("new{n}");
        backlog.push(guess(&id, "BACDEF"));
        match n % 60 {
            10 => backlog.push(old(n / 60)),
            30 => backlog.push(guess(&format!("old{}", n / 60), "XXXXXX")),
            50 => backlog.push(guess(&id, "XXXXXX")),
            _ => {}
        }
    }
    bus.publish_all(backlog).await;
    let live = bus.nats.subscribe("scoring.scored.>").await.unwrap();
    let worker = bus.batching_worker().await;
    bus.drained().await;
    bus.publish(&guess("last", "BACDEF")).await;

    let subjects = live.map(|result| result.subject.to_string());
    let announced: Vec<_> = subjects
        .take_while(|it| std::future::ready(!it.ends_with("last")))
        .collect()
        .await;
    assert_eq!(
        (announced.len(), BTreeSet::from_iter(&announced).len()),
        (600, 600)
    );
    let results = bus.all("RESULTS").await;
    assert_eq!((results.len(), bus.count("REJECTED").await), (621, 20));
    assert!(
        results.iter().all(|it| it.json()["total"] == 560),
        "the earlier rival wins"
    );
    let is_batched = worker.metric("scoring_batched_total").await > 0.0;
    assert_eq!(is_batched, series == Series::CURRENT);
    let lone = results.last().unwrap();
    assert_eq!(
        lone.header("Nats-Batch-Id"),
        None,
        "a lone guess goes at once"
    );
    bus.cli(&["audit"], "").await.exits(0);
}

/// The quickest of some writes to a temporary file, each with its sync.
fn quickest_sync() -> Duration {
    let mut file = tempfile::tempfile().unwrap();
    let time_one = |_| {
        let began = Instant::now();
        file.write_all(b".").and_then(|()| file.sync_all()).unwrap();
        began.elapsed()
    };
    (0..50).map(time_one).min().unwrap()
}

#[tokio::test]
async fn a_worker_batches_where_each_write_waits_for_the_disk_and_only_there() {
    let is_batched = async |config| {
        let server = Server::start(&series_server(Series::CURRENT).unwrap(), None, config).await;
        let bus = &Bus::on(server.unwrap()).await;
        let _worker = bus.worker(&[]).await;
        bus.publish_all((0..2000).map(|n| guess(&format!("g{n}"), "BACDEF")))
            .await;
        bus.drained().await;
        count_batched(bus, "RESULTS").await > 0
    };
    assert!(!is_batched("").await);
    match quickest_sync() {
        quick if quick < Duration::from_micros(80) => {
            let _ = writeln!(
                stderr(),
                "NOT RUN: batches on a slow disk; this one syncs in {quick:?}"
            );
        }
        _ => assert!(is_batched("jetstream { sync_interval: always }").await),
    }
}

#[tokio::test]
async fn a_stream_without_the_setting_works_as_ever_until_init_turns_it_on() {
    let bus = &Bus::start().await;
    bus.prepare(&[]).await;
    let streams = ["GUESSES", "RESULTS"];
    for stream in streams {
        bus.update(stream, json!({"allow_atomic": false})).await;
    }
    let mut worker = bus.batching_worker().await;
    let submit = async |prefix: &str| {
        let lines: String = (0..300)
            .map(|n| format!("{}\n", guess(&format!("{prefix}{n}"), "BACDEF")))
            .collect();
        assert_eq!(
            bus.cli(&["submit", "--json"], &lines)
                .await
                .exits(0)
                .lines()
                .len(),
            300
        );
        [
            count_batched(bus, "GUESSES").await > 0,
            count_batched(bus, "RESULTS").await > 0,
        ]
    };
    assert_eq!(submit("a").await, [false, false]);
    worker.stop().await;

    bus.cli(&["init"], "").await.exits(0).says("allow_atomic");
    let _worker = bus.batching_worker().await;
    assert_eq!(submit("b").await, [true, true]);
    let stored = bus.all("GUESSES").await;
    let ids = ["a", "b"]
        .into_iter()
        .flat_map(|prefix| (0..300).map(move |n| format!("{prefix}{n}")));
    assert!(
        stored.iter().map(|it| it.json()["id"].take()).eq(ids),
        "they keep their order"
    );
}

async fn a_publishers_batch_is_stored_in_order_and_a_bad_guess_fails_no_other(series: Series) {
    let bus = &Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    let client = Client::new(bus.nats.clone(), Namespace::default());
    let nth = |n| guess(&format!("g{n}"), "BACDEF").to_string().into();

    let guesses: Vec<_> = (0..300).map(nth).collect();
    let sequences = client.publish_batch_bytes(&guesses).await;
    let sequences: Vec<u64> = sequences.into_iter().map(Result::unwrap).collect();
    assert_eq!(sequences, Vec::from_iter(1..=300));
    let batches = if series == Series::CURRENT { 2 } else { 0 };
    assert_eq!(count_batched(bus, "GUESSES").await, batches);

    bus.update("GUESSES", json!({"max_msg_size": 1000})).await;
    let too_large = |bytes| vec![b' '; bytes].into();
    let mixed = [
        nth(0),
        too_large(2000),
        "{}".into(),
        too_large(2 << 20),
        nth(300),
    ];
    let outcomes = client.submit_batch_bytes(&mixed).await;
    assert!(
        matches!(
            &outcomes[..],
            [
                Ok(Outcome::Scored(_)),
                Err(Error::Broker(_)),
                Ok(Outcome::Rejected(rejection)),
                Err(Error::TooLarge { .. }),
                Ok(Outcome::Scored(_)),
            ] if rejection.code != RejectionCode::IdConflict
        ),
        "{outcomes:?}"
    );
    assert_eq!(bus.count("GUESSES").await, 303);
}

on_every_server!(messages_that_share_an_id_or_lack_one_do_not_each_read_all_of_their_rejections);

async fn messages_that_share_an_id_or_lack_one_do_not_each_read_all_of_their_rejections(
    series: Series,
) {
    const EARLIER: u64 = 300;
    let bus = &Bus::start_series(series).await;
    let mut worker = bus.worker(&[]).await;
    for (message, count) in [(json!({}), 100), (guess("g", "short"), 100), (json!({}), 1)] {
        bus.publish_all((0..EARLIER).map(|_| message.clone())).await;
        bus.drained().await;
        // With no worker, the client has to search as well as listen.
        worker.stop().await;
        let (position, rejections) = (bus.position().await, bus.count("REJECTED").await);
        let gets = "$JS.API.STREAM.MSG.GET.SCORING_REJECTED";
        let mut gets = bus.nats.subscribe(gets).await.unwrap();
        bus.must("INFO", json!({})).await;

        let nats = async_nats::connect(&bus.url).await.unwrap();
        let client = Client::new(nats.clone(), Namespace::default()).with_timeout(PATIENCE);
        let payloads = vec![message.to_string().into(); count];
        let submit = tokio::spawn(async move { client.submit_batch_bytes(&payloads).await });
        let searched_from = loop {
            let get = timeout(PATIENCE, gets.next()).await.unwrap().unwrap();
            let query: Value = serde_json::from_slice(&get.payload).unwrap();
            if let Some(sequence) = query["seq"].as_u64() {
                break sequence;
            }
        };
        assert_eq!(searched_from, rejections + 1);

        worker = bus.worker(&[]).await;
        for (sequence, outcome) in (position + 1..).zip(submit.await.unwrap()) {
            let Ok(Outcome::Rejected(rejection)) = outcome else {
                panic!("{outcome:?}");
            };
            assert_eq!(rejection.sequence, Some(sequence));
        }
        // A few for each message, and for each poll. Every message hearing of every other's
        // rejection would make thousands.
        let received = nats.statistics().in_messages.load(Ordering::Relaxed);
        assert!(received < 1000, "{received}");
    }
}

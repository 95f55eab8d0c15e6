//! However a guess comes again, it has one result, with the same bytes.

use std::time::Duration;

use futures_util::StreamExt;
use scoring_client::{Client, Namespace, NewGuess, Outcome, RejectionCode};
use scoring_testbed::Series;
use serde_json::{Value, json};

use crate::support::{Bus, PATIENCE, Stored, guess, on_every_server, until};

on_every_server!(
    a_guess_published_twice_is_stored_and_announced_once,
    a_guess_redelivered_after_a_missed_ack_keeps_its_result,
    a_guess_published_after_the_duplicate_window_keeps_its_result,
    a_replay_from_a_recreated_consumer_changes_nothing,
    a_reused_id_is_a_conflict,
    repeats_are_told_apart_without_direct_gets,
    large_guesses_do_not_stall_the_pulls,
);

async fn first_result(bus: &Bus) -> Vec<Stored> {
    bus.publish(&guess("g1", "BACDEF")).await;
    bus.drained().await;
    let results = bus.all("RESULTS").await;
    assert_eq!(
        (results.len(), results[0].subject.as_str()),
        (1, "scoring.results._.g1")
    );
    assert_eq!(
        (results[0].json()["total"].as_u64(), results[0].answers()),
        (Some(560), 1)
    );
    results
}

async fn repeats_are_told_apart_without_direct_gets(series: Series) {
    let bus = Bus::start_series(series).await;
    let worker = bus.worker(&[]).await;
    bus.update("RESULTS", json!({"allow_direct": false})).await;
    let before = first_result(&bus).await;
    for code in ["BACDEF", "AAAAAA", "BACDEF"] {
        bus.publish(&guess("g1", code)).await;
        bus.drained().await;
    }
    assert_eq!(
        (bus.all("RESULTS").await, bus.count("REJECTED").await),
        (before, 1)
    );
    assert_eq!(
        worker
            .log()
            .matches("reading duplicates from the leader")
            .count(),
        1
    );
}

async fn a_guess_published_twice_is_stored_and_announced_once(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    let mut live = bus.nats.subscribe("scoring.scored.>").await.unwrap();
    let before = first_result(&bus).await;
    bus.publish(
        &json!({"guessId": "g1", "secret": "A,B,C,D,E,F", "guess": "B A C D E F", "retry": 1}),
    )
    .await;
    bus.drained().await;
    assert_eq!(
        (bus.all("RESULTS").await, bus.count("REJECTED").await),
        (before.clone(), 0)
    );

    bus.publish(&guess("g2", "BACDEF")).await;
    let heard: Vec<_> = tokio::time::timeout(PATIENCE, live.by_ref().take(2).collect())
        .await
        .unwrap();
    assert_eq!(
        [heard[0].subject.as_str(), heard[1].subject.as_str()],
        ["scoring.scored._.g1", "scoring.scored._.g2"]
    );
    assert_eq!(heard[0].payload, before[0].body);
    assert_eq!(
        heard[1]
            .headers
            .as_ref()
            .unwrap()
            .get("Scoring-Sequence")
            .unwrap()
            .as_str(),
        "3"
    );
}

async fn a_guess_redelivered_after_a_missed_ack_keeps_its_result(series: Series) {
    let bus = Bus::start_series(series).await;
    let mut worker = bus.worker(&["--ack-wait", "500ms"]).await;
    let before = first_result(&bus).await;
    worker.stop().await;

    // Stand in for a worker that stored the result and then died: take its batch again, and never
    // acknowledge it.
    let config = bus.consumer().await["config"].take();
    bus.must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    bus.must(
        "CONSUMER.CREATE.SCORING_JOURNAL.workers",
        json!({"stream_name": "SCORING_JOURNAL", "config": config}),
    )
    .await;
    let batches = bus.count("JOURNAL").await;
    for _ in 0..batches {
        bus.fetch("SCORING_JOURNAL", "workers").await;
    }

    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    assert!(bus.consumer().await["delivered"]["consumer_seq"].as_u64() >= Some(2 * batches));
    assert_eq!(
        (bus.all("RESULTS").await, bus.count("REJECTED").await),
        (before, 0)
    );
}

async fn a_guess_published_after_the_duplicate_window_keeps_its_result(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    bus.update("RESULTS", json!({"duplicate_window": 100_000_000}))
        .await;
    let before = first_result(&bus).await;

    // The window has passed once the stream takes a message id for the second time.
    let marker = async || {
        let headers = async_nats::HeaderMap::from_iter([(
            "Nats-Msg-Id".parse().unwrap(),
            "m".parse().unwrap(),
        )]);
        let reply = bus
            .nats
            .request_with_headers("scoring.results._.marker", headers, "{}".into())
            .await
            .unwrap();
        serde_json::from_slice::<Value>(&reply.payload).unwrap()["duplicate"] != true
    };
    assert!(marker().await);
    until("the duplicate window has passed", marker).await;

    bus.publish(&guess("g1", "BACDEF")).await;
    bus.drained().await;
    let mut after = bus.all("RESULTS").await;
    after.retain(|stored| stored.subject != "scoring.results._.marker");
    assert_eq!((after, bus.count("REJECTED").await), (before, 0));
}

async fn a_replay_from_a_recreated_consumer_changes_nothing(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    first_result(&bus).await;
    bus.publish_all([
        guess("g1", "ABCDEF"),
        guess("bad", "ABC"),
        guess("g2", "AAAAAA"),
    ])
    .await;
    bus.drained().await;
    let before = (bus.all("RESULTS").await, bus.all("REJECTED").await);
    assert_eq!((before.0.len(), before.1.len()), (2, 2));

    bus.must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    bus.drained().await;
    assert_eq!(
        (bus.all("RESULTS").await, bus.all("REJECTED").await),
        before
    );
}

async fn a_reused_id_is_a_conflict(series: Series) {
    let bus = Bus::start_series(series).await;
    let _worker = bus.worker(&[]).await;
    let before = first_result(&bus).await;
    let mut by_another = guess("g1", "BACDEF");
    by_another["player"] = json!("bob");
    let other_secret = json!({"id": "g1", "secret": "FEDCBA", "guess": "BACDEF"});
    bus.publish_all([guess("g1", "ABDCEF"), by_another, other_secret])
        .await;
    bus.drained().await;
    assert_eq!(bus.all("RESULTS").await, before);
    let rejections = bus.all("REJECTED").await;
    assert_eq!(
        rejections
            .iter()
            .map(|stored| stored.json()["code"].take())
            .collect::<Vec<_>>(),
        ["id_conflict"; 3]
    );
}

async fn large_guesses_do_not_stall_the_pulls(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.prepare(&[]).await;
    let padding = "x".repeat(1_000_000);
    bus.publish_all(
        (0..20)
            .map(|n| json!({"id": n, "padding": padding}))
            .chain([guess("last", "ABCDEF")]),
    )
    .await;
    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    assert_eq!(
        (bus.count("REJECTED").await, bus.count("RESULTS").await),
        (20, 1)
    );
}

#[tokio::test]
async fn three_workers_share_a_backlog() {
    const GUESSES: u64 = 24_000;
    let bus = Bus::start().await;
    let flags = ["--log-level", "debug", "--ack-wait", "10m"];
    let workers = [
        bus.worker(&flags).await,
        bus.worker(&flags).await,
        bus.worker(&flags).await,
    ];
    workers
        .iter()
        .for_each(|worker| worker.signal(nix::sys::signal::SIGSTOP));
    bus.publish_all((0..GUESSES).map(|n| guess(&n.to_string(), "BACDEF")))
        .await;
    workers
        .iter()
        .for_each(|worker| worker.signal(nix::sys::signal::SIGCONT));
    bus.drained().await;
    let state = &bus.info("RESULTS").await["state"];
    assert_eq!(
        (&state["messages"], &state["num_subjects"]),
        (&json!(GUESSES), &json!(GUESSES))
    );
    let shares = workers
        .each_ref()
        .map(|worker| worker.log().matches("Scored").count() as u64);
    assert!(
        shares.iter().all(|&share| share > 0) && shares.iter().sum::<u64>() == GUESSES,
        "{shares:?}"
    );
}

#[tokio::test]
async fn a_submitter_gets_the_outcome_of_its_own_message() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    let client = Client::new(bus.nats.clone(), Namespace::default());
    let id = || "g1".parse().unwrap();
    let submit = async |code| {
        client
            .submit(&NewGuess::codemojex(id(), "ABCDEF", code))
            .await
            .unwrap()
    };
    let code = |outcome| match outcome {
        Outcome::Rejected(rejection) => (rejection.code, rejection.sequence),
        other => panic!("{other:?}"),
    };

    assert_eq!(client.outcome(None, &id()).await.unwrap(), None);
    assert_eq!(
        code(submit("ABC").await),
        (RejectionCode::InvalidGuess, Some(1))
    );
    assert_eq!(
        code(client.outcome(None, &id()).await.unwrap().unwrap()),
        (RejectionCode::InvalidGuess, Some(1))
    );
    let result = submit("BACDEF").await;
    assert!(matches!(result, Outcome::Scored(_)));
    assert_eq!(
        code(submit("ABCDEF").await),
        (RejectionCode::IdConflict, Some(3))
    );
    assert_eq!(
        client.outcome(None, &id()).await.unwrap(),
        Some(result.clone())
    );

    worker.stop().await;
    assert_eq!(submit("BACDEF").await, result);
    let impatient = client.clone().with_timeout(Duration::from_secs(1));
    let unanswered = impatient
        .submit(&NewGuess::codemojex(id(), "ABCDEF", "FFFFFF"))
        .await;
    assert!(
        matches!(
            unanswered,
            Err(scoring_client::Error::Pending { sequence: 5 })
        ),
        "{unanswered:?}"
    );
}

//! Each fault alone, by what a service or the server sees of it.

use std::collections::HashSet;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{Dev, strikes};
use crate::games;
use crate::support::{Bus, get, guess, until};

/// Enough that every fault has struck.
const CHANCES: u64 = 20;

async fn with_only(fault: &str) -> Dev {
    Dev::start(&["--chaos", "--seed", "1", "--faults", fault]).await
}

/// Stops it, and returns how often its one fault has struck.
async fn strikes_of(dev: Dev) -> u64 {
    let tally = strikes(&dev.stop().await.exits(0));
    let counts = Vec::from_iter(tally.as_object().unwrap().values());
    let [count] = counts[..] else {
        panic!("{tally} is not of one fault");
    };
    assert_ne!(count, 0);
    count.as_u64().unwrap()
}

/// Sends each request once, and returns the numbers of those that got no answer.
async fn unanswered(bus: &Bus, subject: &str) -> Vec<u64> {
    let send = async |number: u64| {
        let body = guess(&format!("g{number}"), "ABCDEF").to_string();
        let answer = bus.try_request(subject, body).await;
        answer.is_none().then_some(number)
    };
    let numbers = join_all((0..CHANCES).map(send)).await;
    numbers.into_iter().flatten().collect()
}

async fn await_results(bus: &Bus) {
    let are_stored = async || bus.count("RESULTS").await == CHANCES;
    until("every guess has its result", are_stored).await;
}

/// Makes requests, which is what gives an outage its chances, until `has_struck`.
async fn keep_busy(dev: &Dev, mut has_struck: impl AsyncFnMut() -> bool) {
    let service = dev.bus().await;
    until("the fault has struck", async || {
        service.try_request("$JS.API.INFO", "").await;
        has_struck().await
    })
    .await;
}

#[tokio::test]
async fn a_guess_whose_confirmation_is_lost_is_scored_and_the_seed_says_which() {
    let lost_with = async |seed| {
        let flags = ["--chaos", "--seed", seed, "--faults", "lose-confirmations"];
        let dev = Dev::start(&flags).await;
        let lost = unanswered(&dev.bus().await, "scoring.guesses").await;
        await_results(&dev.direct_bus().await).await;
        assert_eq!(strikes_of(dev).await, lost.len() as u64);
        lost
    };
    let (first, again, other) = tokio::join!(lost_with("1"), lost_with("1"), lost_with("2"));
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[tokio::test]
async fn a_request_whose_reply_is_lost_is_carried_out() {
    let dev = with_only("lose-replies").await;
    let lost = unanswered(&dev.bus().await, "scoring.api.guess").await;
    await_results(&dev.direct_bus().await).await;
    assert_eq!(strikes_of(dev).await, lost.len() as u64);
}

#[tokio::test]
async fn a_request_over_http_whose_reply_is_lost_is_carried_out() {
    let dev = with_only("lose-replies").await;
    let url = format!("{}/v1/guess", dev.ready["http_url"].as_str().unwrap());
    let is_lost = move |number: &u64| {
        let request = ureq::post(&url).config().proxy(None).build();
        request
            .send(guess(&format!("g{number}"), "ABCDEF").to_string())
            .is_err()
    };
    let lost = tokio::task::spawn_blocking(|| (0..CHANCES).filter(is_lost).count());
    let lost = lost.await.unwrap();
    await_results(&dev.direct_bus().await).await;
    assert_eq!(strikes_of(dev).await, lost as u64);
}

#[tokio::test]
async fn a_repeated_guess_is_stored_twice_and_scored_once() {
    for subject in ["scoring.guesses", "scoring.api.guess"] {
        let dev = with_only("repeat-guesses").await;
        assert_eq!(unanswered(&dev.bus().await, subject).await, [0; 0]);
        let bus = dev.direct_bus().await;
        await_results(&bus).await;
        let repeats = bus.count("GUESSES").await - CHANCES;
        assert!((1..=strikes_of(dev).await).contains(&repeats), "{subject}");
    }
}

#[tokio::test]
async fn a_dropped_live_result_is_stored_and_not_heard() {
    let dev = with_only("drop-live").await;
    let service = dev.bus().await;
    let mut live = service.nats.subscribe("scoring.scored.>").await.unwrap();
    unanswered(&service, "scoring.guesses").await;
    // The answers come on the same connection, and so after the announcements.
    service.drained().await;
    await_results(&service).await;
    let heard = std::iter::from_fn(|| live.next().now_or_never()?).count();
    assert_eq!(heard as u64, CHANCES - strikes_of(dev).await);
}

#[tokio::test]
async fn a_delayed_guess_is_overtaken() {
    let dev = with_only("delay-scoring").await;
    let bus = dev.bus().await;
    let mut ids = 0..;
    until("results are out of order", async || {
        bus.publish(&guess(&ids.next().unwrap().to_string(), "ABCDEF"))
            .await;
        let results = bus.all("RESULTS").await;
        !results.is_sorted_by_key(|result| result.answers())
    })
    .await;
    strikes_of(dev).await;
}

#[tokio::test]
async fn a_settlement_comes_again_after_its_ack_was_confirmed() {
    let dev = with_only("repeat-settlements").await;
    let service = dev.bus().await;
    games::create(&service, "g", json!({})).await;
    let settlement = games::close(&service, "g").await;
    for _ in 0..2 {
        let delivery = service.fetch_payment().await;
        let body: Value = serde_json::from_slice(&delivery.payload).unwrap();
        assert_eq!(body, settlement);
        let ack = service.nats.request(delivery.reply.unwrap(), "+ACK".into());
        ack.await.unwrap();
    }
    until("the second ack stands", async || {
        let info = service.must("CONSUMER.INFO.SCORING_SETTLEMENTS.payments", Value::Null);
        info.await["ack_floor"]["stream_seq"] == 1
    })
    .await;
    assert_eq!(strikes_of(dev).await, 1);
}

#[tokio::test]
async fn a_service_that_leaves_before_a_settlement_comes_again_has_not_passed() {
    let dev = with_only("repeat-settlements").await;
    let service = dev.bus().await;
    games::create(&service, "g", json!({})).await;
    games::close(&service, "g").await;
    let ack = service.fetch_payment().await.reply.unwrap();
    // The second is what a service sends if the first is not confirmed.
    for _ in 0..2 {
        let acked = service.nats.request(ack.clone(), "+ACK".into());
        acked.await.unwrap();
    }
    dev.stop().await.exits(1).says("that it pays once");
}

#[tokio::test]
async fn a_result_comes_again_after_its_ack_was_confirmed() {
    let dev = with_only("repeat-results").await;
    let service = dev.bus().await;
    unanswered(&service, "scoring.guesses").await;
    let config = json!({"durable_name": "mine", "ack_policy": "explicit", "max_ack_pending": 1});
    let consumer = json!({"stream_name": "SCORING_RESULTS", "config": config});
    let create = "CONSUMER.DURABLE.CREATE.SCORING_RESULTS.mine";
    service.must(create, consumer).await;
    let mut seen = HashSet::new();
    let mut repeats = 0;
    while repeats == 0 {
        let delivery = service.fetch("SCORING_RESULTS", "mine").await;
        if !seen.insert(delivery.subject.to_string()) {
            repeats += 1;
        }
        let ack = service.nats.request(delivery.reply.unwrap(), "+ACK".into());
        ack.await.unwrap();
    }
    assert_eq!(strikes_of(dev).await, repeats);
}

#[tokio::test]
async fn a_killed_worker_is_replaced() {
    let flags = ["--chaos", "--faults", "kill-workers", "--workers", "1"];
    let dev = Dev::start(&flags).await;
    let bus = dev.direct_bus().await;
    let worker = async || Some(bus.try_request("$SRV.PING", "").await?["id"].take());
    let first = worker().await.unwrap();
    keep_busy(&dev, async || worker().await.is_some_and(|id| id != first)).await;
    let page = format!("127.0.0.1:{}", dev.port("page"));
    let is_served = async || get(&page, "/").await.is_some_and(|answer| answer.0 == 200);
    until("the new worker serves the page", is_served).await;
    strikes_of(dev).await;
}

#[tokio::test]
async fn a_broken_connection_is_made_again_to_the_same_server() {
    let dev = with_only("break-connections").await;
    let bystander = dev.bus().await;
    let info = || bystander.nats.server_info();
    let before = info();
    keep_busy(&dev, async || info().client_id != before.client_id).await;
    assert_eq!(info().server_id, before.server_id);
    strikes_of(dev).await;
}

#[tokio::test]
async fn a_restarted_server_has_what_it_confirmed() {
    let dev = with_only("restart-server").await;
    let bus = dev.direct_bus().await;
    unanswered(&bus, "scoring.guesses").await;
    let server = || bus.nats.server_info().server_id;
    let first = server();
    keep_busy(&dev, async || server() != first).await;
    await_results(&bus).await;
    strikes_of(dev).await;
}

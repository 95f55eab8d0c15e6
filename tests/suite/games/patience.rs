//! How long the Rust client goes on asking.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use scoring_client::{Client, Error, Namespace};

use crate::support::Bus;

/// The client gives up when less than this is left.
const LAST_PAUSE: Duration = Duration::from_millis(200);

#[tokio::test]
async fn the_wait_for_a_worker_begins_when_the_last_one_has_gone() {
    let (attempt, no_worker) = (Duration::from_secs(1), Duration::from_millis(900));
    let bus = Bus::start().await;
    let client = Client::new(bus.nats.clone(), Namespace::default())
        .with_attempt_timeout(attempt)
        .with_no_worker_timeout(no_worker);
    let mut requests = bus.nats.subscribe("scoring.api.game.get").await.unwrap();
    let dies_on_the_request = async move { requests.next().await };

    let (game, started) = ("g".parse().unwrap(), Instant::now());
    let (answer, _) = tokio::join!(client.game(&game), dies_on_the_request);
    assert!(matches!(answer, Err(Error::NoWorker)), "{answer:?}");
    assert!(started.elapsed() >= attempt + no_worker - LAST_PAUSE);
}

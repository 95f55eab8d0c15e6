//! Servers that were not made for the worker.

mod large_guesses;
mod leaf;
mod limits;
mod replicas;

use serde_json::json;

use crate::games::{board, close, create, paid, play};
use crate::support::Bus;

/// Enough that reading them takes a temporary consumer, and many of a limited one's pulls.
const PLAYS: usize = 300;

/// The main job. `bus` reaches the streams directly, and a worker is running somewhere.
async fn play_and_settle(bus: &Bus, game: &str) {
    create(bus, game, json!({})).await;
    let plays = (1..PLAYS).map(|id| play(game, id, "bob", "XBCDEF"));
    bus.publish_all(plays.chain([play(game, 0, "ada", "BACDEF")]))
        .await;
    bus.drained().await;
    assert_eq!(board(bus, game).await, "ada 560 1, bob 500 299");
    assert_eq!(paid(&close(bus, game).await), "ada 1000");
    assert_eq!(bus.settled_or_held(game).await["state"], "settled");
}

//! What the written-out tests have in common. Their game is `G`, whose secret is ABCDEF.

use std::time::Duration;

use scoring_client::{Namespace, Stream};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::faults::{OUTAGE, wait};
use super::nats::cluster::Trouble;
use super::nats::server::disk::Files;
use super::run::{Setting, on_stage};
use super::service::Service;
use super::stories::Stage;
use super::trace::Trace;

const TIME_LIMIT: Duration = Duration::from_secs(3600);

pub fn with_a_worker(test: impl AsyncFnOnce(&Stage<'_>, &Service)) {
    with(Setting::PLAIN, test);
}

pub fn with<T>(setting: Setting, test: impl AsyncFnOnce(&Stage<'_>, &Service) -> T) -> T {
    let (ended, _) = on_stage(setting, 1, Trace::Off, async |stage, _| {
        timeout(TIME_LIMIT, test(stage, stage.service)).await
    });
    ended.expect("the test is stuck")
}

pub async fn create(service: &Service, id: &str, kind: &str) {
    let game = json!({"id": id, "type": kind, "secret": "ABCDEF"});
    assert_eq!(service.ask("game.create", &game).await["state"], "open");
}

pub fn guess(id: &str, player: &str, code: &str) -> Value {
    json!({"game": "G", "id": id, "player": player, "guess": code})
}

/// Returns once the guess has been scored.
pub async fn play(service: &Service, id: &str, player: &str, code: &str) {
    service.publish(guess(id, player, code).to_string()).await;
    wait(100).await;
}

pub async fn close(service: &Service, id: &str) {
    let view = service.ask("game.close", &json!({"game": id})).await;
    assert_eq!(view["state"], "settled");
}

/// Puts some streams back to a moment.
pub async fn lose_power(stage: &Stage<'_>, streams: &[Stream], moment: u64) {
    let earlier = streams.iter().map(|&it| (Files::Stream(it), moment));
    stage.faults.lose_power(&Vec::from_iter(earlier));
    wait(OUTAGE).await;
    stage.faults.fleet.cut_off(false);
}

/// The stream takes writes from now on, and stores them only when this trouble is over.
pub fn stalled(stage: &Stage<'_>, stream: Stream) -> Trouble {
    Trouble::NoQuorum {
        stream: Namespace::default().stream(stream).to_owned(),
        since: stage.world.lock().now(),
    }
}

pub fn full(stream: Stream) -> Trouble {
    let stream = Namespace::default().stream(stream).to_owned();
    Trouble::Full { stream }
}

/// Half of the stream's gets find nothing.
pub fn unreadable(stream: Stream) -> Trouble {
    let stream = Namespace::default().stream(stream).to_owned();
    Trouble::ReadErrors { stream }
}

//! `worker backup` and `worker restore`.

mod archives;
#[cfg(target_os = "linux")]
mod buckets;
mod files;
mod holds;
mod interruptions;
mod moving;
pub mod pause;
mod pipes;
mod setups;

use std::path::PathBuf;

use async_nats::jetstream::consumer::PullConsumer;
use futures_util::TryStreamExt;
use scoring_testbed::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::games::{close as settle, play};
use crate::support::{Bus, PATIENCE, Ran};

/// A place for a backup, in a folder that has nothing else.
pub struct Place {
    folder: TempDir,
    pub path: String,
}

impl Place {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/scoring.backup", folder.path().display());
        Self { folder, path }
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = self.folder.path().read_dir().unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    pub async fn back_up(&self, bus: &Bus) -> Ran {
        bus.cli(&["backup", &self.path], "").await
    }

    pub async fn restore(&self, bus: &Bus, flags: &[&str]) -> Ran {
        let arguments = [&["restore", &self.path], flags].concat();
        bus.cli(&arguments, "").await
    }
}

/// How many messages the log of a [`small_backup`] has once it is restored: two games with two guesses
/// each and a close, and then the restore's hold and close.
const SMALL_LOG: u64 = 9;

/// A backup with the settled game `done` and the open game `open`, whose server is gone.
async fn small_backup() -> Place {
    let source = Bus::start().await;
    source.cli(&["init", "--consumers"], "").await.exits(0);
    let _worker = source.worker(&[]).await;
    start_game(&source, "done", "classic").await;
    start_game(&source, "open", "blind").await;
    settle(&source, "done").await;
    let place = Place::new();
    place.back_up(&source).await.exits(0);
    place
}

async fn three_servers() -> (Cluster, Bus) {
    let cluster = Cluster::start(3, "").await.unwrap();
    let urls = cluster.urls();
    let ports: Vec<u16> = urls.split(',').map(port_of).collect();
    (cluster, Bus::connect(&ports).await)
}

fn port_of(url: &str) -> u16 {
    url.rsplit(':').next().unwrap().parse().unwrap()
}

/// Creates a game in which ada has 560 and bob 400.
async fn start_game(bus: &Bus, id: &str, kind: &str) {
    let game = json!({"id": id, "type": kind, "secret": "ABCDEF", "pool": 1000});
    assert_eq!(bus.ask("game.create", game).await["state"], "open");
    bus.publish(&play(id, "a", "ada", "BACDEF")).await;
    bus.publish(&play(id, "b", "bob", "FBCDEA")).await;
}

async fn stream_names(bus: &Bus) -> Value {
    bus.must("STREAM.NAMES", json!({})).await["streams"].take()
}

/// Takes so many messages from a durable consumer, and acknowledges them.
async fn consume(bus: &Bus, stream: &str, consumer: &str, count: usize) -> Vec<Value> {
    let jetstream = async_nats::jetstream::new(bus.nats.clone());
    let found = jetstream.get_consumer_from_stream(consumer, format!("SCORING_{stream}"));
    let puller: PullConsumer = found.await.unwrap();
    let batch = puller.batch().max_messages(count).expires(PATIENCE);
    let mut messages = batch.messages().await.unwrap();
    let mut bodies = Vec::new();
    while let Some(message) = messages.try_next().await.unwrap() {
        message.double_ack().await.unwrap();
        bodies.push(serde_json::from_slice(&message.payload).unwrap());
    }
    assert_eq!(bodies.len(), count);
    bodies
}

/// The game of the next settlement that `payments` gets.
pub async fn pay_next(bus: &Bus) -> Value {
    consume(bus, "SETTLEMENTS", "payments", 1).await[0]["game"].take()
}

/// How many messages a consumer has yet to acknowledge.
async fn backlog(bus: &Bus, stream: &str, consumer: &str) -> u64 {
    let operation = format!("CONSUMER.INFO.SCORING_{stream}.{consumer}");
    let info = bus.must(&operation, Value::Null).await;
    info["num_pending"].as_u64().unwrap() + info["num_ack_pending"].as_u64().unwrap()
}

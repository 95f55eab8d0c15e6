//! Publishers that behave as the protocol asks: they send again until the broker confirms.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::rig::Rig;
use crate::support::{Bus, UNPARSABLE, publish_raw, until};

/// The most guesses that await their confirmation at once.
pub const IN_FLIGHT: usize = 128;

/// A light load is a burst of this many, ten times a second.
const BURST: usize = 20;

/// What the broker has acknowledged, by sequence.
pub type Acknowledged = BTreeMap<u64, String>;

struct State {
    acknowledged: Acknowledged,
    /// Counts wipes of the store, so that a confirmation from before one is not believed after it.
    era: u32,
    writer: Writer,
    rush_to: u64,
    paused: bool,
    finished: bool,
}

pub struct Load {
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Load {
    pub async fn start(rig: &Rig, random: Rng) -> Self {
        let buses = join_all(rig.nodes.iter().map(async |node| Bus::connect(&[node.port]).await)).await;
        let writer = Writer { random, recent: Vec::new(), written: 0 };
        let state = State { acknowledged: BTreeMap::new(), era: 0, writer, rush_to: 0, paused: false, finished: false };
        let state = Arc::new(Mutex::new(state));
        Self { task: tokio::spawn(publish(buses, state.clone())), state }
    }

    pub fn pause(&self, paused: bool) {
        self.state.lock().unwrap().paused = paused;
    }

    /// Publishes as fast as it can until `total` guesses are acknowledged.
    pub fn rush_to(&self, total: u64) {
        self.state.lock().unwrap().rush_to = total;
    }

    pub async fn rushed(&self) {
        until("the rush is over", async || !self.state.lock().unwrap().is_rushing()).await;
    }

    /// Call this between the old store's end and the new one's start.
    pub fn forget(&self) {
        let mut state = self.state.lock().unwrap();
        state.era += 1;
        state.acknowledged.clear();
    }

    pub async fn publish_unparsable(&self, port: u16, count: usize) {
        let messages: Vec<_> = {
            let writer = &mut self.state.lock().unwrap().writer;
            UNPARSABLE.into_iter().cycle().take(count).map(|envelope| (envelope, writer.next())).collect()
        };
        let sequences = publish_raw(port, &messages).await;
        let stored =
            sequences.into_iter().zip(messages).filter_map(|(sequence, (_, payload))| Some((sequence?, payload)));
        self.state.lock().unwrap().acknowledged.extend(stored);
    }

    pub async fn finish(self) -> Acknowledged {
        self.state.lock().unwrap().finished = true;
        until("the last guesses are confirmed", async || self.task.is_finished()).await;
        self.task.await.unwrap();
        std::mem::take(&mut self.state.lock().unwrap().acknowledged)
    }
}

impl State {
    fn is_rushing(&self) -> bool {
        (self.acknowledged.len() as u64) < self.rush_to
    }
}

async fn publish(buses: Vec<Bus>, state: Arc<Mutex<State>>) {
    // A node that is down or cut off is given up for the next, and stays given up.
    let mut node = 0;
    let mut unconfirmed = Vec::new();
    loop {
        let (era, rushing) = {
            let mut state = state.lock().unwrap();
            if state.finished && unconfirmed.is_empty() {
                return;
            }
            if unconfirmed.is_empty() && !state.paused {
                let count = if state.is_rushing() { IN_FLIGHT } else { BURST };
                unconfirmed.extend((0..count).map(|_| state.writer.next()));
            }
            (state.era, state.is_rushing() && !state.paused)
        };
        let bus = &buses[node % buses.len()];
        let replies =
            join_all(unconfirmed.iter().map(|payload| bus.try_request("scoring.guesses", payload.as_str()))).await;
        for (payload, reply) in std::mem::take(&mut unconfirmed).into_iter().zip(replies) {
            let mut state = state.lock().unwrap();
            match reply.and_then(|reply| reply["seq"].as_u64()).filter(|&sequence| sequence > 0 && state.era == era) {
                Some(sequence) => {
                    assert_eq!(state.acknowledged.insert(sequence, payload), None, "the broker lost a guess")
                }
                None => unconfirmed.push(payload),
            }
        }
        node += usize::from(!unconfirmed.is_empty());
        if !rushing || !unconfirmed.is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Writes guesses of both rule sets, among them retries, reused ids and bad ones.
struct Writer {
    random: Rng,
    recent: Vec<Value>,
    written: u64,
}

impl Writer {
    fn next(&mut self) -> String {
        self.written += 1;
        let earlier = self.random.choice(&self.recent).cloned();
        let message = match (self.random.u8(..100), earlier) {
            (0..8, Some(earlier)) => earlier,
            (8..12, Some(mut earlier)) => {
                self.random.shuffle(earlier["guess"].as_array_mut().unwrap());
                earlier
            }
            (12..14, _) => return format!("junk {}", self.written),
            (14..16, _) => {
                let mut short = self.fresh();
                short["guess"].as_array_mut().unwrap().pop();
                short
            }
            _ => self.fresh(),
        };
        if self.recent.len() == 200 {
            self.recent.swap_remove(self.random.usize(..200));
        }
        self.recent.push(message.clone());
        message.to_string()
    }

    fn fresh(&mut self) -> Value {
        let (id, random) = (format!("g{}", self.written), &mut self.random);
        if random.bool() {
            let mut secret = ["A", "B", "C", "D", "E", "F", "G", "H"];
            random.shuffle(&mut secret);
            let guess = [(); 6].map(|()| random.choice(secret));
            return json!({"id": id, "secret": secret[..6], "guess": guess});
        }
        let mut code = || [(); 4].map(|()| random.u8(..4));
        json!({"id": id, "rules": "distance-wordle", "number_values": 4, "secret": code(), "guess": code()})
    }
}

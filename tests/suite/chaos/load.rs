//! Publishers that behave as the protocol asks: they send again until the broker confirms.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::dealer::deal;
use super::seed::test_name;
use crate::judge::deal::Games;
use crate::judge::evidence::Confirmed;
use crate::judge::writer::Writer;
use crate::support::{Bus, UNPARSABLE, publish_raw, until};

/// The most guesses that await their confirmation at once.
pub const IN_FLIGHT: usize = 128;

/// A light load is a burst of this many, ten times a second. Several scenarios of debug builds
/// share two cores, and one that falls behind only gets more to do.
const BURST: usize = 10;

pub struct State {
    confirmed: Confirmed,
    pub games: Games,
    /// Counts wipes of the store, so that a confirmation from before one is not believed after it.
    pub era: u32,
    writer: Writer,
    rush_to: u64,
    pub paused: bool,
    pub finished: bool,
}

pub struct Load {
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Load {
    /// `ports` are those of the servers.
    pub async fn start(ports: &[u16], mut random: Rng) -> Self {
        let buses = join_all(ports.iter().map(async |&port| Bus::connect(&[port]).await)).await;
        let dealer = Bus::connect(ports).await;
        let writer = Writer::new(random.fork());
        let state = State {
            confirmed: BTreeMap::new(),
            games: Games::new(),
            era: 0,
            writer,
            rush_to: 0,
            paused: false,
            finished: false,
        };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        // A thread of its own, so that the load goes on whatever the scenario is waiting for.
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::Builder::new().name(test_name());
        let task = thread.spawn(move || {
            runtime.block_on(async {
                tokio::join!(publish(buses, shared.clone()), deal(dealer, shared, random))
            });
        });
        Self {
            task: task.unwrap(),
            state,
        }
    }

    pub fn pause(&self, paused: bool) {
        self.state.lock().unwrap().paused = paused;
    }

    fn games(&self) -> usize {
        self.state.lock().unwrap().games.len()
    }

    /// Waits until the dealer has opened another game. It has then had answers to all of its earlier
    /// requests, which shows that the API is back.
    pub async fn dealer_goes_on(&self) {
        let before = self.games();
        until("the dealer opens another game", async || {
            self.games() > before
        })
        .await;
    }

    /// Publishes as fast as it can until `total` guesses are confirmed.
    pub fn rush_to(&self, total: u64) {
        self.state.lock().unwrap().rush_to = total;
    }

    pub async fn rushed(&self) {
        until("the rush is over", async || {
            !self.state.lock().unwrap().is_rushing()
        })
        .await;
    }

    /// Call this between the old store's end and the new one's start.
    pub fn forget(&self) {
        let mut state = self.state.lock().unwrap();
        state.era += 1;
        state.confirmed.clear();
        state.games.clear();
    }

    pub async fn publish_unparsable(&self, port: u16, count: usize) {
        let messages: Vec<_> = {
            let State { writer, games, .. } = &mut *self.state.lock().unwrap();
            UNPARSABLE
                .into_iter()
                .cycle()
                .take(count)
                .map(|envelope| (envelope, writer.next(games)))
                .collect()
        };
        let sequences = publish_raw(port, &messages).await;
        let stored = sequences
            .into_iter()
            .zip(messages)
            .filter_map(|(sequence, (_, payload))| Some((sequence?, payload)));
        self.state.lock().unwrap().confirmed.extend(stored);
    }

    /// Stops publishing and closes every game.
    pub async fn finish(self) -> (Confirmed, Games) {
        until("there is every kind of game", async || self.games() > 4).await;
        // After a wipe the publishers may still be sending a burst that was written for the old
        // games.
        let count = || self.state.lock().unwrap().confirmed.len();
        let before = count();
        until("they have been played", async || {
            count() > before + 5 * BURST
        })
        .await;
        self.state.lock().unwrap().finished = true;
        until("the last guesses are confirmed", async || {
            self.task.is_finished()
        })
        .await;
        self.task.join().unwrap();
        let mut state = self.state.lock().unwrap();
        (
            std::mem::take(&mut state.confirmed),
            std::mem::take(&mut state.games),
        )
    }
}

impl State {
    /// The era, and the newest sequence confirmed in it.
    pub fn position(&self) -> (u32, u64) {
        (
            self.era,
            self.confirmed
                .last_key_value()
                .map_or(0, |(&sequence, _)| sequence),
        )
    }

    fn is_rushing(&self) -> bool {
        (self.confirmed.len() as u64) < self.rush_to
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
                let State { writer, games, .. } = &mut *state;
                unconfirmed.extend((0..count).map(|_| writer.next(games)));
            }
            (state.era, state.is_rushing() && !state.paused)
        };
        let bus = &buses[node % buses.len()];
        let replies = join_all(
            unconfirmed
                .iter()
                .map(|payload| bus.try_request("scoring.guesses", payload.as_str())),
        )
        .await;
        for (payload, reply) in std::mem::take(&mut unconfirmed).into_iter().zip(replies) {
            let mut state = state.lock().unwrap();
            match reply
                .and_then(|reply| reply["seq"].as_u64())
                .filter(|&sequence| sequence > 0 && state.era == era)
            {
                Some(sequence) => {
                    assert_eq!(
                        state.confirmed.insert(sequence, payload),
                        None,
                        "the broker lost a guess"
                    )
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

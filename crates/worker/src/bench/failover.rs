//! How long play pauses when the referee's worker goes, and another has to take over.
//!
//! `guess` calls are sent at a fixed rate, whether or not earlier ones have been answered. The
//! *pause* is the longest time in which no call was answered.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use nix::sys::signal::Signal;
use scoring_client::{HistoryOrder, Page};
use serde::Serialize;
use tokio::time::{Instant, interval, sleep};

use super::contender::Contender;
use super::site::Site;
use super::{load, progress};

const CALL_EVERY: Duration = Duration::from_millis(5);
const PLAYERS: u64 = 100;
const ROOM: u64 = 0;

/// How long play runs before the referee goes.
const LEAD_IN: Duration = Duration::from_secs(1);

/// A call that went to the worker that has gone is sent again after this.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);

/// A call that is not answered within this fails the benchmark.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// What becomes of the referee's worker.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mishap {
    Killed,
    Frozen,
    Stopped,
}

impl Mishap {
    pub const ALL: [Self; 3] = [Self::Killed, Self::Frozen, Self::Stopped];

    fn signal(self) -> Signal {
        match self {
            Self::Killed => Signal::SIGKILL,
            Self::Frozen => Signal::SIGSTOP,
            Self::Stopped => Signal::SIGTERM,
        }
    }
}

impl std::fmt::Display for Mishap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct Figures {
    pub mishap: Mishap,
    pub pause_seconds: f64,
    pub calls: u64,
}

/// Play goes on for `duration` after the mishap, and in any case until it has resumed.
pub async fn measure(site: &Site, mishap: Mishap, duration: Duration) -> Result<Figures> {
    site.reset().await?;
    // A worker that has decided something while it was alone is the referee.
    let referee = site.start_worker().await?;
    load::create_rooms(site, ROOM..ROOM + 1).await?;
    let _standby = site.spawn_worker()?;
    progress::await_ready(&site.js, 2).await?;

    let answers = play_through(site, referee, mishap, duration).await?;
    let calls = answers.len() as u64;
    let room = load::game_id(ROOM);
    let history = site
        .client
        .game_history(&room, HistoryOrder::Oldest, Page::first(1));
    let played = history.await?.total;
    ensure!(played == calls, "{calls} calls have left {played} guesses");

    let gaps = answers.windows(2).map(|pair| pair[1] - pair[0]);
    Ok(Figures {
        mishap,
        pause_seconds: gaps.max().unwrap_or_default().as_secs_f64(),
        calls,
    })
}

/// Returns when each call was answered, in order, up to the end of play.
async fn play_through(
    site: &Site,
    referee: Contender,
    mishap: Mishap,
    duration: Duration,
) -> Result<Vec<Instant>> {
    let client = site.client.clone().with_timeout(CALL_TIMEOUT);
    let client = client.with_attempt_timeout(ATTEMPT_TIMEOUT);
    let call = async |n: u64| {
        let sent = Instant::now();
        client
            .guess_bytes(load::in_game(n, ROOM, n % PLAYERS))
            .await?;
        anyhow::Ok(sent)
    };
    let last_due = Instant::now() + LEAD_IN + duration;
    let mut lead_in = std::pin::pin!(sleep(LEAD_IN));
    let mut has_struck = false;
    let mut ticks = interval(CALL_EVERY);
    let mut waiting = FuturesUnordered::new();
    let mut answers = Vec::new();
    loop {
        tokio::select! {
            () = &mut lead_in, if !has_struck => {
                referee.signal(mishap.signal())?;
                has_struck = true;
            }
            _ = ticks.tick() => waiting.push(call((answers.len() + waiting.len()) as u64)),
            Some(sent) = waiting.next() => {
                answers.push(Instant::now());
                if sent? >= last_due {
                    break;
                }
            }
        }
    }

    // A frozen worker goes on taking its share of the calls for as long as it is connected.
    drop(referee);
    let end = Instant::now();
    while let Some(answer) = waiting.next().await {
        answer?;
        // These only wait for their own retry, which is no pause in play.
        answers.push(end);
    }
    Ok(answers)
}

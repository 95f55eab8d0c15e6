//! How long play pauses when the referee's worker goes, and another has to take over.
//!
//! `guess` calls are sent at a fixed rate, whether or not earlier ones have been answered. The
//! *pause* is the longest time in which no call was answered.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use nix::sys::signal::Signal;
use scoring_client::{HistoryOrder, Page};
use serde::Serialize;
use tokio::time::{Instant, interval, sleep, timeout};

use super::contender::Contender;
use super::site::Site;
use super::{load, progress};

const CALL_EVERY: Duration = Duration::from_millis(5);
const PLAYERS: u64 = 100;
const ROOM: u64 = 0;

/// How long play runs before the referee goes.
const LEAD_IN: Duration = Duration::from_secs(1);

/// Play that has not resumed by then fails the benchmark.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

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
    /// The calls that had no reply by the end, and were sent again.
    pub resent: usize,
}

#[derive(Default)]
struct Play {
    calls: u64,
    /// When each reply came, in order.
    replies: Vec<Instant>,
    /// The calls' numbers.
    unanswered: BTreeSet<u64>,
}

/// Play goes on for `duration` after the mishap, and in any case until it has resumed.
pub async fn measure(site: &Site, mishap: Mishap, duration: Duration) -> Result<Figures> {
    site.reset().await?;
    // A worker that has decided something while it was alone is the referee.
    let referee = site.start_worker().await?;
    load::create_games(site, ROOM..ROOM + 1).await?;
    let _standby = site.spawn_worker()?;
    progress::await_ready(&site.js, 2).await?;

    let play = play_through(site, &referee, mishap, duration);
    let play = timeout(LEAD_IN + duration + LONGEST_PAUSE, play).await;
    let play = play.context("play did not resume")??;

    // A frozen worker goes on taking its share of the calls for as long as it is connected.
    drop(referee);
    for &number in &play.unanswered {
        call(site, number).await?;
    }
    let calls = play.calls;
    let room = load::game_id(ROOM);
    let history = site
        .client
        .game_history(&room, HistoryOrder::Oldest, Page::first(1));
    let played = history.await?.total;
    ensure!(played == calls, "{calls} calls have left {played} guesses");

    let gaps = play.replies.windows(2).map(|pair| pair[1] - pair[0]);
    Ok(Figures {
        mishap,
        pause_seconds: gaps.max().unwrap_or_default().as_secs_f64(),
        calls,
        resent: play.unanswered.len(),
    })
}

async fn play_through(
    site: &Site,
    referee: &Contender,
    mishap: Mishap,
    duration: Duration,
) -> Result<Play> {
    let last_due = Instant::now() + LEAD_IN + duration;
    let send = async |number: u64| {
        let is_last = Instant::now() >= last_due;
        call(site, number).await.map(|()| (number, is_last))
    };
    let mut lead_in = std::pin::pin!(sleep(LEAD_IN));
    let mut has_struck = false;
    let mut ticks = interval(CALL_EVERY);
    let mut waiting = FuturesUnordered::new();
    let mut play = Play::default();
    loop {
        tokio::select! {
            () = &mut lead_in, if !has_struck => {
                referee.signal(mishap.signal())?;
                has_struck = true;
            }
            _ = ticks.tick() => {
                waiting.push(send(play.calls));
                play.unanswered.insert(play.calls);
                play.calls += 1;
            }
            Some(answered) = waiting.next() => {
                let (number, is_last) = answered?;
                play.replies.push(Instant::now());
                play.unanswered.remove(&number);
                if is_last {
                    return Ok(play);
                }
            }
        }
    }
}

async fn call(site: &Site, number: u64) -> Result<()> {
    let guess = load::in_game(number, ROOM, number % PLAYERS);
    site.client.guess_bytes(guess).await?;
    Ok(())
}

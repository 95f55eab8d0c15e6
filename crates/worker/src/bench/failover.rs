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

use super::harness::Harness;
use super::process::MeasuredProcess;
use super::{load, progress};

const CALL_EVERY: Duration = Duration::from_millis(5);
const PLAYERS: u64 = 100;
const ROOM: u64 = 0;

/// How long play runs before the referee's worker is signalled.
const LEAD_IN: Duration = Duration::from_secs(1);

/// The benchmark fails if play has not resumed within this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What becomes of the referee's worker.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Failure {
    Killed,
    Frozen,
    Stopped,
}

impl Failure {
    pub const ALL: [Self; 3] = [Self::Killed, Self::Frozen, Self::Stopped];

    fn signal(self) -> Signal {
        match self {
            Self::Killed => Signal::SIGKILL,
            Self::Frozen => Signal::SIGSTOP,
            Self::Stopped => Signal::SIGTERM,
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct FailoverFigures {
    pub mishap: Failure,
    pub pause_seconds: f64,
    pub calls: u64,
    /// The calls that had no reply by the end, and were sent again.
    pub resent: usize,
}

#[derive(Default)]
struct CallLog {
    calls: u64,
    /// When each reply came, in order.
    replies: Vec<Instant>,
    /// The numbers of the calls that have had no reply.
    unanswered: BTreeSet<u64>,
}

/// Play goes on for `duration` after the failure, and in any case until it has resumed.
pub async fn measure(
    harness: &Harness,
    mishap: Failure,
    duration: Duration,
) -> Result<FailoverFigures> {
    harness.reset().await?;
    // Creating a game while this worker is alone makes sure that it is the referee.
    let referee = harness.start_worker().await?;
    load::create_games(harness, ROOM..ROOM + 1).await?;
    let _standby = harness.spawn_worker()?;
    progress::await_ready(&harness.js, 2).await?;

    let play = play_through(harness, &referee, mishap, duration);
    let play = timeout(LEAD_IN + duration + LONGEST_PAUSE, play).await;
    let play = play.context("play did not resume")??;

    // Kill the old referee first: while a frozen worker is connected, NATS still routes calls to
    // it.
    drop(referee);
    for &number in &play.unanswered {
        call(harness, number).await?;
    }
    let calls = play.calls;
    let room = load::game_id(ROOM);
    let history = harness
        .client
        .game_history(&room, HistoryOrder::Oldest, Page::first(1));
    let played = history.await?.total;
    ensure!(played == calls, "{calls} calls have left {played} guesses");

    let gaps = play.replies.windows(2).map(|pair| pair[1] - pair[0]);
    Ok(FailoverFigures {
        mishap,
        pause_seconds: gaps.max().unwrap_or_default().as_secs_f64(),
        calls,
        resent: play.unanswered.len(),
    })
}

async fn play_through(
    harness: &Harness,
    referee: &MeasuredProcess,
    mishap: Failure,
    duration: Duration,
) -> Result<CallLog> {
    let last_due = Instant::now() + LEAD_IN + duration;
    let send = async |number: u64| {
        let is_last = Instant::now() >= last_due;
        call(harness, number).await.map(|()| (number, is_last))
    };
    let mut lead_in = std::pin::pin!(sleep(LEAD_IN));
    let mut has_struck = false;
    let mut ticks = interval(CALL_EVERY);
    let mut waiting = FuturesUnordered::new();
    let mut play = CallLog::default();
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

async fn call(harness: &Harness, number: u64) -> Result<()> {
    let guess = load::in_game(number, ROOM, number % PLAYERS);
    harness.client.guess_bytes(guess).await?;
    Ok(())
}

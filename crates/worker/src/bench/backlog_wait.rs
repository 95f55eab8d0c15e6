//! How long a `guess` call takes behind a backlog, and how long a published guess waits there.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{Client, Outcome, Stream};
use serde::Serialize;

use super::harness::Harness;
use super::percentiles::{Percentiles, timed};
use super::{load, progress};

const ROUNDS: u64 = 5;
const PLAYERS: u64 = 10_000;

/// The game that is played.
const ROOM: u64 = 0;
const OTHER_GAME: u64 = 1;

#[derive(Serialize)]
pub struct BacklogWaitFigures {
    pub backlog: u64,
    /// Whether the backlog is of the very game that is played.
    pub in_same_game: bool,
    /// Each round's first call, which waits behind the whole backlog.
    pub first_call: Percentiles,
    pub call: Percentiles,
    pub published: Percentiles,
}

pub async fn measure(
    harness: &Harness,
    backlog: u64,
    in_same_game: bool,
) -> Result<BacklogWaitFigures> {
    let js = &harness.js;
    let busy_game = if in_same_game { ROOM } else { OTHER_GAME };
    let (mut first_calls, mut calls, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        harness.reset().await?;
        let worker = harness.start_worker().await?;
        load::create_games(harness, ROOM..ROOM + 1).await?;
        load::create_games(harness, OTHER_GAME..OTHER_GAME + 1).await?;
        worker.stop().await?;
        let guesses = (0..backlog).map(|n| load::in_game(n, busy_game, n % PLAYERS));
        load::publish(js, guesses).await?;

        let worker = harness.start_worker().await?;
        let (wait, times) = race(&harness.client, backlog).await?;
        let results = backlog + 1 + times.len() as u64;
        progress::drained(js, results, &mut [worker]).await?;
        progress::ensure_count(js, Stream::Results, results).await?;
        first_calls.extend(times.first());
        waits.push(wait);
        calls.extend(times);
    }
    Ok(BacklogWaitFigures {
        backlog,
        in_same_game,
        first_call: Percentiles::of(first_calls),
        call: Percentiles::of(calls),
        published: Percentiles::of(waits),
    })
}

/// Publishes one guess, and makes one call after another until its result arrives. Returns the
/// published guess's wait and each call's. The guesses are numbered from `first`.
async fn race(client: &Client, first: u64) -> Result<(Duration, Vec<Duration>)> {
    let is_waiting = Cell::new(true);
    let publish = async {
        let (wait, outcome) = timed(client.submit_bytes(load::in_game(first, ROOM, 0))).await?;
        ensure!(
            matches!(outcome, Outcome::Scored(_)),
            "a guess got {outcome:?}"
        );
        is_waiting.set(false);
        Ok(wait)
    };
    let call = async {
        let mut times = Vec::new();
        for n in (first + 1..).take_while(|_| is_waiting.get()) {
            let (time, entry) = timed(client.guess_bytes(load::in_game(n, ROOM, 0))).await?;
            ensure!(entry.counted, "guess {} did not count", entry.id);
            times.push(time);
        }
        Ok(times)
    };
    tokio::try_join!(publish, call)
}

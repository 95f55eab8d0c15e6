//! How long it takes from a guess that finds the secret until its game's settlement is stored.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use serde::Serialize;
use tokio::time::{Instant, timeout};

use super::harness::{CALL_TIMEOUT, Harness};
use super::percentiles::Percentiles;
use super::{load, progress};

const QUIET_GAMES: u64 = 15;
const BUSY_ROUNDS: u64 = 3;
const PLAYERS: u64 = 10_000;

/// The game with the backlog. Those that are solved come after it.
const BUSY_GAME: u64 = 0;

#[derive(Serialize)]
pub struct SolveFigures {
    pub quiet: Percentiles,
    /// While another game's results wait to be stored.
    pub busy: Percentiles,
}

pub async fn measure(harness: &Harness, backlog: u64) -> Result<SolveFigures> {
    harness.reset().await?;
    let mut worker = harness.start_worker().await?;
    load::create_games(harness, BUSY_GAME..1 + QUIET_GAMES + BUSY_ROUNDS).await?;
    let mut quiet = Vec::new();
    for game in 1..=QUIET_GAMES {
        quiet.push(solve(harness, game).await?);
    }

    let mut busy = Vec::new();
    for round in 0..BUSY_ROUNDS {
        worker.stop().await?;
        let stored = progress::outcomes_ever(&harness.js).await? + backlog;
        let guess = |n| load::in_game(round * backlog + n, BUSY_GAME, n % PLAYERS);
        load::publish(&harness.js, (0..backlog).map(guess)).await?;
        worker = harness.start_worker().await?;
        // This repeat is answered once the backlog has been decided.
        harness.client.guess_bytes(guess(0)).await?;
        let is_busy = progress::outcomes_ever(&harness.js).await? < stored;
        ensure!(is_busy, "the backlog is stored too soon; raise --guesses");
        busy.push(solve(harness, 1 + QUIET_GAMES + round).await?);
        progress::drained(&harness.js, stored + 1, std::slice::from_mut(&mut worker)).await?;
    }
    Ok(SolveFigures {
        quiet: Percentiles::of(quiet),
        busy: Percentiles::of(busy),
    })
}

/// Guesses an open game's secret, and returns the time until its settlement is stored.
pub async fn solve(harness: &Harness, game: u64) -> Result<Duration> {
    let id = load::game_id(game);
    let subject = harness.js.names().settled(&id);
    let mut writes = harness.nats.subscribe(subject).await?;
    let began = Instant::now();
    harness.client.guess_bytes(load::solution(game)).await?;
    // A subscriber sees the publish before the stream has stored it, so poll afterwards.
    timeout(CALL_TIMEOUT, writes.next())
        .await
        .context("no settlement comes")?;
    while harness.client.settlement(&id).await?.is_none() {
        ensure!(began.elapsed() < CALL_TIMEOUT, "no settlement is stored");
    }
    Ok(began.elapsed())
}

//! How long it takes from a guess that finds the secret until its game's settlement is stored.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use serde::Serialize;
use tokio::time::{Instant, timeout};

use super::site::{CALL_TIMEOUT, Site};
use super::spread::Spread;
use super::{load, progress};

const QUIET_GAMES: u64 = 15;
const BUSY_ROUNDS: u64 = 3;
const PLAYERS: u64 = 10_000;

/// The game with the backlog. Those that are solved come after it.
const BUSY_GAME: u64 = 0;

#[derive(Serialize)]
pub struct Figures {
    pub quiet: Spread,
    /// While another game's results wait to be stored.
    pub busy: Spread,
}

pub async fn measure(site: &Site, backlog: u64) -> Result<Figures> {
    site.reset().await?;
    let mut worker = site.start_worker().await?;
    load::create_games(site, BUSY_GAME..1 + QUIET_GAMES + BUSY_ROUNDS).await?;
    let mut quiet = Vec::new();
    for game in 1..=QUIET_GAMES {
        quiet.push(solve(site, game).await?);
    }

    let mut busy = Vec::new();
    for round in 0..BUSY_ROUNDS {
        worker.stop().await?;
        let stored = progress::outcomes_ever(&site.js).await? + backlog;
        let guess = |n| load::in_game(round * backlog + n, BUSY_GAME, n % PLAYERS);
        load::publish(&site.js, (0..backlog).map(guess)).await?;
        worker = site.start_worker().await?;
        // This repeat is answered once the backlog has been decided.
        site.client.guess_bytes(guess(0)).await?;
        let is_busy = progress::outcomes_ever(&site.js).await? < stored;
        ensure!(is_busy, "the backlog is stored too soon; raise --guesses");
        busy.push(solve(site, 1 + QUIET_GAMES + round).await?);
        progress::drained(&site.js, stored + 1, std::slice::from_mut(&mut worker)).await?;
    }
    Ok(Figures {
        quiet: Spread::of(quiet),
        busy: Spread::of(busy),
    })
}

/// Sends the secret to an open game.
pub async fn solve(site: &Site, game: u64) -> Result<Duration> {
    let id = load::game_id(game);
    let subject = site.js.names().settled(&id);
    let mut writes = site.nats.subscribe(subject).await?;
    let began = Instant::now();
    site.client.guess_bytes(load::solution(game)).await?;
    // A subscriber hears of a write before it is stored.
    timeout(CALL_TIMEOUT, writes.next())
        .await
        .context("no settlement comes")?;
    while site.client.settlement(&id).await?.is_none() {
        ensure!(began.elapsed() < CALL_TIMEOUT, "no settlement is stored");
    }
    Ok(began.elapsed())
}

//! How fast one large game's board is loaded and read.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use scoring_client::{Client, GameId, Page, Stream};
use serde::Serialize;

use super::harness::Harness;
use super::percentiles::Percentiles;
use super::{load, progress};

/// How many reads of each kind are timed. A game with fewer players gets one for each player.
const READS: u64 = 500;
const ROWS: u64 = 10;
const GUESSES_PER_PLAYER: u64 = 10;

#[derive(Serialize)]
pub struct BoardFigures {
    pub guesses: u64,
    pub players: u64,
    /// The game's guesses, over the time from a worker's start to its first board.
    pub rebuilt_per_second: f64,
    pub top_ten: Percentiles,
    pub around: Percentiles,
    pub memory_mib: Option<f64>,
}

/// Measures after a fifth of the guesses and after all of them. The players are the same both
/// times, which shows whether memory grows with the guesses or with the players.
pub async fn measure(
    harness: &Harness,
    guesses: u64,
    mut report: impl FnMut(BoardFigures) -> Result<()>,
) -> Result<()> {
    harness.reset().await?;
    let worker = harness.start_worker().await?;
    load::create_games(harness, 0..1).await?;
    worker.stop().await?;
    let mut game = LargeGame {
        client: harness.client.clone(),
        id: load::game_id(0),
        players: (guesses / GUESSES_PER_PLAYER).max(1),
        guesses: 0,
    };
    for total in [(guesses / 5).max(1), guesses] {
        game.play_up_to(harness, total).await?;
        report(game.measure(harness).await?)?;
    }
    Ok(())
}

struct LargeGame {
    client: Client,
    id: GameId,
    players: u64,
    /// How many have been scored so far.
    guesses: u64,
}

impl LargeGame {
    async fn play_up_to(&mut self, harness: &Harness, total: u64) -> Result<()> {
        let more = (self.guesses..total).map(|n| load::in_game(n, 0, n % self.players));
        load::publish(&harness.js, more).await?;
        self.guesses = total;
        let mut worker = harness.spawn_worker()?;
        progress::drained(&harness.js, total, std::slice::from_mut(&mut worker)).await?;
        worker.stop().await?;
        progress::ensure_count(&harness.js, Stream::Results, total).await
    }

    async fn measure(&self, harness: &Harness) -> Result<BoardFigures> {
        // The start is timed too, as a worker may load a game then.
        let started = Instant::now();
        let worker = harness.start_worker().await?;
        self.check_players().await?;
        let rebuild = started.elapsed();

        let mut around = Vec::new();
        let mut top_ten = Vec::new();
        let reads = READS.min(self.players);
        for read in 0..reads {
            around.push(self.time_around(read * self.players / reads).await?);
            top_ten.push(self.time_top_ten().await?);
        }
        let memory_mib = worker.peak_memory();
        worker.stop().await?;
        Ok(BoardFigures {
            guesses: self.guesses,
            players: self.players,
            rebuilt_per_second: self.guesses as f64 / rebuild.as_secs_f64(),
            top_ten: Percentiles::of(top_ten),
            around: Percentiles::of(around),
            memory_mib,
        })
    }

    async fn check_players(&self) -> Result<()> {
        let board = self.client.board(&self.id, Page::first(ROWS)).await?;
        ensure!(
            board.players == self.players,
            "the board has {} players, expected {}",
            board.players,
            self.players
        );
        Ok(())
    }

    async fn time_around(&self, number: u64) -> Result<Duration> {
        let player = format!("player-{number}").parse()?;
        let started = Instant::now();
        let board = self.client.board_around(&self.id, &player, ROWS).await?;
        let time = started.elapsed();
        let attempts = self.guesses / self.players;
        let mut rows = board.rows.iter();
        let is_there = rows.any(|row| row.player == player && row.attempts >= attempts);
        ensure!(is_there, "{player} is missing");
        Ok(time)
    }

    async fn time_top_ten(&self) -> Result<Duration> {
        let started = Instant::now();
        self.client.board(&self.id, Page::first(ROWS)).await?;
        Ok(started.elapsed())
    }
}

//! Whether archiving slows live scoring down.

use std::time::Duration;

use anyhow::Result;
use scoring_client::Stream;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::harness::Harness;
use super::percentiles::{Percentiles, timed};
use super::process::MeasuredProcess;
use super::{latency, load, progress};

const PER_SECOND: u32 = 1000;
const CONCURRENT_GAMES: u64 = 100;
const PLAYERS: u64 = 10_000;

/// The games are played in rounds of about this many seconds. Each is closed as the next begins.
const ROUND_SECONDS: u64 = 6;

#[derive(Serialize)]
pub struct ArchivingFigures {
    pub without: Percentiles,
    pub with: Percentiles,
    /// From the last settlement until the last result was archived.
    pub seconds_behind: f64,
}

pub async fn measure(harness: &Harness, duration: Duration) -> Result<ArchivingFigures> {
    harness.reset().await?;
    let (without, worker) = play(harness, duration).await?;
    worker.stop().await?;

    harness.reset().await?;
    harness.hasten_removals();
    harness.start_archiving().await?;
    let (with, _worker) = play(harness, duration).await?;
    let (behind, ()) = timed(progress::await_messages(&harness.js, Stream::Results, 0)).await?;
    Ok(ArchivingFigures {
        without,
        with,
        seconds_behind: behind.as_secs_f64(),
    })
}

/// Plays and settles rounds of games. Returns the latencies, and the worker, which is still
/// running.
async fn play(harness: &Harness, duration: Duration) -> Result<(Percentiles, MeasuredProcess)> {
    let rounds = (duration.as_secs() / ROUND_SECONDS).max(1);
    let round = duration.div_f64(rounds as f64);
    let per_round = ((round.as_secs_f64() * f64::from(PER_SECOND)) as u64).max(1);
    let worker = harness.start_worker().await?;
    load::create_games(harness, 0..rounds * CONCURRENT_GAMES).await?;

    let guess = move |n| {
        let game = n / per_round * CONCURRENT_GAMES + n % CONCURRENT_GAMES;
        load::in_game(n, game, n % PLAYERS)
    };
    let close = async {
        // Close each round a second late, so that all of its guesses count.
        let began = Instant::now() + Duration::from_secs(1);
        for over in 1..=rounds {
            sleep_until(began + round.mul_f64(over as f64)).await;
            let end = over * CONCURRENT_GAMES;
            load::settle_games(harness, end - CONCURRENT_GAMES..end).await?;
        }
        Ok(())
    };
    let play = latency::hold_rate(harness, PER_SECOND, per_round * rounds, guess);
    let (percentiles, ()) = tokio::try_join!(play, close)?;
    Ok((percentiles, worker))
}

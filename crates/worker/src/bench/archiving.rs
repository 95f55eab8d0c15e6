//! Whether live scoring feels it when games are archived beside it.

use std::time::Duration;

use anyhow::Result;
use scoring_client::Stream;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::contender::Contender;
use super::site::Site;
use super::spread::{Spread, timed};
use super::{latency, load, progress};

const PER_SECOND: u32 = 1000;
const SIDE_BY_SIDE: u64 = 100;
const PLAYERS: u64 = 10_000;

/// The games are played in rounds of about this many seconds. Each is closed as the next begins.
const ROUND_SECONDS: u64 = 6;

#[derive(Serialize)]
pub struct Figures {
    pub without: Spread,
    pub with: Spread,
    /// From the last settlement until the last result had left its subject.
    pub seconds_behind: f64,
}

pub async fn measure(site: &Site, duration: Duration) -> Result<Figures> {
    site.reset().await?;
    let (without, worker) = play(site, duration).await?;
    worker.stop().await?;

    site.reset().await?;
    site.hasten_removals();
    site.start_archiving().await?;
    let (with, _worker) = play(site, duration).await?;
    let (behind, ()) = timed(progress::await_messages(&site.js, Stream::Results, 0)).await?;
    Ok(Figures {
        without,
        with,
        seconds_behind: behind.as_secs_f64(),
    })
}

/// Returns the worker too, which is still running.
async fn play(site: &Site, duration: Duration) -> Result<(Spread, Contender)> {
    let rounds = (duration.as_secs() / ROUND_SECONDS).max(1);
    let round = duration.div_f64(rounds as f64);
    let per_round = ((round.as_secs_f64() * f64::from(PER_SECOND)) as u64).max(1);
    let worker = site.start_worker().await?;
    load::create_games(site, 0..rounds * SIDE_BY_SIDE).await?;

    let guess = move |n| {
        let game = n / per_round * SIDE_BY_SIDE + n % SIDE_BY_SIDE;
        load::in_game(n, game, n % PLAYERS)
    };
    let close = async {
        // A little late, so that every guess is in time.
        let began = Instant::now() + Duration::from_secs(1);
        for over in 1..=rounds {
            sleep_until(began + round.mul_f64(over as f64)).await;
            let end = over * SIDE_BY_SIDE;
            load::settle_games(site, end - SIDE_BY_SIDE..end).await?;
        }
        Ok(())
    };
    let play = latency::hold_rate(site, PER_SECOND, per_round * rounds, guess);
    let (spread, ()) = tokio::try_join!(play, close)?;
    Ok((spread, worker))
}

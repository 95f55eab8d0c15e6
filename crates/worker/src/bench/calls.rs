//! How many `guess` calls and boards the workers answer, with a fixed number of requests in flight.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{Page, Stream};
use serde::Serialize;

use super::plan::Plan;
use super::site::Site;
use super::spread::{Spread, timed};
use super::{load, progress};

const ROOMS: u64 = 100;
const PLAYERS: u64 = 10_000;
const TOP_TEN: u64 = 10;

#[derive(Serialize)]
pub struct Figures {
    pub in_flight: u16,
    pub guesses: Rate,
    pub boards: Rate,
}

#[derive(Serialize)]
pub struct Rate {
    pub per_second: f64,
    /// Of the waits for a reply.
    #[serde(flatten)]
    pub spread: Spread,
}

impl Rate {
    fn since(began: Instant, times: Vec<Duration>) -> Self {
        Self {
            per_second: times.len() as f64 / began.elapsed().as_secs_f64(),
            spread: Spread::of(times),
        }
    }
}

pub async fn measure(site: &Site, plan: &Plan, in_flight: u16) -> Result<Figures> {
    let (js, client) = (&site.js, &site.client);
    site.reset().await?;
    let mut workers = plan.start_and_wait(site).await?;
    load::create_rooms(site, 0..ROOMS).await?;

    let play = async |n: u64| {
        let entry = client
            .guess_bytes(load::in_game(n, n % ROOMS, n % PLAYERS))
            .await?;
        ensure!(entry.counted, "guess {} did not count", entry.id);
        Ok(())
    };
    let began = Instant::now();
    let times = keep_calling(in_flight, plan.duration, play).await?;
    // A reply may come before the result is stored by id. A rate that left that out could not last.
    let played = times.len() as u64;
    progress::drained(js, played, &mut workers).await?;
    let guesses = Rate::since(began, times);
    progress::ensure_count(js, Stream::Results, played).await?;

    let read = async |n: u64| {
        let room = load::game_id(n % ROOMS.min(played));
        let board = client.board(&room, Page::first(TOP_TEN)).await?;
        ensure!(!board.rows.is_empty(), "the board of {room} is empty");
        Ok(())
    };
    let began = Instant::now();
    let times = keep_calling(in_flight, plan.duration, read).await?;
    Ok(Figures {
        in_flight,
        guesses,
        boards: Rate::since(began, times),
    })
}

/// Makes calls with the numbers from 0 on, and returns how long each took.
async fn keep_calling(
    in_flight: u16,
    duration: Duration,
    call: impl AsyncFn(u64) -> Result<()>,
) -> Result<Vec<Duration>> {
    let began = Instant::now();
    let numbers = (0..).take_while(|&n| n == 0 || began.elapsed() < duration);
    stream::iter(numbers)
        .map(|n| timed(call(n)))
        .buffer_unordered(in_flight.into())
        .map_ok(|(time, ())| time)
        .try_collect()
        .await
}

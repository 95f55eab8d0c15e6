//! What open feeds of a game in play cost the broker and the worker.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::time::interval;

use super::harness::Harness;
use super::http::{Http, Socket};
use super::options::BenchOptions;
use crate::http::Limits;

pub const COUNTS: [usize; 2] = [1, 5000];

const GUESSES_PER_SECOND: u32 = 100;

#[derive(Serialize)]
pub struct FeedsFigures {
    pub feeds: usize,
    /// The NATS messages on all subjects while the game was played.
    pub bus_messages: u64,
    pub boards_per_feed: f64,
    pub server_cpu_seconds: Option<f64>,
    pub worker_cpu_seconds: Option<f64>,
}

pub async fn measure(
    harness: &Harness,
    http: &Http,
    options: &BenchOptions,
    feeds: usize,
) -> Result<FeedsFigures> {
    let most = Limits::of_this_process().feeds;
    ensure!(feeds <= most, "the limit on open files allows {most} feeds");
    harness.reset().await?;
    let worker = harness.start_worker().await?;
    let rooms = &options.rooms;
    harness
        .ask("game.create", rooms.definition(0).to_string().into())
        .await?;
    let mut sockets = Vec::new();
    for _ in 0..feeds {
        let mut socket = http.connect().await?;
        socket
            .write_all(b"GET /v1/watch?game=G0 HTTP/1.1\r\nhost: localhost\r\n\r\n")
            .await?;
        next_board(&mut socket).await?;
        sockets.push(socket);
    }

    let mut bus = harness.nats.subscribe(">").await?;
    harness.nats.flush().await?;
    let before = (harness.server_cpu_time(), worker.cpu_time());
    let boards = Cell::new(0_u64);
    let read = async |socket: &mut Socket| -> Result<()> {
        loop {
            next_board(socket).await?;
            boards.set(boards.get() + 1);
        }
    };
    let play = async {
        let mut ticks = interval(Duration::from_secs(1) / GUESSES_PER_SECOND);
        for turn in 0..(options.duration * GUESSES_PER_SECOND).as_secs() {
            ticks.tick().await;
            harness
                .ask("guess", rooms.guess(turn * rooms.rooms))
                .await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        Err(error) = try_join_all(sockets.iter_mut().map(read)) => return Err(error),
        played = play => played?,
    }
    let spent =
        |after: Option<Duration>, before: Option<Duration>| Some((after? - before?).as_secs_f64());
    let (server_cpu_seconds, worker_cpu_seconds) = (
        spent(harness.server_cpu_time(), before.0),
        spent(worker.cpu_time(), before.1),
    );
    harness.nats.flush().await?;
    let heard = std::iter::from_fn(|| tokio::task::unconstrained(bus.next()).now_or_never()?);
    Ok(FeedsFigures {
        feeds,
        bus_messages: heard.count() as u64,
        boards_per_feed: boards.get() as f64 / feeds as f64,
        server_cpu_seconds,
        worker_cpu_seconds,
    })
}

async fn next_board(feed: &mut Socket) -> Result<()> {
    let mut line = Vec::new();
    while line != b"event: board\n" {
        line.clear();
        if feed.read_until(b'\n', &mut line).await? == 0 {
            bail!("a feed has ended");
        }
    }
    Ok(())
}

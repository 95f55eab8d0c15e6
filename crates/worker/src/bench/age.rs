//! What a long history costs: the server's memory and disk, and how fast a new game is served.
//!
//! The same games are played on two private servers, and archived on one of them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{HistoryOrder, Namespace, Page, Stream};
use scoring_service::broker::connection::Connection;
use scoring_testbed::{Server, find_server};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::harness::Harness;
use super::percentiles::{Percentiles, timed};
use super::process::MeasuredProcess;
use super::{load, process, progress};

const CONCURRENT_GAMES: u64 = 100;

/// How many guesses each player makes.
const GUESSES_EACH: u64 = 10;

/// The history is played in this many rounds. The store is timed after the first (young) and after
/// the last (old).
const ROUNDS: u64 = 30;

/// How many new games are timed, and how many guesses each gets.
const NEW_GAMES: u64 = 7;
const NEW_GUESSES: u64 = 100;

/// Time for background work to end: a restarted server's loading of its store, or a worker's
/// checkpoint.
const QUIESCE: Duration = Duration::from_secs(3);

#[derive(Serialize)]
pub struct AgeFigures {
    pub is_archived: bool,
    /// How many guesses the young store has, and the old.
    pub guesses: [u64; 2],
    pub times: [Times; 2],
    /// The server's resident memory after a restart.
    pub memory_mib: Option<f64>,
    /// The files of every stream but the guesses.
    pub disk_mib: f64,
}

/// Medians, in milliseconds.
#[derive(Serialize)]
pub struct Times {
    pub board: f64,
    pub history: f64,
    pub settlement: f64,
    pub status: f64,
    pub worker_start: f64,
    /// From a kill of the referee's worker to the next call's reply.
    pub takeover: f64,
}

#[derive(Serialize)]
pub struct AmongGames {
    pub games: u64,
    /// On a fresh store, with `games` open games, and after those have settled.
    pub times: [Times; 3],
}

pub async fn among_games(harness: &Harness, games: u64) -> Result<AmongGames> {
    harness.reset().await?;
    let mut history = AgingStore {
        harness,
        is_archived: false,
        games: 0,
    };
    let fresh = history.time_new_games().await?;

    let many = history.games..history.games + games;
    history.games = many.end;
    let worker = harness.start_worker().await?;
    load::create_games(harness, many.clone()).await?;
    stop_at_rest(worker).await?;
    let open = history.time_new_games().await?;

    let worker = harness.start_worker().await?;
    load::settle_games(harness, many).await?;
    stop_at_rest(worker).await?;
    let times = [fresh, open, history.time_new_games().await?];
    Ok(AmongGames { games, times })
}

/// Lets a worker write its checkpoint before it stops, so that the next worker's start is typical.
async fn stop_at_rest(worker: MeasuredProcess) -> Result<()> {
    sleep(QUIESCE).await;
    worker.stop().await
}

pub async fn measure(worker: PathBuf, guesses: u64, is_archived: bool) -> Result<AgeFigures> {
    let mut server = Server::start(&find_server(1)?, None, "").await?;
    let connection = Connection::plain(server.url(), Namespace::default());
    let harness = Harness::open(connection, 1, worker).await?;
    harness.reset().await?;
    harness.hasten_removals();
    if is_archived {
        harness.start_archiving().await?;
    }
    let mut history = AgingStore {
        harness: &harness,
        is_archived,
        games: 0,
    };
    let per_round = guesses / ROUNDS;
    history.play(1, per_round).await?;
    let young = history.time_new_games().await?;
    history.play(ROUNDS - 1, per_round).await?;
    let old = history.time_new_games().await?;

    server.restart().await?;
    sleep(QUIESCE).await;
    let streams = server.store().join("jetstream/$G/streams");
    let guess_bytes = bytes_in(&streams.join(harness.js.names().stream(Stream::Guesses)))?;
    Ok(AgeFigures {
        is_archived,
        guesses: [per_round, per_round * ROUNDS],
        times: [young, old],
        memory_mib: process::memory(server.pid(), "VmRSS:"),
        disk_mib: (bytes_in(&streams)? - guess_bytes) as f64 / f64::from(1 << 20),
    })
}

struct AgingStore<'a> {
    harness: &'a Harness,
    is_archived: bool,
    /// How many games have been created, which is also the next game's number.
    games: u64,
}

impl AgingStore<'_> {
    /// Plays and settles rounds of games, and waits until they are archived, if they are to be.
    async fn play(&mut self, rounds: u64, per_round: u64) -> Result<()> {
        let (harness, js) = (self.harness, &self.harness.js);
        let mut worker = harness.start_worker().await?;
        for _ in 0..rounds {
            let games = self.games..self.games + CONCURRENT_GAMES;
            self.games = games.end;
            load::create_games(harness, games.clone()).await?;
            let guess = |n| {
                load::in_game(
                    n,
                    games.start + n % CONCURRENT_GAMES,
                    n / CONCURRENT_GAMES / GUESSES_EACH,
                )
            };
            let outcomes = progress::outcomes_ever(js).await? + per_round;
            load::publish(js, (0..per_round).map(guess)).await?;
            progress::drained(js, outcomes, std::slice::from_mut(&mut worker)).await?;
            load::settle_games(harness, games).await?;
        }
        if self.is_archived {
            progress::await_messages(js, Stream::Results, 0).await?;
        }
        worker.stop().await
    }

    /// Times several new games, each on a freshly started worker, and returns the medians.
    async fn time_new_games(&mut self) -> Result<Times> {
        let mut all = Vec::new();
        for _ in 0..NEW_GAMES {
            all.push(self.time_new_game().await?);
        }
        let median = |at: usize| Percentiles::of(all.iter().map(|times| times[at])).p50;
        Ok(Times {
            board: median(0),
            history: median(1),
            settlement: median(2),
            status: median(3),
            worker_start: median(4),
            takeover: median(5),
        })
    }

    /// In the order of the fields of [`Times`].
    async fn time_new_game(&mut self) -> Result<[Duration; 6]> {
        let (harness, js, client) = (self.harness, &self.harness.js, &self.harness.client);
        let number = self.games;
        let id = load::game_id(number);
        self.games += 1;
        let worker = harness.start_worker().await?;
        load::create_games(harness, number..number + 1).await?;
        worker.stop().await?;
        let outcomes = progress::outcomes_ever(js).await? + NEW_GUESSES;
        load::publish(js, (0..NEW_GUESSES).map(|n| load::in_game(n, number, n))).await?;

        // A worker has started once it has scored what was waiting.
        let began = Instant::now();
        let mut worker = harness.spawn_worker()?;
        progress::drained(js, outcomes, std::slice::from_mut(&mut worker)).await?;
        let worker_start = began.elapsed();

        client.game(&id).await?;
        let (board, shown) = timed(client.board(&id, Page::default())).await?;
        ensure!(shown.players == NEW_GUESSES, "a board lacks players");
        let history = client.game_history(&id, HistoryOrder::Oldest, Page::default());
        let (history, shown) = timed(history).await?;
        ensure!(shown.total == NEW_GUESSES, "a history lacks guesses");
        let status = self.time_status()?;

        let standby = harness.spawn_worker()?;
        progress::await_ready(js, 2).await?;
        drop(worker);
        let guess = load::in_game(NEW_GUESSES, number, 0);
        let (takeover, _) = timed(client.guess_bytes(guess)).await?;
        let (settlement, ()) = timed(load::settle_games(harness, number..number + 1)).await?;
        standby.stop().await?;
        Ok([board, history, settlement, status, worker_start, takeover])
    }

    fn time_status(&self) -> Result<Duration> {
        let began = Instant::now();
        let exit = self.harness.command(&["status"]).status()?;
        ensure!(exit.success(), "`status` failed");
        Ok(began.elapsed())
    }
}

fn bytes_in(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        bytes += match entry.metadata()? {
            file if file.is_file() => file.len(),
            _ => bytes_in(&entry.path())?,
        };
    }
    Ok(bytes)
}

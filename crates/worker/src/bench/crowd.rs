//! What one very large game takes: half a million players with the longest names, who all share the
//! pool. It is played, settled, loaded again, exported, backed up and restored.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{NewGame, Page};
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::harness::Harness;
use super::percentiles::Percentiles;
use super::process::{self, MeasuredProcess};
use super::{load, progress, solve};

const PLAYERS: u64 = 500_000;
const NAME_BYTES: usize = 256;
const ID_BYTES: usize = 36;

/// The guesses are paced at 20,000 a second, as outrunning the referee would delay every game.
const SLICE: usize = 500;
const SLICE_EVERY: Duration = Duration::from_millis(25);

/// The large game's number. Small games take the following numbers, and one is solved every
/// `SOLVE_EVERY`.
const CROWD: u64 = 0;
const SOLVE_EVERY: Duration = Duration::from_millis(100);

const POLL: Duration = Duration::from_millis(5);

#[derive(Serialize)]
pub struct CrowdFigures {
    pub players: u64,
    /// From a small game's solution to its settlement, while the large one is played and settled.
    pub others: Percentiles,
    /// By step.
    pub steps: BTreeMap<&'static str, StepCost>,
}

#[derive(Serialize)]
pub struct StepCost {
    pub seconds: f64,
    /// The peak of the worker, or of the command.
    pub memory_mib: Option<f64>,
}

impl StepCost {
    fn since(began: Instant, memory_mib: Option<f64>) -> Self {
        let seconds = began.elapsed().as_secs_f64();
        Self {
            seconds,
            memory_mib,
        }
    }
}

pub async fn measure(harness: &Harness) -> Result<CrowdFigures> {
    harness.reset().await?;
    let mut steps = BTreeMap::new();
    let mut worker = harness.start_worker().await?;
    let began = Instant::now();
    let others = play(harness, &mut worker).await?;
    steps.insert("play", StepCost::since(began, worker.peak_memory()));
    worker.stop().await?;
    steps.insert("load", load_again(harness).await?);

    let folder = tempfile::tempdir()?;
    let backup = folder.path().join("backup");
    let (game, backup) = (load::game_id(CROWD), backup.to_string_lossy());
    steps.insert(
        "export",
        run(harness, &["game", "export", game.as_str()]).await?,
    );
    steps.insert("backup", run(harness, &["backup", &backup]).await?);
    harness.clear().await?;
    steps.insert("restore", run(harness, &["restore", &backup]).await?);
    load_again(harness).await?;
    Ok(CrowdFigures {
        players: PLAYERS,
        others: Percentiles::of(others),
        steps,
    })
}

/// Plays and settles the game. Returns how long each small one took to settle meanwhile.
async fn play(harness: &Harness, worker: &mut MeasuredProcess) -> Result<Vec<Duration>> {
    let id = load::game_id(CROWD);
    let mut game = NewGame::new(id.clone());
    (game.secret, game.pool) = (
        Some(serde_json::from_str(r#"["A","B","C","D","E","F"]"#)?),
        Some(PLAYERS),
    );
    harness.client.create_game(&game).await?;

    let has_settled = Cell::new(false);
    let large = async {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |bytes| String::from_iter((0..bytes).map(|_| random.alphanumeric()));
        let guess = |_| {
            let (guess_id, player) = (text(ID_BYTES), text(NAME_BYTES));
            format!(r#"{{"id":"{guess_id}","game":"{id}","player":"{player}","guess":"BACDEF"}}"#)
                .into()
        };
        let mut guesses = (0..PLAYERS).map(guess).peekable();
        let mut ticks = interval(SLICE_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while guesses.peek().is_some() {
            ticks.tick().await;
            load::publish(&harness.js, guesses.by_ref().take(SLICE)).await?;
        }
        harness.client.close_game(&id).await?;
        let results = harness.expected_results(PLAYERS);
        progress::drained(&harness.js, results, std::slice::from_mut(worker)).await?;
        has_settled.set(true);
        anyhow::Ok(())
    };
    let small = async {
        let mut times = Vec::new();
        for game in (CROWD + 1..).take_while(|_| !has_settled.get()) {
            load::create_games(harness, game..game + 1).await?;
            times.push(solve::solve(harness, game).await?);
            sleep(SOLVE_EVERY).await;
        }
        Ok(times)
    };
    Ok(tokio::try_join!(large, small)?.1)
}

/// Times a new worker from its start until it returns the last row of the final board.
async fn load_again(harness: &Harness) -> Result<StepCost> {
    let began = Instant::now();
    let worker = harness.start_worker().await?;
    let last = Page {
        limit: Some(1),
        offset: Some(PLAYERS - 1),
    };
    let board = harness.client.board(&load::game_id(CROWD), last).await?;
    let is_paid = board.rows.first().is_some_and(|row| row.amount == Some(1));
    ensure!(is_paid, "the last player is not paid their share");
    let step = StepCost::since(began, worker.peak_memory());
    worker.stop().await?;
    Ok(step)
}

async fn run(harness: &Harness, arguments: &[&str]) -> Result<StepCost> {
    let began = Instant::now();
    let mut command = tokio::process::Command::from(harness.command(arguments));
    let mut child = command.kill_on_drop(true).spawn()?;
    let mut peak = None;
    loop {
        // Sample while the process runs, as its peak cannot be read once it has exited.
        peak = child.id().and_then(process::peak_memory).or(peak);
        if let Some(exit) = child.try_wait()? {
            ensure!(exit.success(), "`{}` failed", arguments.join(" "));
            return Ok(StepCost::since(began, peak));
        }
        sleep(POLL).await;
    }
}

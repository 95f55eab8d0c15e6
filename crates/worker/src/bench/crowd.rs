//! What one very large game takes: half a million players with the longest names, who all share the
//! pool. It is played, settled, loaded again, exported, backed up and restored.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use scoring_client::{NewGame, Page};
use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::contender::{self, Contender};
use super::site::Site;
use super::spread::Spread;
use super::{load, progress, solve};

const PLAYERS: u64 = 500_000;
const NAME_BYTES: usize = 256;
const ID_BYTES: usize = 36;

/// That is 20,000 guesses a second. A flood that outran the referee would make every game wait.
const SLICE: usize = 500;
const SLICE_EVERY: Duration = Duration::from_millis(25);

/// The large game. Small ones come after it, and one is solved this often.
const CROWD: u64 = 0;
const SOLVE_EVERY: Duration = Duration::from_millis(100);

const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(Serialize)]
pub struct Figures {
    pub players: u64,
    /// From a small game's solution to its settlement, while the large one is played and settled.
    pub others: Spread,
    /// By step.
    pub steps: BTreeMap<&'static str, Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub seconds: f64,
    /// The peak of the worker, or of the command.
    pub memory_mib: Option<f64>,
}

impl Step {
    fn since(began: Instant, memory_mib: Option<f64>) -> Self {
        let seconds = began.elapsed().as_secs_f64();
        Self {
            seconds,
            memory_mib,
        }
    }
}

pub async fn measure(site: &Site) -> Result<Figures> {
    site.reset().await?;
    let mut steps = BTreeMap::new();
    let mut worker = site.start_worker().await?;
    let began = Instant::now();
    let others = play(site, &mut worker).await?;
    steps.insert("play", Step::since(began, worker.peak_memory()));
    worker.stop().await?;
    steps.insert("load", load_again(site).await?);

    let folder = tempfile::tempdir()?;
    let backup = folder.path().join("backup");
    let (game, backup) = (load::game_id(CROWD), backup.to_string_lossy());
    steps.insert(
        "export",
        run(site, &["game", "export", game.as_str()]).await?,
    );
    steps.insert("backup", run(site, &["backup", &backup]).await?);
    site.clear().await?;
    steps.insert("restore", run(site, &["restore", &backup]).await?);
    load_again(site).await?;
    Ok(Figures {
        players: PLAYERS,
        others: Spread::of(others),
        steps,
    })
}

/// Plays and settles the game. Returns how long each small one took to settle meanwhile.
async fn play(site: &Site, worker: &mut Contender) -> Result<Vec<Duration>> {
    let id = load::game_id(CROWD);
    let mut game = NewGame::new(id.clone());
    (game.secret, game.pool) = (
        Some(serde_json::from_str(r#"["A","B","C","D","E","F"]"#)?),
        Some(PLAYERS),
    );
    site.client.create_game(&game).await?;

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
            load::publish(&site.js, guesses.by_ref().take(SLICE)).await?;
        }
        site.client.close_game(&id).await?;
        let subjects = if site.skips_subjects { 0 } else { PLAYERS };
        progress::drained(&site.js, subjects, std::slice::from_mut(worker)).await?;
        has_settled.set(true);
        anyhow::Ok(())
    };
    let small = async {
        let mut times = Vec::new();
        for game in (CROWD + 1..).take_while(|_| !has_settled.get()) {
            load::create_games(site, game..game + 1).await?;
            times.push(solve::solve(site, game).await?);
            sleep(SOLVE_EVERY).await;
        }
        Ok(times)
    };
    Ok(tokio::try_join!(large, small)?.1)
}

/// Has a new worker give the last row of the final board.
async fn load_again(site: &Site) -> Result<Step> {
    let began = Instant::now();
    let worker = site.start_worker().await?;
    let last = Page {
        limit: Some(1),
        offset: Some(PLAYERS - 1),
    };
    let board = site.client.board(&load::game_id(CROWD), last).await?;
    let is_paid = board.rows.first().is_some_and(|row| row.amount == Some(1));
    ensure!(is_paid, "the last player is not paid their share");
    let step = Step::since(began, worker.peak_memory());
    worker.stop().await?;
    Ok(step)
}

async fn run(site: &Site, arguments: &[&str]) -> Result<Step> {
    let began = Instant::now();
    let mut command = tokio::process::Command::from(site.command(arguments));
    let mut child = command.kill_on_drop(true).spawn()?;
    let mut peak = None;
    loop {
        // A process that has ended no longer tells.
        peak = child.id().and_then(contender::peak_memory).or(peak);
        if let Some(exit) = child.try_wait()? {
            ensure!(exit.success(), "`{}` failed", arguments.join(" "));
            return Ok(Step::since(began, peak));
        }
        sleep(LOOK_EVERY).await;
    }
}

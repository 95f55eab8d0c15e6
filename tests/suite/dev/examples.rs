//! The example rooms pass under `worker dev --chaos`, and a naive one does not.

use std::path::Path;

use futures_util::future::join_all;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::strikes;
use crate::outside::{python_example, rust_example, setting};
use crate::support::{PATIENCE, Ran, WORKER, command, isolated, run_within};

const SEEDS: std::ops::RangeInclusive<u64> = 1..=20;

/// How many buses all of these tests have at once. A run mostly waits for what a fault has taken,
/// but too many would starve each other.
static BUSES: Semaphore = Semaphore::const_new(10);

async fn run_in_turn(command: &mut Command) -> Ran {
    let _turn = BUSES.acquire().await.unwrap();
    run_within(3 * PATIENCE, command, "").await
}

async fn for_every_seed(check: impl AsyncFn(u64)) {
    join_all(SEEDS.map(|seed| check(seed))).await;
}

/// The one command that a service's CI needs.
async fn under_chaos(seed: u64, program: &[String]) -> Ran {
    let mut dev = command(&["dev", "--chaos", "--roles", "--json", "--port", "0"]);
    dev.args(["--http", "127.0.0.1:0", "--seed", &seed.to_string(), "--"]);
    run_in_turn(dev.args(program)).await.exits(0)
}

#[tokio::test]
#[ignore = "needs Node, and SCORING_PYTHON, a Python that has pytest"]
async fn the_books_balance_in_python_and_in_javascript() {
    // As the guide's workflow runs it, which starts faster than pytest does.
    let program = python_example("test_paid_room.py");
    for_every_seed(async |seed| {
        let tally = strikes(&under_chaos(seed, &program).await);
        for fault in [
            "lose-replies",
            "kill-workers",
            "break-connections",
            "restart-server",
        ] {
            assert_ne!(tally[fault], 0, "{fault}, seed {seed}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the examples built, as a plain `cargo test` leaves them"]
async fn the_rust_room_pays_once() {
    for_every_seed(async |seed| {
        let ran = under_chaos(seed, &rust_example("paid_room")).await;
        let paid = Vec::from_iter(ran.out.lines().filter(|line| line.starts_with("pay ")));
        assert_eq!(
            paid,
            [
                "pay ada 90 as prize",
                "pay bob 30 as prize",
                "pay eve 36 as clips"
            ]
        );
        assert_eq!(strikes(&ran)["repeat-settlements"], 1, "{}", ran.out);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Node, and SCORING_PYTHON, a Python that has pytest"]
async fn pytest_passes_the_rooms_and_catches_a_naive_one() {
    let installed = Path::new(WORKER).parent().unwrap().display();
    let mut pytest = isolated(setting("SCORING_PYTHON"));
    pytest
        .args(["-m", "pytest", "-p", "no:cacheprovider"])
        .current_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../examples/python"
        ))
        .env("PATH", format!("{installed}:{}", setting("PATH")))
        // The guide needs no plugin, and those that happen to be installed are slow to load.
        .env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    run_in_turn(&mut pytest).await.exits(0).says("2 passed");
}

//! The example services pass under `worker dev --chaos`, and their naive variants do not.

use std::path::Path;

use futures_util::future::join_all;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::strikes;
use crate::outside::{python_example, rust_example, setting};
use crate::support::{Ran, WORKER, command, isolated, run};

const SEEDS: std::ops::RangeInclusive<u64> = 1..=20;

/// How many buses all of these tests have at once. A run mostly waits for what a fault has taken,
/// but too many would starve each other.
static BUSES: Semaphore = Semaphore::const_new(12);

async fn run_in_turn(command: &mut Command) -> Ran {
    let _turn = BUSES.acquire().await.unwrap();
    run(command, "").await
}

async fn for_every_seed(check: impl AsyncFn(u64)) {
    join_all(SEEDS.map(|seed| check(seed))).await;
}

/// The one command that a service's CI needs.
async fn under_chaos(seed: u64, program: &[String]) -> Ran {
    let mut dev = command(&["dev", "--chaos", "--roles", "--json", "--port", "0"]);
    dev.args(["--http", "off", "--seed", &seed.to_string(), "--"]);
    let ran = run_in_turn(dev.args(program)).await.exits(0);
    let tally = strikes(&ran);
    let mut counts = tally.as_object().unwrap().values();
    assert!(counts.any(|count| count != 0), "seed {seed} did nothing");
    ran
}

fn money(ran: &Ran) -> Vec<&str> {
    let is_money = |line: &&str| line.starts_with("pay ") || line.starts_with("refund ");
    let mut money: Vec<_> = ran.out.lines().filter(is_money).collect();
    money.sort_unstable();
    money
}

async fn a_blind_game_pays_its_pool(program: &[String]) {
    for_every_seed(async |seed| {
        let ran = under_chaos(seed, program).await;
        let amount = |line: &str| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap();
        let amounts: Vec<_> = money(&ran).into_iter().map(amount).collect();
        assert_eq!(amounts, [384, 616], "{}", ran.out);
    })
    .await;
}

async fn two_rooms_pay_and_refund_once(program: &[String]) {
    let expected = [
        "pay 150 to ada",
        "pay 50 to bob",
        "refund 20 to ada (too_few_players)",
    ];
    for_every_seed(async |seed| {
        let ran = under_chaos(seed, program).await;
        assert_eq!(money(&ran), expected, "{}", ran.out);
        assert_eq!(strikes(&ran)["repeat-settlements"], 2, "{}", ran.out);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py"]
async fn the_python_game_service_passes() {
    a_blind_game_pays_its_pool(&python_example("game_service.py")).await;
}

#[tokio::test]
#[ignore = "needs the examples built, as a plain `cargo test` leaves them"]
async fn the_rust_game_service_passes() {
    a_blind_game_pays_its_pool(&rust_example("game_service")).await;
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py"]
async fn the_python_golden_room_passes() {
    two_rooms_pay_and_refund_once(&python_example("golden_room.py")).await;
}

#[tokio::test]
#[ignore = "needs the examples built, as a plain `cargo test` leaves them"]
async fn the_rust_golden_room_passes() {
    two_rooms_pay_and_refund_once(&rust_example("golden_room")).await;
}

/// Runs those of the guide's tests whose names have `filter` in them.
fn pytest(filter: &str, seed: u64) -> Command {
    let installed = Path::new(WORKER).parent().unwrap().display();
    let mut pytest = isolated(setting("SCORING_PYTHON"));
    pytest
        .args(["-m", "pytest", "-p", "no:cacheprovider", "-k", filter])
        .current_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../examples/python"
        ))
        .env("PATH", format!("{installed}:{}", setting("PATH")))
        // The guide needs no plugin, and those that happen to be installed are slow to load.
        .env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        .env("SEEDS", seed.to_string());
    pytest
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py and pytest"]
async fn the_arcade_passes() {
    // As the guide's workflow runs it, which starts faster than pytest does.
    let program = python_example("test_arcade.py");
    let every_seed = for_every_seed(async |seed| drop(under_chaos(seed, &program).await));
    let mut from_pytest = pytest("books_balance", 1);
    let (ran, ()) = tokio::join!(run_in_turn(&mut from_pytest), every_seed);
    ran.exits(0).says("1 passed");
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py and pytest"]
async fn each_naive_arcade_works_on_a_healthy_bus_and_fails_under_chaos() {
    let variants = [
        "PaysOnEachDelivery",
        "MakesNewIdOnRetry",
        "ReliesOnLiveSubject",
    ];
    let check = async |variant| {
        let ran = run_in_turn(&mut pytest(variant, 1)).await;
        ran.exits(0).says("2 passed");
    };
    join_all(variants.map(check)).await;
}

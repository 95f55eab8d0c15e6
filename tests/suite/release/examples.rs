//! The last release's examples run against today's worker. The Rust ones are built against today's
//! crates.

use std::path::PathBuf;

use super::{Release, prepared};
use crate::support::{Ran, command, run};

fn rust(example: &str) -> Vec<PathBuf> {
    vec![prepared("SCORING_RELEASE_EXAMPLES", example)]
}

fn python(example: &str) -> Vec<PathBuf> {
    let script = Release::LAST.path("source/examples/python").join(example);
    vec![Release::LAST.path("python/bin/python"), script]
}

/// Runs a program with no more than the rights of the role `game`.
async fn run_as_game(program: Vec<PathBuf>) -> Ran {
    let mut dev = command(&["dev", "--roles", "--port", "0", "--http", "off", "--"]);
    run(dev.args(program), "").await
}

async fn run_to_its_end(program: Vec<PathBuf>) -> Ran {
    run_as_game(program).await.exits(0)
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_guess_is_scored() {
    let ran = run_to_its_end(python("guess.py")).await;
    ran.says(r#""total": 560"#);
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_game_services_pay_a_blind_game() {
    let verified = [
        (python("game_service.py"), "commitment verified"),
        (rust("game_service"), "matches the commitment: true"),
    ];
    for (program, verdict) in verified {
        let ran = run_to_its_end(program).await;
        ran.says(verdict).says("pay 616").says("pay 384");
    }
}

/// Both play past `max_attempts` on purpose, and so meet a break that the changelog names.
#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_golden_rooms_play_until_a_player_has_no_attempts_left() {
    for program in [python("golden_room.py"), rust("golden_room")] {
        let ran = run_as_game(program).await.exits(1);
        ran.says("counted; the pool is 180")
            .says("no_attempts_left");
    }
}

/// The program asserts that itself.
#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_arcade_balances_its_books() {
    run_to_its_end(python("test_arcade.py")).await;
}

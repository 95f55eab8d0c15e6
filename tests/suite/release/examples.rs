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

/// Runs a program to a successful end, with no more than the rights of the role `game`.
async fn run_to_its_end(program: Vec<PathBuf>) -> Ran {
    let mut dev = command(&["dev", "--roles", "--port", "0", "--http", "off", "--"]);
    run(dev.args(program), "").await.exits(0)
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

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_golden_rooms_pay_and_refund() {
    for program in [python("golden_room.py"), rust("golden_room")] {
        run_to_its_end(program)
            .await
            .says("pay 150 to ada")
            .says("pay 50 to bob")
            .says("refund 20 to ada (too_few_players)");
    }
}

/// The program asserts that itself.
#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_arcade_balances_its_books() {
    run_to_its_end(python("test_arcade.py")).await;
}

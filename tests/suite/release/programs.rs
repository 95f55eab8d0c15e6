//! Programs that were written against the release, run against the current worker.
//!
//! `.ci/release` builds the Rust ones twice. Built against the release, they stand for a program
//! that is already deployed. Built against the current crates, they stand for an upgraded one.

use tokio::process::Command;

use super::{Version, folder, in_release};
use crate::support::{Bus, Ran, isolated, run};

fn rust(name: &str, built_against: Version) -> Command {
    let build = match built_against {
        Version::Released => "released/bin",
        Version::Current => "current/bin",
    };
    let path = folder("SCORING_RELEASE_PROGRAMS").join(build).join(name);
    assert!(path.exists(), "no {}; run .ci/release", path.display());
    isolated(path)
}

fn python(example: &str) -> Command {
    let mut command = isolated(in_release("python/bin/python"));
    command.arg(in_release("source/examples/python").join(example));
    command
}

/// Runs a program to a successful end, on a new server with one worker.
async fn run_against(worker: Version, mut program: Command) -> Ran {
    let bus = Bus::start().await;
    let _worker = worker.worker(&bus).await;
    run(program.env("NATS_URL", &bus.url), "").await.exits(0)
}

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn the_rust_example_runs_a_game() {
    for built_against in Version::BOTH {
        run_against(Version::Current, rust("game_service", built_against))
            .await
            .says("pay 616")
            .says("pay 384")
            .says("matches the commitment: true")
            .says("in 1 attempts");
    }
}

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn the_python_examples_score_a_guess_and_run_a_game() {
    let ran = run_against(Version::Current, python("guess.py")).await;
    assert_eq!(ran.lines()[0]["total"], 560);

    run_against(Version::Current, python("game_service.py"))
        .await
        .says("commitment verified")
        .says("pay 616")
        .says("pay 384");
}

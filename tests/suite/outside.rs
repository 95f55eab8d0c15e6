//! Checks that need more than a fresh clone has. `.ci/run` supplies it and runs them.

use serde_json::Value;
use tokio::process::Command;

use crate::operations::accounts::with_roles;
use crate::support::{Bus, isolated, run};

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}"))
}

#[tokio::test]
#[ignore = "needs SCORING_VECTORS, a folder of cases from the games' own programs"]
async fn the_games_own_vectors_match_through_the_bus() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    for file in ["codemojex", "distance-wordle"] {
        let text = std::fs::read_to_string(format!("{}/{file}.jsonl", setting("SCORING_VECTORS")))
            .unwrap();
        let cases: Vec<Value> = text
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        let messages: String = cases
            .iter()
            .map(|case| format!("{}\n", case["message"]))
            .collect();
        let results = bus
            .cli(&["submit", "--json"], &messages)
            .await
            .exits(0)
            .lines();
        assert_eq!((cases.len(), results.len()), (300, 300));
        for (case, result) in cases.iter().zip(results) {
            for (key, expected) in case["expect"].as_object().unwrap() {
                assert_eq!(&result[key], expected, "{key} of {}", case["message"]);
            }
        }
    }
    assert_eq!(bus.count("RESULTS").await, 600);
}

/// The words that run an example.
pub fn python_example(name: &str) -> Vec<String> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/python");
    vec![setting("SCORING_PYTHON"), format!("{folder}/{name}")]
}

pub fn rust_example(name: &str) -> Vec<String> {
    let examples = std::path::Path::new(crate::support::WORKER).with_file_name("examples");
    vec![examples.join(name).display().to_string()]
}

fn python(example: &str, url: &str) -> Command {
    let words = python_example(example);
    let mut command = isolated(&words[0]);
    command.args(&words[1..]).env("NATS_URL", url);
    command
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py"]
async fn a_python_program_publishes_a_guess_and_reads_its_result() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    assert_eq!(
        run(&mut python("guess.py", &bus.url), "")
            .await
            .exits(0)
            .lines()[0]["total"],
        560
    );
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py"]
async fn the_python_program_needs_no_more_than_the_game_role() {
    let (server, _worker) = with_roles().await;
    let run_as = async |user: &str| {
        let mut program = python("guess.py", server.url());
        program
            .env("NATS_USER", user)
            .env("NATS_PASSWORD", format!("p{user}"))
            .env("NATS_JS_DOMAIN", "scoring");
        run(&mut program, "").await
    };
    run_as("game").await.exits(0).says("560");
    let denied = run_as("reader").await.exits(3);
    denied.says("permissions violation for publish to \"scoring.");
}

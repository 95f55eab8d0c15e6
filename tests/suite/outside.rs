//! Checks that need more than a fresh clone has. `.ci/run` supplies it and runs them.

use serde_json::{Value, json};

use tokio::process::Command;

use crate::games;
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

fn against(url: &str, words: &[String]) -> Command {
    let mut command = isolated(&words[0]);
    command.args(&words[1..]).env("NATS_URL", url);
    command
}

fn python(example: &str, url: &str) -> Command {
    against(url, &python_example(example))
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
async fn the_python_game_service_runs_a_game() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    run(&mut python("game_service.py", &bus.url), "")
        .await
        .exits(0)
        .says("pay");
    assert_eq!(bus.count("SETTLEMENTS").await, 1);
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py"]
async fn the_python_programs_need_no_more_than_the_game_role() {
    let (server, _worker) = with_roles().await;
    let run_as = async |user: &str, example| {
        let mut program = python(example, server.url());
        program
            .env("NATS_USER", user)
            .env("NATS_PASSWORD", format!("p{user}"))
            .env("NATS_JS_DOMAIN", "scoring");
        run(&mut program, "").await
    };
    run_as("game", "guess.py").await.exits(0).says("560");
    run_as("game", "game_service.py")
        .await
        .exits(0)
        .says("pay ");
    for example in ["guess.py", "game_service.py"] {
        let ran = run_as("reader", example).await;
        ran.exits(3)
            .says("permissions violation for publish to \"scoring.");
    }
}

fn rust(example: &str, url: &str) -> Command {
    against(url, &rust_example(example))
}

#[tokio::test]
#[ignore = "needs the examples built, as a plain `cargo test` leaves them"]
async fn the_rust_game_service_runs_a_game() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let ran = run(&mut rust("game_service", &bus.url), "").await.exits(0);
    ran.says("pay 616")
        .says("pay 384")
        .says("matches the commitment: true")
        .says("in 1 attempts");
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has nats-py"]
async fn the_python_golden_room_pays_and_refunds_under_the_game_role() {
    runs_two_rooms(|url| python("golden_room.py", url)).await;
}

#[tokio::test]
#[ignore = "needs the examples built, as a plain `cargo test` leaves them"]
async fn the_rust_golden_room_pays_and_refunds_under_the_game_role() {
    runs_two_rooms(|url| rust("golden_room", url)).await;
}

async fn runs_two_rooms(example: impl Fn(&str) -> Command) {
    let (server, _worker) = with_roles().await;
    let operator = Bus::login(server.url(), "operator", "poperator").await;
    // More players than a page of the board has.
    let crowd: Vec<_> = (0..101).map(|number| format!("p{number:03}")).collect();
    let settings = json!({"min_players": 200, "metadata": {"fee": 1}});
    games::create(&operator, "crowd", settings).await;
    for player in &crowd {
        games::call(&operator, "crowd", player, player, "BACDEF").await;
    }
    let settlement = games::close(&operator, "crowd").await.to_string();
    // A settlement that is stored again is delivered again.
    let stored = operator.try_request("scoring.settled.again", settlement);
    assert!(stored.await.unwrap()["error"].is_null());

    let mut program = example(server.url());
    program
        .env("NATS_USER", "game")
        .env("NATS_PASSWORD", "pgame")
        .env("NATS_JS_DOMAIN", "scoring");
    let ran = run(&mut program, "").await.exits(0);
    let ran = ran
        .says("counted; the pool is 170")
        .says("ada has no attempts left; the pool is 180")
        .says("the clock runs until");
    let is_money = |line: &&str| line.starts_with("pay ") || line.starts_with("refund ");
    let mut money: Vec<_> = ran.out.lines().filter(is_money).collect();
    for player in crowd {
        let refund = format!("refund 1 to {player} (too_few_players)");
        let at = money.iter().position(|&line| line == refund);
        money.remove(at.expect(&refund));
    }
    money.sort_unstable();
    let expected = [
        "pay 150 to ada",
        "pay 50 to bob",
        "refund 20 to ada (too_few_players)",
    ];
    assert_eq!(money, expected);
    let payments = operator
        .must("CONSUMER.INFO.SCORING_SETTLEMENTS.payments", Value::Null)
        .await;
    assert_eq!(payments["ack_floor"]["stream_seq"], 4);
}

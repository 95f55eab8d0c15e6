//! How `worker dev` starts and ends, and what its exit code says.

use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;
use serde_json::json;

use super::Dev;
use crate::support::{Ran, WORKER, command, guess, run, until};

async fn dev(arguments: &[&str]) -> Ran {
    let mut dev = command(&["dev", "--port", "0", "--workers", "1"]);
    run(dev.args(arguments), "").await
}

#[tokio::test]
async fn a_command_is_given_the_bus_and_decides_the_exit_code() {
    let submit = ["--roles", "--", WORKER, "submit", "--secret", "ABCDEF"];
    let with_guess = |code| [&submit[..], &["--guess", code]].concat();
    dev(&with_guess("ABCDEF")).await.exits(0).says("solved");
    let ran = dev(&with_guess("ABC")).await.exits(1);
    ran.says("invalid_guess").says("the command failed");
    let ran = dev(&["--", "/no/such/program"]).await.exits(2);
    ran.says("cannot run \"/no/such/program\"");
}

#[tokio::test]
async fn the_settings_of_another_server_reach_neither_the_workers_nor_the_command() {
    let other_server = TcpListener::bind("127.0.0.1:0").unwrap();
    other_server.set_nonblocking(true).unwrap();
    let address = other_server.local_addr().unwrap();
    let mut dev = command(&["dev", "--port", "0", "--chaos", "--faults", "drop-live"]);
    dev.args(["--", WORKER, "status"])
        .env("NATS_URL", format!("nats://{address}"))
        .env("NATS_CREDS", "/no/such/file")
        .env("NATS_JS_DOMAIN", "production")
        .env("SCORING_REPLICAS", "3")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"));
    run(&mut dev, "").await.exits(0);
    assert!(other_server.accept().is_err(), "it was dialled");
}

#[tokio::test]
async fn a_finding_in_the_store_fails_a_run_under_chaos() {
    let dev = Dev::start(&["--chaos", "--faults", "drop-live"]).await;
    let bus = dev.bus().await;
    bus.publish(&guess("real", "ABCDEF")).await;
    let forged = json!({"id": "forged", "total": 600}).to_string();
    let stored = bus.try_request("scoring.results._.forged", forged).await;
    assert!(stored.unwrap()["error"].is_null());
    let ran = dev.stop().await.exits(1);
    ran.says("scoring.results._.forged")
        .says("no fault has struck");
}

#[tokio::test]
async fn a_run_under_chaos_that_no_service_took_part_in_fails() {
    let ran = dev(&["--chaos", "--", "true"]).await;
    ran.exits(1).says("no service connected");
}

/// The script inherits the pipe that `run` reads to its end, so this hangs if `sleep` lives on.
#[tokio::test]
async fn a_stop_reaches_what_the_command_has_started() {
    let ran = dev(&["--", "sh", "-c", "sleep 200 & kill $PPID; wait"]).await;
    ran.exits(1).says("the command was stopped");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_kill_takes_the_command_too() {
    let scratch = tempfile::tempdir().unwrap();
    let script = "echo started; kill -9 $PPID; exec sleep 200";
    let mut dev = command(&["dev", "--port", "0", "--", "sh", "-c", script]);
    let ran = run(dev.env("TMPDIR", scratch.path()), "").await;
    ran.exits(-1).says("started");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_kill_leaves_no_server_and_no_worker_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = command(&["dev", "--json", "--port", "0", "--http", "127.0.0.1:0"]);
    // It has no time to remove its store.
    let mut dev = Dev::from(command.env("TMPDIR", scratch.path())).await;
    let ports = [dev.port("url"), dev.port("page")];
    let is_open = |&port: &u16| TcpStream::connect(("127.0.0.1", port)).is_ok();
    assert!(ports.iter().all(is_open));
    dev.process.signal(Signal::SIGKILL);
    dev.process.exit().await;
    until("they have gone", async || !ports.iter().any(is_open)).await;
}

#[tokio::test]
async fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for chaos in [&[][..], &["--chaos"]] {
        let ran = run(command(&["dev", "--port", &port]).args(chaos), "").await;
        ran.exits(3)
            .says(&format!("cannot serve on 127.0.0.1:{port}"))
            .says("ddress already in use");
    }
}

#[tokio::test]
async fn faults_are_read_as_people_type_them() {
    let typed = [
        "--faults",
        "Drop-Live, kill_workers,",
        "repeat-guesses drop-live",
    ];
    let dev = Dev::start(&[&["--chaos"], &typed[..]].concat()).await;
    let expected = json!(["repeat-guesses", "drop-live", "kill-workers"]);
    assert_eq!(dev.ready["faults"], expected);
    let all = Dev::start(&["--chaos", "--faults", "ALL"]).await;
    assert_eq!(all.ready["faults"].as_array().unwrap().len(), 10);
    tokio::join!(dev.stop(), all.stop());
}

#[tokio::test]
async fn flags_that_would_leave_the_bus_calm_are_refused() {
    dev(&["--seed", "1"]).await.exits(2).says("need --chaos");
    let ran = dev(&["--chaos", "--faults", ","]).await.exits(2);
    ran.says("names no fault");
    let ran = dev(&["--chaos", "--faults", "drop-liv"]).await.exits(2);
    ran.says("drop-live");
}

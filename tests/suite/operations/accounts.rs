//! `worker accounts`, and what its file does on servers that are set up in other ways.

use nix::sys::signal::Signal;
use scoring_testbed::{Series, Server, series_server};
use serde_json::{Value, json};

use super::authentication::server;
use super::main_job::Shell;
use super::permissions::consume;
use crate::archives;
use crate::support::{Bus, Reloadable, Worker, free_port, guess, isolated};

pub const ACCOUNTS: &str = include_str!("../../../deploy/nats/accounts.conf");
pub const RELEASED_ACCOUNTS: &str = include_str!("../../fixtures/accounts-5ff5f3d.conf");

pub const ROLES: [&str; 5] = ["worker", "operator", "game", "reader", "support"];

/// Sets the variables for these users, such as `eu-game`. A password is `p` and the name.
pub fn passwords(users: &[&str]) -> String {
    let variable = |user: &str| user.to_uppercase().replace('-', "_");
    let line = |user: &&str| format!("SCORING_{}_PASSWORD: \"p{user}\"\n", variable(user));
    users.iter().map(line).collect()
}

/// A shell for one of the users of an accounts file.
pub fn shell_of(url: &str, namespace: &str, user: &str) -> Shell {
    let has_own_account = !user.ends_with("worker") && !user.ends_with("operator");
    Shell::with(&[
        ("NATS_URL", url),
        ("NATS_USER", user),
        ("NATS_PASSWORD", &format!("p{user}")),
        ("SCORING_NAMESPACE", namespace),
        (
            "NATS_JS_DOMAIN",
            if has_own_account { namespace } else { "" },
        ),
    ])
}

async fn login(url: &str, user: &str) -> Bus {
    Bus::login(url, user, &format!("p{user}")).await
}

/// Sets the default namespace up, and plays a game until it has paid ada.
async fn settle_by_roles(url: &str) -> Worker {
    let role = |user| shell_of(url, "scoring", user);
    role("operator").run("init --consumers").await.exits(0);
    let worker = role("worker").and(&[archives::HASTE]).worker("").await;
    role("game").settle_a_game("", "ada").await;
    worker
}

async fn accounts(flags: &str) -> String {
    Shell::with(&[])
        .run(&format!("accounts {flags}"))
        .await
        .exits(0)
        .out
}

#[tokio::test]
async fn the_file_in_deploy_is_what_the_command_prints() {
    let remedy = "run `worker accounts > deploy/nats/accounts.conf`";
    assert!(accounts("").await == ACCOUNTS, "{remedy}");
    assert!(accounts("--namespace scoring --namespace scoring").await == ACCOUNTS);
    // The server would keep an entry for every message that a worker reads.
    let mut settings = ACCOUNTS.lines().filter(|line| !line.contains('#'));
    assert!(!settings.any(|line| line.contains("allow_responses")));
}

#[tokio::test]
async fn namespaces_that_would_share_a_password_are_refused() {
    for names in ["eu-1,eu_1", "eu,EU"] {
        let ran = Shell::with(&[])
            .run(&format!("accounts --namespace {names}"))
            .await;
        ran.exits(2).says("would share");
    }
}

#[tokio::test]
async fn two_namespaces_run_side_by_side_and_apart() {
    let file = accounts("--namespace scoring --namespace 1-eu").await;
    let others = ROLES.map(|role| format!("1-eu-{role}"));
    let config = passwords(&ROLES) + &passwords(&others.each_ref().map(String::as_str)) + &file;
    let server = server(&config).await;
    let eu = |role| shell_of(server.url(), "1-eu", &format!("1-eu-{role}"));
    let in_eu = async {
        eu("operator").run("init --consumers").await.exits(0);
        let worker = eu("worker").worker("").await;
        eu("game").settle_a_game("", "bob").await;
        worker
    };
    let workers = tokio::join!(settle_by_roles(server.url()), in_eu);

    let support = shell_of(server.url(), "scoring", "support");
    support
        .run("game show G")
        .await
        .exits(0)
        .says("paid: ada 9");
    eu("support")
        .run("game show G")
        .await
        .exits(0)
        .says("paid: bob 9");
    for role in ROLES {
        let intruders = [
            shell_of(server.url(), "1-eu", role),
            shell_of(server.url(), "scoring", &format!("1-eu-{role}")),
        ];
        for intruder in intruders {
            intruder.run("result 0 --game G").await.exits(3);
        }
    }
    for (operator, name) in [("operator", "SCORING_"), ("1-eu-operator", "1-EU_")] {
        let operator = login(server.url(), operator).await;
        let names = operator.must("STREAM.NAMES", json!({})).await;
        let streams = names["streams"].as_array().unwrap();
        assert!(
            streams
                .iter()
                .all(|stream| stream.as_str().unwrap().contains(name))
        );
    }
    for worker in [workers.0, workers.1] {
        assert!(!worker.log().contains("no permission"), "{}", worker.log());
    }
}

#[tokio::test]
async fn consumers_can_acknowledge_in_the_long_form() {
    let flags = "feature_flags { js_ack_fc_v2: true }\n";
    let server = server(&(passwords(&ROLES) + flags + ACCOUNTS)).await;
    let url = server.url();
    let _worker = settle_by_roles(url).await;
    let submit = "submit --secret ABCDEF --guess BACDEF";
    shell_of(url, "scoring", "game").run(submit).await.exits(0);
    let operator = login(url, "operator").await;
    for (user, stream, consumer) in [
        ("game", "SCORING_SETTLEMENTS", "payments"),
        ("reader", "SCORING_RESULTS", "reader"),
    ] {
        let (_, ack) = consume(&login(url, user).await, &operator, stream, consumer).await;
        assert_eq!(ack.split('.').nth(4), Some(stream), "{ack}");
    }
    operator.drained().await;
}

#[tokio::test]
async fn a_worker_under_an_older_file_names_what_it_lacks_and_loses_nothing() {
    let old_passwords = passwords(&ROLES[..4]);
    let server = Reloadable::start(&(old_passwords.clone() + RELEASED_ACCOUNTS)).await;
    let url = format!("nats://127.0.0.1:{}", server.port);
    let role = |user| shell_of(&url, "scoring", user);
    role("operator").run("init --consumers").await.exits(0);
    let worker = Worker::spawn(&mut role("worker").command("run"));
    worker.logs("no permission to publish to").await;
    login(&url, "game")
        .await
        .publish(&guess("g", "BACDEF"))
        .await;

    server
        .reload(&(old_passwords + &accounts("--no-support").await))
        .await;
    let _worker = worker.scoring().await;
    role("game").settle_a_game("", "ada").await;
    role("game").run("result g").await.exits(0).says("560");
}

async fn a_worker_may_restart_a_consumer_that_is_beyond_its_stream(series: Series) {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let (config, url) = (
        folder.path().join("nats.conf"),
        format!("nats://127.0.0.1:{port}"),
    );
    std::fs::write(&config, passwords(&ROLES) + ACCOUNTS).unwrap();
    let start = async || {
        let server = Worker::spawn(
            isolated(series_server(series).unwrap())
                .args(["--addr", "127.0.0.1", "--port", &port.to_string()])
                .args(["--jetstream", "--store_dir"])
                .args([folder.path(), "--config".as_ref(), &config]),
        );
        server.logs("Server is ready").await;
        server
    };
    let pay = async || -> Value {
        let (game, operator) = (login(&url, "game").await, login(&url, "operator").await);
        consume(&game, &operator, "SCORING_SETTLEMENTS", "payments")
            .await
            .0
    };

    let mut server = start().await;
    let mut worker = settle_by_roles(&url).await;
    let paid = pay().await;
    worker.stop().await;
    server.signal(Signal::SIGINT);
    server.exit().await;
    let settlements = "jetstream/SCORING/streams/SCORING_SETTLEMENTS/msgs";
    std::fs::remove_dir_all(folder.path().join(settlements)).unwrap();

    let _server = start().await;
    let worker = shell_of(&url, "scoring", "worker").worker("").await;
    worker.logs("consumer payments is beyond the end").await;
    login(&url, "operator").await.settlement("G").await;
    assert_eq!(pay().await, paid);
    assert!(!worker.log().contains("no permission"), "{}", worker.log());
}

#[tokio::test]
async fn a_worker_may_restart_a_consumer_on_nats_2_9() {
    a_worker_may_restart_a_consumer_that_is_beyond_its_stream(Series::OLDEST).await;
}

#[tokio::test]
async fn a_worker_may_restart_a_consumer_on_nats_2_10() {
    a_worker_may_restart_a_consumer_that_is_beyond_its_stream(Series::MIDDLE).await;
}

#[tokio::test]
async fn a_worker_that_may_not_purge_goes_on_paying_and_archives_once_it_may() {
    let without_purges = ACCOUNTS.replace("STREAM.PURGE", "NOTHING");
    let server = Reloadable::start(&(passwords(&ROLES) + &without_purges)).await;
    let url = format!("nats://127.0.0.1:{}", server.port);
    let worker = settle_by_roles(&url).await;
    let operator = &login(&url, "operator").await;
    operator
        .must("CONSUMER.DELETE.SCORING_RESULTS.reader", json!({}))
        .await;
    archives::turn_on(operator).await;
    worker
        .logs("no permission to publish to $JS.API.STREAM.PURGE")
        .await;
    archives::settle(operator, "next", "classic", 5).await;

    server.reload(&(passwords(&ROLES) + ACCOUNTS)).await;
    archives::await_gone(operator, "G").await;
    shell_of(&url, "scoring", "game")
        .run("history G")
        .await
        .exits(0)
        .says("ada");
}

/// A server with the default namespace set up, and its worker.
pub async fn with_roles() -> (Server, Worker) {
    let server = server(&(passwords(&ROLES) + ACCOUNTS)).await;
    let role = |user| shell_of(server.url(), "scoring", user);
    role("operator").run("init --consumers").await.exits(0);
    let worker = role("worker").worker("").await;
    (server, worker)
}

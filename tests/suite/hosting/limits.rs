//! Accounts and servers with limits.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::StreamExt;
use nkeys::KeyPair;
use scoring_testbed::{Series, Server, series_server};
use serde_json::{Value, json};

use super::play_and_settle;
use crate::support::{Bus, Reloadable, Worker, command, guess, on_every_server, run};

on_every_server!(
    a_game_settles_on_a_limited_account,
    a_backup_moves_to_a_limited_account,
);

const MIB: u64 = 1 << 20;

const TIGHT_SERVER: &str = "max_ack_pending: 50, max_request_batch: 10";
const TIGHT_ACCOUNT: &str = "max_file: 100MB, max_mem: 0, max_bytes_required: true, \
    disk_max_stream_bytes: 12MB, max_streams: 6, max_consumers: 2, max_ack_pending: 40";

/// The user `blinkered` may not ask for the account's limits.
async fn limited(series: Series, of_server: &str, of_account: &str) -> (Server, Bus) {
    let config = format!(
        r#"jetstream {{ limits {{ {of_server} }} }}
        accounts {{ A {{ jetstream {{ {of_account} }}, users: [
            {{ user: owner, password: p }}
            {{ user: blinkered, password: p, permissions {{ publish {{ deny: "$JS.API.INFO" }} }} }}
        ] }} }}"#
    );
    let binary = series_server(series).unwrap();
    let server = Server::start(&binary, None, &config).await.unwrap();
    let bus = Bus::login(server.url(), "owner", "p").await;
    (server, bus)
}

async fn stream_count(bus: &Bus) -> Value {
    bus.must("INFO", Value::Null).await["streams"].take()
}

async fn a_game_settles_on_a_limited_account(series: Series) {
    let (_server, bus) = limited(series, TIGHT_SERVER, TIGHT_ACCOUNT).await;
    let (mut first, mut second) = tokio::join!(bus.worker(&[]), bus.worker(&[]));
    play_and_settle(&bus, "G").await;
    assert_eq!(bus.info("RESULTS").await["config"]["max_bytes"], 12 * MIB);
    assert_eq!(bus.consumer().await["config"]["max_ack_pending"], 40);
    bus.cli(&["audit"], "").await.exits(0);
    let steps = bus.cli(&["init", "--json"], "").await.exits(0).lines();
    assert!(steps.iter().all(|step| step["action"] == "keep"));
    tokio::join!(first.stop(), second.stop());
}

#[tokio::test]
async fn a_game_settles_where_no_temporary_consumer_is_allowed() {
    let (_server, bus) = limited(Series::CURRENT, TIGHT_SERVER, "max_consumers: 1").await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    // The server's own cap is known only from a refusal, and is no reason for a change each time.
    let steps = bus.cli(&["init", "--json"], "").await.exits(0).lines();
    assert!(steps.iter().all(|step| step["action"] == "keep"));
    assert_eq!(bus.consumer().await["config"]["max_ack_pending"], 50);
    let _worker = bus.worker(&[]).await;
    play_and_settle(&bus, "G").await;
    bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn a_consumer_that_limits_pulls_still_delivers_every_guess() {
    let bus = Bus::start().await;
    bus.cli(&["init"], "").await.exits(0);
    let mut config = bus.consumer().await["config"].take();
    config["max_batch"] = json!(3);
    config["max_bytes"] = json!(2000);
    config["max_expires"] = json!(200_000_000);
    let request = json!({"stream_name": "SCORING_JOURNAL", "config": config});
    bus.must("CONSUMER.CREATE.SCORING_JOURNAL.workers", request)
        .await;

    let mut larger_than_a_pull = guess("large", "ABCDEF");
    larger_than_a_pull["padding"] = json!("x".repeat(5000));
    bus.publish(&larger_than_a_pull).await;
    let worker = bus.worker(&[]).await;
    play_and_settle(&bus, "G").await;
    assert_eq!(bus.count("RESULTS").await, 301);
    assert!(!worker.log().contains("starting again"));
}

#[tokio::test]
async fn a_limit_that_is_in_the_way_is_named_before_anything_is_created() {
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    let backup = backup.to_str().unwrap();
    let source = Bus::start().await;
    source.cli(&["init"], "").await.exits(0);
    source.cli(&["backup", backup], "").await.exits(0);

    for (limits, words) in [
        ("max_streams: 5", "max_streams is 5, and needs to be 6 "),
        (
            "max_bytes_required: true, max_file: 2MB",
            "max_storage is 2097152, and needs to be 6291456 ",
        ),
        (
            "max_bytes_required: true, disk_max_stream_bytes: 1000",
            "storage_max_stream_bytes is 1000, and needs to be 1048576 ",
        ),
    ] {
        let (_server, bus) = limited(Series::CURRENT, "", limits).await;
        for arguments in [&["run"][..], &["init"], &["restore", backup]] {
            bus.cli(arguments, "").await.exits(3).says(words);
            assert_eq!(stream_count(&bus).await, 0);
        }
    }
}

#[tokio::test]
async fn a_size_that_the_account_cannot_give_is_refused() {
    let (_server, bus) = limited(Series::CURRENT, "", TIGHT_ACCOUNT).await;
    let init = async |size| bus.cli(&["init", "--max-guess-bytes", size], "").await;
    let too_large = init("13MiB").await.exits(3);
    too_large.says("storage_max_stream_bytes is 12582912, and needs to be 13631488 ");
    assert_eq!(stream_count(&bus).await, 0);
    init("2MiB").await.exits(0);
    init("none").await.exits(3).says("max_bytes_required");
    assert_eq!(bus.info("GUESSES").await["config"]["max_bytes"], 2 * MIB);
}

#[tokio::test]
async fn a_server_that_is_smaller_than_its_account_is_named() {
    let (_server, bus) = limited(Series::CURRENT, "", "max_bytes_required: true").await;
    let more_than_any_disk = ["init", "--max-guess-bytes", "1000000GiB"];
    let refused = bus.cli(&more_than_any_disk, "").await.exits(3);
    refused.says("max_file_store").says("--max-guess-bytes");
    bus.cli(&["init", "--max-guess-bytes", "1MiB"], "")
        .await
        .exits(0);
}

#[tokio::test]
async fn a_user_who_may_not_ask_for_the_limits_starts() {
    let blinkered = async |server: &Server| Bus::login(server.url(), "blinkered", "p").await;
    let creates_what_needs_no_size = async {
        let (server, bus) = limited(Series::CURRENT, "", "max_ack_pending: 40").await;
        let user = blinkered(&server).await;
        user.cli(&["init", "--dry-run"], "").await.exits(0);
        let _worker = user.worker(&[]).await;
        play_and_settle(&bus, "G").await;
    };
    let waits_for_init = async {
        let (server, bus) = limited(Series::CURRENT, "", TIGHT_ACCOUNT).await;
        let worker = blinkered(&server).await.spawn_worker(&[]);
        worker.logs("or run `worker init`").await;
        bus.cli(&["init"], "").await.exits(0);
        play_and_settle(&bus, "G").await;
    };
    tokio::join!(creates_what_needs_no_size, waits_for_init);
}

#[tokio::test]
async fn limits_that_go_unanswered_are_asked_for_again() {
    let account = |mappings| {
        format!(
            "no_auth_user: u\naccounts {{ A {{ jetstream {{ {TIGHT_ACCOUNT} }}, \
             mappings {{ {mappings} }}, users: [{{ user: u, password: p }}] }} }}"
        )
    };
    let server = Reloadable::start(&account(r#""$JS.API.INFO": nowhere"#)).await;
    let bus = Bus::connect(&[server.port]).await;
    let mut unanswered = bus.nats.subscribe("nowhere").await.unwrap();
    bus.must("STREAM.NAMES", Value::Null).await;
    let answer_from_the_second = async {
        unanswered.next().await;
        server.reload(&account("")).await;
    };
    let (init, ()) = tokio::join!(bus.cli(&["init"], ""), answer_from_the_second);
    init.exits(0);
    assert_eq!(bus.info("RESULTS").await["config"]["max_bytes"], 12 * MIB);
}

async fn a_backup_moves_to_a_limited_account(series: Series) {
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    let backup = backup.to_str().unwrap();
    let source = Bus::start_series(series).await;
    let init = ["init", "--consumers", "--max-guess-bytes", "1GiB"];
    source.cli(&init, "").await.exits(0);
    let mut worker = source.worker(&[]).await;
    play_and_settle(&source, "G").await;
    worker.stop().await;
    source.cli(&["backup", backup], "").await.exits(0);

    // The cap on unacknowledged batches is the account's, or else the server's alone.
    for (of_account, cap) in [(TIGHT_ACCOUNT, 40), ("max_streams: 6", 50)] {
        let (_server, bus) = limited(series, TIGHT_SERVER, of_account).await;
        bus.cli(&["restore", backup], "").await.exits(0);
        assert_eq!(bus.settlement("G").await, source.settlement("G").await);
        let consumer = bus.consumer().await;
        assert_eq!(consumer["config"]["max_ack_pending"], cap);
        let acknowledged = &source.consumer().await["ack_floor"]["stream_seq"];
        assert_eq!(consumer["ack_floor"]["stream_seq"], *acknowledged);

        let _worker = bus.worker(&[]).await;
        bus.cli(&["submit"], &guess("g", "ABCDEF").to_string())
            .await
            .exits(0);
        let again = format!("{backup}-{cap}");
        bus.cli(&["backup", &again], "").await.exits(0);
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, kind: &str, mut nats: Value) -> String {
    nats["type"] = json!(kind);
    nats["version"] = json!(2);
    let (issuer_key, subject_key) = (issuer.public_key(), subject.public_key());
    let claims = json!({"iat": 1, "iss": issuer_key, "sub": subject_key, "nats": nats});
    let signed = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = issuer.sign(signed.as_bytes()).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

/// Only an account that an operator has signed can have tiers.
#[tokio::test]
async fn the_limits_of_a_tier_are_fitted_too() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let tier = json!({
        "disk_storage": 100 * MIB, "streams": 6, "consumer": 2, "max_ack_pending": 40,
        "max_bytes_required": true,
    });
    let limits = json!({
        "subs": -1, "data": -1, "payload": -1, "conn": -1, "tiered_limits": {"R1": tier},
    });
    let config = format!(
        "operator: {}\nsystem_account: {1}\nresolver: MEMORY\n\
         resolver_preload {{ {1}: {2}, {3}: {4} }}",
        jwt(&operator, &operator, "operator", json!({})),
        system.public_key(),
        jwt(&operator, &system, "account", json!({})),
        account.public_key(),
        jwt(&operator, &account, "account", json!({"limits": limits})),
    );
    let binary = series_server(Series::CURRENT).unwrap();
    let server = Server::start(&binary, None, &config).await.unwrap();

    let rights = json!({"subs": -1, "data": -1, "payload": -1});
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
    let text = block("NATS USER JWT", jwt(&account, &user, "user", rights))
        + &block("USER NKEY SEED", user.seed().unwrap());
    let creds = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&creds, text).unwrap();
    let as_user = |arguments: &[&str]| {
        let mut command = command(arguments);
        command.env("NATS_URL", server.url());
        command.env("NATS_CREDS", creds.path());
        command
    };

    let refused = run(&mut as_user(&["init", "--replicas", "3"]), "").await;
    refused.exits(3).says("no tier R3, only R1");
    let _worker = Worker::spawn(&mut as_user(&["run"])).scoring().await;
    let scored = run(&mut as_user(&["submit"]), &guess("g", "BACDEF").to_string()).await;
    scored.exits(0).says("560");
}

//! What `worker dev` has in common with production.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Dev;
use crate::games;
use crate::support::{Bus, WORKER, command, run, until};

const PAYMENTS_BY_DOMAIN: &str = "$JS.scoring.API.CONSUMER.INFO.SCORING_SETTLEMENTS.payments";

async fn settlements_to_pay(service: &Bus) -> Value {
    let payments = service.try_request(PAYMENTS_BY_DOMAIN, "").await.unwrap();
    payments["num_pending"].clone()
}

#[tokio::test]
async fn a_settlement_waits_in_payments_under_the_scoring_domain() {
    let dev = Dev::start(&[]).await;
    let service = dev.bus().await;
    games::create(&service, "g", json!({})).await;
    games::close(&service, "g").await;
    assert_eq!(settlements_to_pay(&service).await, 1);
    assert_eq!(dev.ready["js_domain"], "scoring");
    assert_eq!(dev.ready["seed"], Value::Null);
    dev.stop().await.exits(0);
}

#[tokio::test]
async fn with_roles_a_service_may_do_just_what_production_lets_it() {
    let dev = Dev::start(&["--roles"]).await;
    let url = dev.ready["url"].as_str().unwrap();
    let login = async |role: &str| {
        let login = &dev.ready["roles"][role];
        let text = |key: &str| login[key].as_str().unwrap();
        Bus::login(url, text("user"), text("password")).await
    };
    let (service, operator) = (login("game").await, login("operator").await);
    assert!(async_nats::connect(url).await.is_err());

    games::create(&service, "g", json!({})).await;
    let entry = games::call(&service, "g", 1, "ada", "ABCDEF").await;
    assert_eq!(entry["counted"], true);
    operator.settlement("g").await;
    // The consumer hears of a message a moment after it is stored.
    until("it is due", async || {
        settlements_to_pay(&service).await == 1
    })
    .await;

    let read_secrets = async |stream| {
        let get = format!("$JS.scoring.API.STREAM.MSG.GET.SCORING_{stream}");
        service.try_request(&get, r#"{"seq": 1}"#).await
    };
    let reads = join_all(["GUESSES", "JOURNAL", "BOOKS"].map(read_secrets)).await;
    assert_eq!(reads, [None, None, None]);
    dev.stop().await.exits(0);
}

#[tokio::test]
async fn another_namespace_has_its_own_domain_and_gets_the_same_faults() {
    // One by one, as a guess in a batch is not repeated.
    let three_guesses = r#"for _ in 1 2 3; do "$0" submit --secret ABCDEF --guess ABCDEF; done"#;
    for roles in [&[][..], &["--roles"]] {
        let mut dev = command(&["dev", "--json", "--port", "0", "--namespace", "eu"]);
        dev.args(["--chaos", "--faults", "repeat-guesses"])
            .args(roles)
            .args(["--", "sh", "-ec", three_guesses, WORKER]);
        let ran = run(&mut dev, "").await.exits(0);
        assert_ne!(super::strikes(&ran)["repeat-guesses"], 0);
        ran.says(r#""js_domain":"eu""#).says("600/600");
    }
}

#[tokio::test]
async fn a_data_folder_keeps_games_and_unpaid_settlements_with_chaos_or_without() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("my data");
    let data = data.to_str().unwrap();
    let dev = Dev::start(&["--data", data]).await;
    let service = dev.bus().await;
    games::create(&service, "g", json!({})).await;
    games::call(&service, "g", 1, "ada", "ABCDEF").await;
    let settlement = service.settlement("g").await;
    dev.stop().await.exits(0);

    let dev = Dev::start(&["--data", data, "--chaos", "--faults", "drop-live"]).await;
    let service = dev.bus().await;
    assert_eq!(service.settlement("g").await, settlement);
    assert_eq!(settlements_to_pay(&service).await, 1);
    dev.stop().await.exits(0);
}

#[tokio::test]
async fn a_data_folder_is_refused_where_its_store_would_come_to_harm_or_seem_empty() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().to_str().unwrap();
    let refused = async |flags: &[&str]| {
        let mut second = command(&["dev", "--port", "0", "--data", data]);
        run(second.args(flags), "").await.exits(2)
    };
    let dev = Dev::start(&["--data", data]).await;
    refused(&[]).await.says("another `worker dev` is using it");
    dev.stop().await.exits(0);
    refused(&["--roles"]).await.says("made without --roles");
    std::fs::remove_file(folder.path().join("worker-dev")).unwrap();
    refused(&[]).await.says("another server's store");
}

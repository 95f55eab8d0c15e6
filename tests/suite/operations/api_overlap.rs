//! Somebody else's stream on the API's subjects.

use scoring_testbed::Series;
use serde_json::{Value, json};

use super::accounts::{ACCOUNTS, ROLES, passwords, shell_of, with_roles};
use super::authentication::server;
use crate::support::{Bus, on_every_server};

on_every_server!(init_names_a_stream_on_any_subject_that_overlaps);

const NAMED: &str = "stream AUDIT has a subject that overlaps scoring.api.>";
const REMEDY: &str = "`nats stream edit AUDIT --subjects`";

async fn add_stream(bus: &Bus, subject: &str, no_ack: bool) {
    let config = json!({"name": "AUDIT", "subjects": ["audit", subject], "no_ack": no_ack});
    bus.must("STREAM.CREATE.AUDIT", config).await;
}

async fn init_names_a_stream_on_any_subject_that_overlaps(series: Series) {
    let bus = Bus::start_series(series).await;
    for subject in [
        "scoring.>",
        "scoring.api.>",
        "scoring.*.board",
        "scoring.api.game.create",
    ] {
        add_stream(&bus, subject, false).await;
        let refused = bus.cli(&["init"], "").await.exits(3);
        refused.says(NAMED).says(REMEDY);
        assert_eq!(bus.must("INFO", Value::Null).await["streams"], 1);
        bus.must("STREAM.DELETE.AUDIT", Value::Null).await;
    }
    for (subject, no_ack) in [("other.api.>", false), ("scoring.api.>", true)] {
        add_stream(&bus, subject, no_ack).await;
        bus.cli(&["init"], "").await.exits(0);
        bus.must("STREAM.DELETE.AUDIT", Value::Null).await;
    }
}

#[tokio::test]
async fn status_names_it_to_the_operator_and_to_support() {
    let (server, _worker) = with_roles().await;
    let role = |user| shell_of(server.url(), "scoring", user);
    let before = role("support").run("status").await.exits(0);
    assert!(!before.out.contains("API's subjects") && !before.out.contains("overlaps"));

    let operator = Bus::login(server.url(), "operator", "poperator").await;
    add_stream(&operator, "scoring.api.>", false).await;
    role("operator").run("init").await.exits(3).says(NAMED);
    let status = role("operator").run("status").await.exits(0);
    status.says(NAMED).says(REMEDY);
    // Another question, so that the worker does not repeat its last answer.
    let relayed = role("support").run("status --unpaid-after 1h").await;
    relayed.exits(0).says(NAMED);
}

#[tokio::test]
async fn a_user_who_may_not_list_the_streams_gets_the_rest_of_the_status() {
    let without_names = ACCOUNTS.replace("STREAM.NAMES", "NOTHING");
    let server = server(&(passwords(&ROLES) + &without_names)).await;
    let role = |user| shell_of(server.url(), "scoring", user);
    role("operator").run("init").await.exits(0);
    let status = role("worker").run("status").await.exits(0);
    status
        .says("cannot check for streams on the API's subjects: no permission")
        .says("SCORING_GUESSES");
}

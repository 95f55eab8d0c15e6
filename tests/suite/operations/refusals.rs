//! A missing permission is reported as that, and a refusal that is final is not tried again.

use std::time::Duration;

use async_nats::{ConnectOptions, HeaderMap};
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{Client, Denials, Error, Namespace, NewGuess, Page, Stream};
use scoring_testbed::{Series, Server};
use serde_json::json;

use super::accounts::{shell_of, with_roles};
use super::authentication::server;
use super::main_job::Shell;
use crate::support::{Bus, PATIENCE, Worker, guess, on_every_server};

const SUBMIT: &str = "submit --secret ABCDEF --guess BACDEF";

#[tokio::test]
async fn a_role_is_told_which_permission_it_lacks() {
    let (server, _worker) = with_roles().await;
    for (user, line, subject) in [
        ("support", "game close G", "scoring.api.game.close"),
        (
            "support",
            "result g",
            "$JS.scoring.API.STREAM.MSG.GET.SCORING_RESULTS",
        ),
        ("reader", "board G", "scoring.api.board"),
        ("reader", SUBMIT, "scoring.guesses"),
        ("reader", "rejected list", "$JS.scoring.API.STREAM."),
        ("game", "status", "$JS.scoring.API."),
        ("game", "audit", "$JS.scoring.API."),
        ("worker", "game close G", "scoring.api.game.close"),
        ("worker", SUBMIT, "scoring.guesses"),
    ] {
        let ran = shell_of(server.url(), "scoring", user).run(line).await;
        let ran = ran
            .exits(3)
            .says(&format!("no permission to publish to {subject}"));
        for misleading in [
            "timed out",
            "no worker",
            "has a worker run",
            "must have set",
            "safe to",
        ] {
            assert!(!ran.err.contains(misleading), "{user} {line}: {}", ran.err);
        }
    }
    let game = shell_of(server.url(), "scoring", "game").and(&[("NATS_JS_DOMAIN", "")]);
    game.run(SUBMIT).await.exits(3).says("--js-domain scoring");
}

/// A server on which the user `all` may do everything, and `ada` has these permissions.
async fn restricted(permissions: &str) -> (Server, Bus, Shell) {
    let server = server(&format!(
        "authorization {{ users: [
           {{ user: all, password: pass }}
           {{ user: ada, password: pass, permissions {{ {permissions} }} }}
         ] }}"
    ))
    .await;
    let all = Bus::login(server.url(), "all", "pass").await;
    let ada = Shell::with(&[("NATS_URL", &server.url().replace("://", "://ada:pass@"))]);
    (server, all, ada)
}

#[tokio::test]
async fn a_worker_logs_a_denied_write_and_keeps_its_session() {
    let (_server, all, ada) = restricted(r#"publish { deny: "scoring.results.*.denied" }"#).await;
    let worker = ada.worker("").await;
    all.publish(&guess("denied", "BACDEF")).await;
    worker
        .logs("no permission to publish to scoring.results._.denied; retrying")
        .await;
    ada.run(SUBMIT).await.exits(0);
    assert!(!worker.log().contains("starting again"), "{}", worker.log());
}

#[tokio::test]
async fn a_worker_that_may_not_create_the_streams_waits_for_them() {
    let (_server, all, ada) = restricted(r#"publish { deny: "$JS.API.STREAM.CREATE.*" }"#).await;
    let worker = Worker::spawn(&mut ada.command("run"));
    worker
        .logs("no permission to publish to $JS.API.STREAM.CREATE.")
        .await;
    all.cli(&["init"], "").await.exits(0);
    ada.run(SUBMIT).await.exits(0);
}

#[tokio::test]
async fn a_denied_roll_call_is_not_an_empty_fleet() {
    let (_server, all, ada) = restricted(r#"publish { deny: "scoring.fleet" }"#).await;
    let _worker = all.worker(&[]).await;
    let ran = ada.run("status").await.exits(0);
    let ran = ran.says("no permission to publish to scoring.fleet");
    assert!(!ran.out.contains("no worker"), "{}", ran.out);
}

async fn client_of_ada(server: &Server) -> Client {
    let denials = Denials::default();
    let listener = denials.clone();
    let nats = ConnectOptions::with_user_and_password("ada".into(), "pass".into())
        .event_callback(move |event| {
            listener.hear(&event);
            async {}
        })
        .connect(server.url())
        .await
        .unwrap();
    Client::new(nats, Namespace::default()).with_denials(denials)
}

#[track_caller]
fn assert_denied<T: std::fmt::Debug>(answer: Result<T, Error>, words: &str) {
    let Err(Error::Broker(fault)) = answer else {
        panic!("{answer:?}");
    };
    assert_eq!(fault.code(), Some(Fault::DENIED), "{fault}");
    assert!(
        fault.is_final() && fault.to_string().contains(words),
        "{fault}"
    );
}

#[tokio::test]
async fn the_rust_client_tells_a_denial_from_a_time_out() {
    let new_guess = |id: &str| NewGuess::codemojex(id.parse().unwrap(), "ABCDEF", "BACDEF");
    let briefly = Duration::from_secs(1);

    let (server, all, _) = restricted(r#"publish { deny: "$JS.API.>" }"#).await;
    let mut worker = all.worker(&[]).await;
    let client = client_of_ada(&server).await;
    let look_up = "publish to $JS.API.STREAM.MSG.GET.SCORING_RESULTS";
    assert_denied(client.outcome(None, &"g".parse().unwrap()).await, look_up);
    // A new result is announced, and needs no look-up. A duplicate's is not.
    client.submit(&new_guess("g")).await.unwrap();
    worker.stop().await;
    let client = client.with_timeout(3 * briefly);
    assert_denied(client.submit(&new_guess("g")).await, look_up);

    let (server, all, _) = restricted(r#"subscribe { deny: "_INBOX.>" }"#).await;
    let _worker = all.worker(&[]).await;
    let client = client_of_ada(&server).await;
    assert_denied(
        client.games(None, Page::default()).await,
        "subscribe to _INBOX.",
    );
    // The server says so only once.
    let client = client.with_timeout(briefly);
    assert_denied(client.submit(&new_guess("g")).await, "subscribe to _INBOX.");
}

on_every_server!(a_header_is_taken_or_is_refused_for_good);

async fn a_header_is_taken_or_is_refused_for_good(series: Series) {
    let bus = Bus::start_series(series).await;
    bus.cli(&["init"], "").await.exits(0);
    bus.update("GUESSES", json!({"allow_atomic": false})).await;
    let js = JetStream::new(bus.nats.clone(), Namespace::default(), None);
    let long = "x".repeat(70_000);
    // A server ignores a header that it does not know yet.
    let is_new = series == Series::CURRENT;
    for (name, value, code, is_known) in [
        ("Nats-Expected-Stream", "OTHER", 10060, true),
        ("Nats-Expected-Last-Msg-Id", "x", 10070, true),
        ("Nats-Expected-Last-Sequence", "99", 10071, true),
        ("Nats-Expected-Last-Subject-Sequence", "99", 10071, true),
        ("X-Long", &long, 10097, true),
        ("Nats-Rollup", "sub", 10111, true),
        ("Nats-TTL", "junk", 10165, is_new),
        ("Nats-TTL", "1h", 10166, is_new),
        ("Nats-Incr", "+1", 10168, is_new),
        ("Nats-Batch-Id", "b", 10174, is_new),
        ("Nats-Schedule", "@at 2030-01-01T00:00:00Z", 10188, is_new),
        (
            "Nats-Expected-Last-Subject-Sequence-Subject",
            "x",
            10193,
            is_new,
        ),
        ("Nats-Scheduler", "x", 10212, is_new),
    ] {
        let mut headers = HeaderMap::new();
        headers.insert(name, value);
        let sent = js.publish(
            Stream::Guesses,
            "scoring.guesses".into(),
            headers,
            "{}".into(),
        );
        let refusal = sent
            .await
            .err()
            .map(|fault| (fault.code(), fault.is_final()));
        assert_eq!(refusal, is_known.then_some((Some(code), true)), "{name}");
    }
}

#[tokio::test]
async fn submit_stops_at_a_final_refusal_and_outwaits_a_full_stream() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    // A command that tried until this time-out would count as hung.
    let timeout = format!("{}s", 2 * PATIENCE.as_secs());
    let submit = async |input: &str| bus.cli(&["submit", "--timeout", &timeout], input).await;
    let small = guess("small", "BACDEF").to_string();

    bus.update("GUESSES", json!({"max_msg_size": 100})).await;
    let large = guess("large", &"A".repeat(100));
    let ran = submit(&format!("{large}\n{small}\n")).await;
    ran.exits(1)
        .says("too_large")
        .says("error 10054")
        .says("560");
    worker.stop().await;

    bus.update("GUESSES", json!({"max_msgs": 1})).await;
    let ran = bus.cli(&["submit", "--timeout", "1s"], &small).await;
    ran.exits(3).says("safe to submit");

    bus.update("GUESSES", json!({"sealed": true})).await;
    submit(&small)
        .await
        .exits(3)
        .says("error 10109")
        .says("will not help");
}

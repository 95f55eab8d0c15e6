//! The main job, on servers that are reached in other ways than plain NATS.

use std::collections::BTreeSet;

use tempfile::TempDir;

use super::authentication::{certificates, server};
use super::main_job::Shell;
use crate::support::free_port;

#[tokio::test]
async fn a_server_that_starts_with_tls() {
    let folder = TempDir::new().unwrap();
    let [ca, cert, key] = certificates(&folder, "ours");
    let config = format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, handshake_first: true }}");
    let (first, plain) = (server(&config).await, server("").await);
    let shell = Shell::with(&[("NATS_URL", first.url()), ("NATS_CA", &ca)]);
    let (_, without) = tokio::join!(shell.do_the_main_job("--tlsfirst"), shell.run("result g"));
    without.exits(3).says("add --tlsfirst");

    let needless = shell.and(&[("NATS_URL", plain.url()), ("NATS_TLS_FIRST", "1")]);
    needless
        .run("result g")
        .await
        .exits(3)
        .says("does not start with TLS");
}

#[tokio::test]
async fn a_websocket() {
    let port = free_port();
    let _server = server(&format!(
        "websocket {{ listen: 127.0.0.1:{port}, no_tls: true }}\n\
         authorization {{ user: ada, password: pass }}"
    ))
    .await;
    let url = format!("ws://ada:pass@127.0.0.1:{port}/behind/a/proxy");
    let shell = Shell::with(&[("NATS_URL", &url)]);
    shell.do_the_main_job("").await;
    shell.run("run --tlsfirst").await.exits(3).says("wss://");
}

#[tokio::test]
async fn a_websocket_with_tls() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let [ca, cert, key] = certificates(&folder, "ours");
    let [other_ca, ..] = certificates(&folder, "theirs");
    let tls = format!("tls {{ cert_file: {cert:?}, key_file: {key:?} }}");
    let _server = server(&format!("websocket {{ listen: 127.0.0.1:{port}, {tls} }}")).await;
    let url = format!("wss://127.0.0.1:{port}");
    let shell = Shell::with(&[("NATS_URL", &url), ("NATS_CA", &ca)]);
    shell.do_the_main_job("").await;
    let distrustful = shell.and(&[("NATS_CA", &other_ca)]);
    distrustful.run("run").await.exits(3).says("check --tlsca");
}

#[tokio::test]
async fn a_user_with_an_inbox_of_its_own() {
    let server = server(
        r#"authorization { users: [{ user: ada, password: pass, permissions { subscribe: [
             "_ada.in.>", "scoring.>", "$SRV.>", "$JS.EVENT.>"
           ] } }] }"#,
    )
    .await;
    let url = server.url().replace("://", "://ada:pass@");
    let shell = Shell::with(&[("NATS_URL", &url)]);
    shell.do_the_main_job("--inbox-prefix _ada.in").await;

    for line in ["result g", "game list", "audit", "status", "init"] {
        let ran = shell.run(line).await.exits(3);
        let ran = ran.says("no permission to subscribe to _INBOX.");
        let ran = ran.says("--inbox-prefix");
        assert!(!ran.err.contains("timed out"), "{line}: {}", ran.err);
    }
    for wrong in ["_ada.>", "_ada.", "two words"] {
        let ran = shell
            .and(&[("NATS_INBOX_PREFIX", wrong)])
            .run("status")
            .await;
        ran.exits(2).says("no wildcard");
    }
}

#[tokio::test]
async fn an_empty_variable_is_not_set() {
    let mut names = BTreeSet::from(["RUST_LOG", "OTEL_EXPORTER_OTLP_ENDPOINT"].map(String::from));
    for command in ["run", "init", "submit", "game create", "accounts"] {
        let help = Shell::with(&[]).run(&format!("{command} --help")).await.out;
        let name = |rest: &str| Some(rest.trim_start().split_once(['=', ']'])?.0.to_owned());
        names.extend(help.split("[env:").skip(1).filter_map(name));
    }
    for name in ["NATS_CREDS", "SCORING_NAMESPACE", "SCORING_JSON"] {
        assert!(names.contains(name), "{names:?}");
    }
    let server = server("").await;
    let empty = Vec::from_iter(names.iter().map(|name| (name.as_str(), "")));
    let shell = Shell::with(&empty);
    shell
        .do_the_main_job(&format!("--server {}", server.url()))
        .await;
    shell
        .run("accounts")
        .await
        .exits(0)
        .says("The namespace scoring.");
}

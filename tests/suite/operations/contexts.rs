//! The contexts that the `nats` CLI saves.

use std::fs;

use scoring_testbed::Server;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::authentication::{certificates, server};
use super::main_job::Shell;

const PASSWORD: &str = "hunter2-s3cr3t";

/// What a command says if it got in, and found no streams.
const GOT_IN: &str = "stream not found";
const KEPT_OUT: &str = "authorization violation";

/// Makes `config` the CLI's folder, with these contexts. The first is selected.
fn with_contexts(config: &TempDir, contexts: &[(&str, Value)]) -> Shell {
    let folder = config.path().join("nats");
    fs::create_dir_all(folder.join("context")).unwrap();
    fs::write(folder.join("context.txt"), format!("{}\n", contexts[0].0)).unwrap();
    for (name, settings) in contexts {
        fs::write(
            folder.join(format!("context/{name}.json")),
            settings.to_string(),
        )
        .unwrap();
    }
    Shell::with(&[("XDG_CONFIG_HOME", config.path().to_str().unwrap())])
}

async fn guarded_server() -> Server {
    server(&format!(
        r#"authorization {{ user: ada, password: "{PASSWORD}" }}"#
    ))
    .await
}

#[tokio::test]
async fn the_selected_context_is_all_that_the_main_job_needs() {
    let folder = TempDir::new().unwrap();
    let [_, cert, key] = certificates(&folder, "ours");
    let server = server(&format!(
        r#"tls {{ cert_file: {cert:?}, key_file: {key:?}, handshake_first: true }}
           jetstream {{ domain: hub }}
           authorization {{ users: [{{
             user: ada, password: "{PASSWORD}", permissions {{ subscribe {{ deny: "_INBOX.>" }} }}
           }}] }}"#
    ))
    .await;
    let settings = json!({
        "description": "", "url": server.url(), "user": "ada", "password": PASSWORD, "token": "",
        "creds": "", "nsc": "", "ca": "~/$WHOSE.ca", "tls_first": true, "inbox_prefix": "_ada",
        "jetstream_domain": "hub", "windows_ca_certs_match": null,
    });
    let shell = with_contexts(&folder, &[("prod.eu", settings)]);
    let shell = shell.and(&[("HOME", folder.path().to_str().unwrap()), ("WHOSE", "ours")]);
    shell.do_the_main_job("").await;
    shell
        .run("audit --js-domain other")
        .await
        .exits(3)
        .says("$JS.other.API");
}

#[tokio::test]
async fn flags_and_variables_beat_a_context() {
    let (folder, ours, theirs) = (
        TempDir::new().unwrap(),
        guarded_server().await,
        guarded_server().await,
    );
    let right = json!({"url": ours.url(), "user": "ada", "password": PASSWORD});
    let wrong = json!({"url": ours.url(), "user": "ada", "password": "x", "creds": "/missing"});
    let shell = with_contexts(&folder, &[("right", right), ("wrong", wrong)]);
    let file = folder.path().join("nats/context/right.json");
    let (login, elsewhere) = (
        [("NATS_USER", "ada"), ("NATS_PASSWORD", PASSWORD)],
        theirs.url(),
    );
    for (variables, flags, answer) in [
        (&[][..], "", GOT_IN),
        (&[("NATS_CONTEXT", "wrong")], "", "--creds"),
        (&[("NATS_CONTEXT", "wrong")], "--context right", GOT_IN),
        (&[("NATS_NO_CONTEXT", "1")], "--context right", GOT_IN),
        (&[], &format!("--context {}", file.display()), GOT_IN),
        (&login, "--context wrong", GOT_IN),
        (&[], "--token x", KEPT_OUT),
        // A server that is given gets a context's credentials only if the command line names it.
        (&[], &format!("--server {elsewhere}"), KEPT_OUT),
        (&[("NATS_URL", elsewhere)], "", KEPT_OUT),
        (
            &[("NATS_URL", elsewhere), ("NATS_CONTEXT", "right")],
            "",
            KEPT_OUT,
        ),
        (&[("NATS_URL", elsewhere)], "--context right", GOT_IN),
        (
            &[("NATS_URL", elsewhere)],
            "--context right --no-context",
            KEPT_OUT,
        ),
    ] {
        let ran = shell.and(variables).run(&format!("result g {flags}")).await;
        assert!(
            ran.err.contains(answer),
            "{variables:?} {flags}: {}",
            ran.err
        );
        assert!(!ran.err.contains(PASSWORD));
    }
}

#[tokio::test]
async fn a_context_that_cannot_be_used_says_why_and_shows_no_credential() {
    let folder = TempDir::new().unwrap();
    let url = format!("nats://ada:{PASSWORD}/@host");
    for (settings, cause) in [
        (json!(PASSWORD), "not a JSON object"),
        (json!({"password": [PASSWORD]}), "password is not a string"),
        (json!({"url": url}), "its url is wrong"),
        (
            json!({"socks_proxy": PASSWORD}),
            "socks_proxy is not supported",
        ),
        (json!({"creds": format!("op://{PASSWORD}")}), "by op://"),
        (json!({"inbox_prefix": "a.>"}), "its inbox_prefix"),
    ] {
        let shell = with_contexts(&folder, &[("odd", settings)]);
        let ran = shell
            .run("status")
            .await
            .exits(2)
            .says(cause)
            .says("--no-context");
        assert!(!ran.err.contains(PASSWORD), "{}", ran.err);
        // This one fails before it connects, and so shows that the context was not read.
        let ran = shell.run("status --no-context --creds /missing").await;
        ran.exits(3).says("the file that --creds names");
    }
    let shell = with_contexts(&folder, &[("fine", json!({}))]);
    shell
        .run("status --context typo")
        .await
        .exits(2)
        .says("typo.json");
}

#[tokio::test]
async fn a_private_server_never_goes_by_a_context() {
    let folder = TempDir::new().unwrap();
    let shell = with_contexts(&folder, &[("broken", json!([])), ("fine", json!({}))]);
    let shell = shell.and(&[("NATS_CONTEXT", "broken")]);
    shell.run("demo").await.exits(0);
    shell
        .run("bench --measure drain --guesses 1000")
        .await
        .exits(0);
    shell
        .run("bench --context fine")
        .await
        .exits(2)
        .says("only from --server");
}

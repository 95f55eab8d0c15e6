//! What becomes of `guess` calls while the log takes nothing, and says nothing.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use scoring_client::Namespace;
use scoring_testbed::proxy::{Frame, FrameAction, FrameKind, Proxy, Rule};
use serde_json::json;

use super::{call, create, play};
use crate::support::{Bus, PATIENCE, Worker, command};

/// More than a worker sends to a silent log before their callers give up.
const CALLS: u64 = 6000;

struct LoseAppends(bool);

impl Rule for LoseAppends {
    fn judge(&mut self, _: FrameKind, frame: &mut Frame) -> FrameAction {
        if self.0 && frame.subject.starts_with("scoring.guesses") {
            FrameAction::Lose
        } else {
            FrameAction::Pass
        }
    }
}

#[tokio::test]
async fn a_call_that_was_given_up_is_not_kept() {
    let bus = Bus::start().await;
    let rule = Arc::new(Mutex::new(LoseAppends(false)));
    let server = bus.url.trim_start_matches("nats://").parse().unwrap();
    let any_port = "127.0.0.1:0".parse().unwrap();
    let proxy = Proxy::open(
        any_port,
        vec![server],
        Some(Namespace::default()),
        rule.clone(),
    )
    .await
    .unwrap();
    let mut run = command(&["run", "--server", &proxy.address().to_string()]);
    let _worker = Worker::spawn(&mut run).scoring().await;
    create(&bus, "g", json!({})).await;

    rule.lock().unwrap().0 = true;
    let call_once = async |id| {
        let body = play("g", id, "ada", "BACDEF").to_string();
        let request = async_nats::Request::new()
            .payload(body.into())
            .timeout(Some(PATIENCE));
        bus.nats
            .send_request("scoring.api.guess", request)
            .await
            .unwrap()
    };
    for reply in join_all((0..CALLS).map(call_once)).await {
        assert!(
            str::from_utf8(&reply.payload)
                .unwrap()
                .contains("unavailable")
        );
    }
    rule.lock().unwrap().0 = false;

    call(&bus, "g", "after", "ada", "BACDEF").await;
    // A worker has up to 1,024 appends under way, and those may still have been in the proxy.
    let history = bus.ask("history", json!({"game": "g", "all": true})).await;
    let stored = history["total"].as_u64().unwrap();
    assert!((1..=1025).contains(&stored), "{stored} are stored");
}

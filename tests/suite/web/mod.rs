//! The HTTP API, its feeds, and the webhook.

mod api;
mod feeds;
mod receiver;
mod webhook;

use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::support::{Bus, Worker, command};

const KEYS: &str =
    "viewer:read:key-of-the-viewer,shop:play:the-key-of-the-shop,Zoë:rule:key-of-the-referee";
const READ: (&str, &str) = ("authorization", "Bearer key-of-the-viewer");
const PLAY: (&str, &str) = ("authorization", "Bearer the-key-of-the-shop");
const RULE: (&str, &str) = ("authorization", "Bearer key-of-the-referee");

async fn worker_with_keys(bus: &Bus) -> Worker {
    let mut run = command(&["run", "--server", &bus.url]);
    Worker::spawn(run.env("SCORING_HTTP_KEYS", KEYS))
        .scoring()
        .await
}

/// `line` is like `POST /v1/guess`. Returns the status and the JSON.
async fn send(
    address: &str,
    line: &str,
    headers: &[(&str, &str)],
    body: impl ToString,
) -> (u16, Value) {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = ureq::http::Request::builder()
        .method(method)
        .uri(format!("http://{address}{path}"));
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    let request = request.body(body.to_string()).unwrap();
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false);
    let agent = config.build().new_agent();
    let mut reply = spawn_blocking(move || agent.run(request))
        .await
        .unwrap()
        .unwrap();
    let text = reply.body_mut().read_to_string().unwrap();
    (
        reply.status().as_u16(),
        serde_json::from_str(&text).expect(&text),
    )
}

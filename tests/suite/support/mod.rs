//! What the tests stand on: a server, the binary, and waiting for a condition.

mod bus;
pub mod disk;
mod ports;
mod process;
mod progress;
mod raw;
mod reloadable;

use std::time::Duration;

pub use bus::{Bus, Stored};
pub use ports::free_port;
pub use process::{BATCHES, Ran, WORKER, Worker, command, isolated, run, run_within};
pub use raw::{UNPARSABLE, publish_raw};
pub use reloadable::Reloadable;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

/// Long enough that only a hang reaches it, on however busy a machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(20)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// An HTTP status and body, if anything answers.
pub async fn get(address: &str, path: &str) -> Option<(u16, String)> {
    let request = ureq::get(format!("http://{address}{path}"))
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .build();
    let call = || {
        request.call().ok().map(|mut reply| {
            (
                reply.status().as_u16(),
                reply.body_mut().read_to_string().unwrap(),
            )
        })
    };
    tokio::task::spawn_blocking(call).await.unwrap()
}

/// A self-contained guess against the secret ABCDEF.
pub fn guess(id: &str, code: &str) -> Value {
    json!({"id": id, "secret": "ABCDEF", "guess": code})
}

/// Declares one test per supported line of servers.
macro_rules! on_every_server {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use scoring_testbed::Series;

            #[tokio::test]
            async fn nats_2_9() {
                super::$scenario(Series::OLDEST).await;
            }

            #[tokio::test]
            async fn nats_2_10() {
                super::$scenario(Series::MIDDLE).await;
            }

            #[tokio::test]
            async fn nats_2_15() {
                super::$scenario(Series::CURRENT).await;
            }
        }
    )*};
}
pub(crate) use on_every_server;

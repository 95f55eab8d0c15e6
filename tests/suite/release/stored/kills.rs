//! Kills a migration after each of its steps in turn.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use scoring_testbed::proxy::{Frame, FrameAction, FrameKind, Proxy, Rule};
use serde_json::json;

use crate::support::{Bus, Worker, command, until};

const LAST_STEP: &str = "scoring.books.checkpoint";

/// Lets a process get as far as a write of a kind that none before it has made, and no further.
#[derive(Default)]
struct Gallows {
    made: BTreeSet<String>,
    /// The write at which this process has been stopped.
    stopped_at: Option<String>,
}

impl Rule for Gallows {
    fn judge(&mut self, _: FrameKind, frame: &mut Frame) -> FrameAction {
        if self.stopped_at.is_some() {
            return FrameAction::Lose;
        }
        if frame.is_published {
            self.stopped_at = step(&frame.subject).filter(|step| self.made.insert(step.clone()));
        }
        FrameAction::Pass
    }
}

/// What kind of write a message is, if it is one.
fn step(subject: &str) -> Option<String> {
    let tokens = Vec::from_iter(subject.split('.'));
    match tokens[..] {
        [
            "$JS",
            "API",
            "STREAM",
            "CREATE" | "UPDATE" | "DELETE" | "PURGE",
            ..,
        ]
        | ["$JS", "API", "CONSUMER", "CREATE" | "DELETE", _, "workers"] => Some(subject.to_owned()),
        ["scoring", "books", ..] => Some(tokens[..3].join(".")),
        ["scoring", ..] => Some(tokens[..2].join(".")),
        _ => None,
    }
}

/// Each attempt finds what the one before has left, and gets one step further.
pub async fn migrate_with_a_kill_at_every_step(bus: &Bus) {
    let server = bus.url.trim_start_matches("nats://").parse().unwrap();
    let gallows = Arc::new(Mutex::new(Gallows::default()));
    let names = Some("scoring".parse().unwrap());
    let address = "127.0.0.1:0".parse().unwrap();
    let proxy = Proxy::open(address, vec![server], names, gallows.clone());
    let proxy = proxy.await.unwrap();
    let url = format!("nats://{}", proxy.address());

    let mut steps = Vec::new();
    while steps.last().is_none_or(|step| step != LAST_STEP) {
        let mut init = Worker::spawn(&mut command(&["init", "--server", &url]));
        until("it takes a new step", async || {
            assert!(init.is_running(), "it has exited after {steps:?}");
            gallows.lock().unwrap().stopped_at.is_some()
        })
        .await;
        init.signal(Signal::SIGKILL);
        init.exit().await;
        until("its connections are gone", async || proxy.is_idle()).await;
        steps.extend(gallows.lock().unwrap().stopped_at.take());

        // The next attempt would wait for this one's heartbeat to stop. Once is enough to show that.
        if !steps.last().unwrap().ends_with("migration") && steps.last().unwrap() != LAST_STEP {
            let heartbeats = json!({"filter": "scoring.books.migration"});
            bus.api("STREAM.PURGE.SCORING_BOOKS", heartbeats).await;
        }
    }
    for step in [
        "$JS.API.STREAM.UPDATE.KV_SCORING_GAMES",
        "$JS.API.CONSUMER.DELETE.SCORING_GUESSES.workers",
        "scoring.books.game",
        "scoring.results",
        "scoring.rejected",
        "scoring.settled",
        "$JS.API.STREAM.UPDATE.SCORING_GUESSES",
    ] {
        assert!(steps.iter().any(|it| it == step), "no {step} in {steps:?}");
    }
}

//! The two promises to a release: programs written against it keep working, and what it stored
//! opens whole. `.ci/release` builds each release, and runs these tests once for each.

mod command_line;
mod metrics;
mod precedents;
mod programs;
mod stored;

use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Bus, WORKER, Worker, isolated, run};

/// A folder that `.ci/release` has filled.
fn folder(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    PathBuf::from(path.unwrap_or_else(|| panic!("{variable} is not set; run .ci/release")))
}

/// A path in the release's folder, which has its `worker`, its `source` and a `python`.
fn in_release(path: &str) -> PathBuf {
    let path = folder("SCORING_RELEASE").join(path);
    assert!(path.exists(), "no {}; run .ci/release", path.display());
    path
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Version {
    Released,
    /// The code in this checkout.
    Current,
}

impl Version {
    const BOTH: [Self; 2] = [Self::Released, Self::Current];

    /// This version's `worker` command.
    fn command(self) -> Command {
        match self {
            Self::Released => isolated(in_release("worker")),
            Self::Current => isolated(WORKER),
        }
    }

    /// Starts a worker. Nothing is redelivered, so a guess that a test holds stays held.
    async fn worker(self, bus: &Bus) -> Worker {
        let mut command = self.command();
        command.args(["run", "--server", &bus.url]);
        command.args(["--ack-wait", "1h", "--http", "127.0.0.1:0"]);
        Worker::spawn(&mut command).scoring().await
    }
}

/// Both versions' audits go through every guess and settlement, and find nothing.
async fn assert_audits_are_clean(bus: &Bus) {
    let checked = [bus.count("GUESSES").await, bus.count("SETTLEMENTS").await];
    for version in Version::BOTH {
        let mut audit = version.command();
        audit.args(["audit", "--json", "--server", &bus.url]);
        let lines = run(&mut audit, "").await.exits(0).lines();
        assert_eq!(lines.len(), 1, "{version:?} has findings: {lines:?}");
        let summary = &lines[0]["summary"];
        assert_eq!([&summary["guesses"], &summary["settlements"]], checked);
    }
}

/// Every type of game.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Classic,
    Golden,
    Blind,
    Wordle,
}

/// Guesses for one kind of game.
struct Codes {
    perfect: &'static str,
    good: &'static str,
    poor: &'static str,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Classic, Self::Golden, Self::Blind, Self::Wordle];

    /// The body of a `game.create`.
    fn definition(self, id: &str) -> Value {
        let mut game = match self {
            Self::Classic => json!({"keyboard": "🍎🍌🍇🍓🍒❤🥝"}),
            Self::Golden => json!({"type": "golden", "weights": [3, 1]}),
            Self::Blind => json!({"type": "blind"}),
            Self::Wordle => json!({"rules": "distance-wordle", "number_values": 6}),
        };
        game["id"] = json!(id);
        game["secret"] = json!(self.codes().perfect);
        game["pool"] = json!(1000);
        game
    }

    /// In Codemojex they score 600, 560 and 300. In Distance Wordle only solving counts, so a good
    /// guess is a perfect one.
    fn codes(self) -> Codes {
        match self {
            Self::Wordle => Codes {
                perfect: "1,3,5,4",
                good: "1,3,5,4",
                poor: "1,4,3,0",
            },
            _ => Codes {
                perfect: "🍎🍌🍇🍓🍒❤",
                good: "🍌🍎🍇🍓🍒❤",
                poor: "🍎🍎🍎🍎🍎🍎",
            },
        }
    }

    fn ends_when_solved(self) -> bool {
        matches!(self, Self::Classic | Self::Golden)
    }
}

/// A message for each rejection code that needs no earlier message.
fn bad_messages() -> Vec<Value> {
    vec![
        json!("not an object"),
        json!({"id": "large", "padding": "x".repeat(70_000)}),
        json!({"id": "no spaces", "secret": "ABCDEF", "guess": "ABCDEF"}),
        json!({"id": "rules", "rules": "chess", "secret": "ABCDEF", "guess": "ABCDEF"}),
        json!({"id": "secret", "secret": "AAAAAA", "guess": "ABCDEF"}),
        json!({"id": "guess", "secret": "ABCDEF", "guess": "ABC"}),
        json!({"id": "game", "game": "nowhere", "player": "ada", "guess": "ABCDEF"}),
    ]
}

async fn create(bus: &Bus, definition: Value) {
    let view = bus.ask("game.create", definition).await;
    assert!(view["error"].is_null(), "{view}");
}

//! The two promises: programs that follow the last release's manual keep working, and what any
//! release stored opens whole. `.ci/release` builds the releases, and runs these tests.

mod command_line;
mod examples;
mod fixtures;
mod forgetting;
mod metrics;
mod precedents;
mod stored;

use std::path::PathBuf;

use tokio::process::Command;

use crate::support::{Bus, Ran, Worker, isolated, run};

/// A path in a folder that `.ci/release` has filled.
fn prepared(variable: &str, path: &str) -> PathBuf {
    let folder = std::env::var_os(variable);
    let folder = folder.unwrap_or_else(|| panic!("{variable} is not set; run .ci/release"));
    let path = PathBuf::from(folder).join(path);
    assert!(path.exists(), "no {}; run .ci/release", path.display());
    path
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Release {
    V0_1_0,
    V0_1_1,
}

impl Release {
    const LAST: Self = Self::V0_1_1;

    fn commit(self) -> &'static str {
        match self {
            Self::V0_1_0 => "5ff5f3d",
            Self::V0_1_1 => "3290872",
        }
    }

    /// Each release's folder has its `worker`. The last one's also has its `source` and a `python`.
    fn path(self, path: &str) -> PathBuf {
        prepared("SCORING_RELEASES", &format!("{}/{path}", self.commit()))
    }

    async fn cli(self, bus: &Bus, arguments: &[&str]) -> Ran {
        run(&mut self.command(bus, arguments), "").await
    }

    async fn worker(self, bus: &Bus) -> Worker {
        let mut command = self.command(bus, &["run", "--http", "127.0.0.1:0"]);
        Worker::spawn(&mut command).scoring().await
    }

    fn command(self, bus: &Bus, arguments: &[&str]) -> Command {
        let mut command = isolated(self.path("worker"));
        command.args(arguments).env("NATS_URL", &bus.url);
        command
    }
}

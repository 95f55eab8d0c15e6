//! The real binary, as a command and as a running worker.

use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{PATIENCE, until};

pub const WORKER: &str = env!("CARGO_BIN_EXE_worker");

/// Has a worker use atomic batches, as it does where the server takes long over each write.
pub const BATCHES: &str = "SCORING_TEST_BATCHES";

pub fn command(arguments: &[&str]) -> Command {
    let mut command = isolated(WORKER);
    command.args(arguments);
    command
}

/// A program that is deaf to any settings in the developer's environment, and to their contexts.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let ours = ["NATS_", "SCORING_", "OTEL_", "RUST_LOG"];
    for (name, _) in
        std::env::vars().filter(|(name, _)| ours.iter().any(|prefix| name.starts_with(prefix)))
    {
        if name != "SCORING_NATS_SERVER" {
            command.env_remove(name);
        }
    }
    // The `nats` CLI keeps its contexts in this folder.
    command.env("XDG_CONFIG_HOME", "/nonexistent");
    command.kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }
}

/// Runs a command to its end.
pub async fn run(command: &mut Command, input: &str) -> Ran {
    run_within(PATIENCE, command, input).await
}

pub async fn run_within(limit: std::time::Duration, command: &mut Command, input: &str) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A command that refuses its arguments exits without reading.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let (_, output) = tokio::join!(feed, timeout(limit, child.wait_with_output()));
    let output = output.expect("the command hung").unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap_or(-1),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

/// A process in the background. Dropping it kills it, and prints the end of its log if the test is
/// failing.
pub struct Worker {
    child: Child,
    log: NamedTempFile,
}

impl Worker {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = log.reopen().unwrap();
        Self {
            child: command
                .stdout(file.try_clone().unwrap())
                .stderr(file)
                .kill_on_drop(true)
                .spawn()
                .unwrap(),
            log,
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub async fn logs(&self, text: &str) {
        until(&format!("the log has {text:?}"), async || {
            self.log().contains(text)
        })
        .await;
    }

    pub async fn scoring(self) -> Self {
        until("it is scoring", async || {
            self.log().contains(".guesses") || self.log().contains("\nerror: ")
        })
        .await;
        assert!(self.log().contains(".guesses"), "it did not start");
        self
    }

    /// The address that it serves HTTP on.
    pub async fn http(&self) -> String {
        let address = |log: String| {
            Some(
                log.split_once("serving http://")?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        };
        super::eventually("it serves HTTP", async || address(self.log())).await
    }

    /// The sum of every series whose name and labels start with `prefix`. There must be one.
    pub async fn metric(&self, prefix: &str) -> f64 {
        let (_, text) = super::get(&self.http().await, "/metrics").await.unwrap();
        let values: Vec<f64> = text
            .lines()
            .filter(|line| line.starts_with(prefix))
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .collect();
        assert!(!values.is_empty(), "no {prefix} in {text}");
        values.iter().sum()
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().expect("a running process") as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Returns once all of its threads have stopped.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
        let status = waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED)).unwrap();
        assert!(matches!(status, WaitStatus::Stopped(..)), "{status:?}");
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        timeout(PATIENCE, self.child.wait())
            .await
            .expect("the process did not exit")
            .unwrap()
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        assert_eq!(self.exit().await.code(), Some(0));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- end of a log\n{}",
                lines[lines.len().saturating_sub(12)..].join("\n")
            );
        }
    }
}

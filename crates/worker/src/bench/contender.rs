//! The process under test. It is a process of its own, so that its CPU time and memory are its
//! alone.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::broker::connection::Connection;

pub struct Contender(Child);

impl Contender {
    /// Starts `worker run` with its defaults, or else `command`. Either finds the namespace in its
    /// environment.
    pub fn start(connection: &Connection, command: &[String]) -> Result<Self> {
        let mut process = match command {
            [] => Command::new(std::env::current_exe()?),
            [program, ..] => Command::new(program),
        };
        match command {
            [] => process.args(["run", "--log-level", "warn", "--http", "127.0.0.1:0"]),
            [_, arguments @ ..] => process.args(arguments),
        };
        // Production's settings would change what is measured, or send it to production's
        // collector.
        for (name, _) in std::env::vars_os() {
            if name
                .to_str()
                .is_some_and(|name| name.starts_with("SCORING_") || name.starts_with("OTEL_"))
            {
                process.env_remove(name);
            }
        }
        connection.pass_to(&mut process);
        Ok(Self(
            process
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .spawn()
                .context("cannot start the worker")?,
        ))
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        ensure!(self.0.try_wait()?.is_none(), "a worker exited");
        Ok(())
    }

    /// The CPU time of all its threads, where the system tells.
    pub fn cpu_time(&self) -> Option<Duration> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id())).ok()?;
        let nanos = |stats: String| {
            stats
                .split(' ')
                .next()?
                .parse()
                .ok()
                .map(Duration::from_nanos)
        };
        threads
            .map(|thread| {
                nanos(std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?)
            })
            .sum()
    }

    /// The most memory that it has had resident, in MiB, where the system tells.
    pub fn peak_memory(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?
            .trim()
            .strip_suffix(" kB")?;
        Some(kib.parse::<f64>().ok()? / 1024.0)
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

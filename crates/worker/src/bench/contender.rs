//! The process under test. It is a process of its own, so that its CPU time and memory are its
//! alone.

use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const STOP_POLL: Duration = Duration::from_millis(5);

/// Dropping it kills the process.
pub struct Contender(Child);

impl Contender {
    pub fn start(mut command: Command) -> Result<Self> {
        Ok(Self(command.spawn().context("cannot start the worker")?))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.0.id() as i32), signal)?)
    }

    /// Ends it in good order, so that it leaves no work unacknowledged for the next one to wait for.
    pub async fn stop(mut self) -> Result<()> {
        self.signal(Signal::SIGTERM)?;
        while self.0.try_wait()?.is_none() {
            tokio::time::sleep(STOP_POLL).await;
        }
        Ok(())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        ensure!(self.0.try_wait()?.is_none(), "a worker exited");
        Ok(())
    }

    /// The CPU time of all its threads, where the system tells.
    pub fn cpu_time(&self) -> Option<Duration> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id())).ok()?;
        let mut total = Duration::ZERO;
        for thread in threads {
            let stats = std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            // The first figure is the thread's time on a CPU.
            let nanos = stats.split(' ').next()?.parse().ok()?;
            total += Duration::from_nanos(nanos);
        }
        Some(total)
    }

    /// The most memory that it has had resident, in MiB, where the system tells.
    pub fn peak_memory(&self) -> Option<f64> {
        memory(self.0.id(), "VmHWM:")
    }
}

/// One of the sizes that Linux gives for a process, in MiB.
pub fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .trim()
        .strip_suffix(" kB")?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

impl Drop for Contender {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

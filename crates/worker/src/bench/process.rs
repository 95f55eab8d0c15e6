//! The process under test. It is a process of its own, so that its CPU time and memory are its
//! alone.

use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::throttle::Throttle;

const STOP_POLL: Duration = Duration::from_millis(5);

/// Dropping it kills the process.
pub struct MeasuredProcess {
    child: Child,
    throttle: Option<Throttle>,
}

impl MeasuredProcess {
    pub fn start(mut command: Command) -> Result<Self> {
        let child = command.spawn().context("cannot start the worker")?;
        Ok(Self {
            child,
            throttle: None,
        })
    }

    /// Throttles the process to a share of one core, if a share is given.
    pub fn throttled_to(mut self, share: Option<f64>) -> Self {
        self.throttle = share.map(|share| Throttle::start(self.child.id(), share));
        self
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.child.id() as i32), signal)?)
    }

    /// Stops the process gracefully, so that the next worker need not wait for a redelivery.
    pub async fn stop(mut self) -> Result<()> {
        self.throttle = None;
        self.signal(Signal::SIGTERM)?;
        while self.child.try_wait()?.is_none() {
            tokio::time::sleep(STOP_POLL).await;
        }
        Ok(())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        ensure!(self.child.try_wait()?.is_none(), "a worker exited");
        Ok(())
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        cpu_time(self.child.id())
    }

    pub fn peak_memory(&self) -> Option<f64> {
        peak_memory(self.child.id())
    }
}

/// The CPU time of all of a process's threads. `None` without Linux's `/proc`.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?;
    let mut total = Duration::ZERO;
    for thread in threads {
        let stats = std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        // The first figure is the thread's time on a CPU.
        let nanos = stats.split(' ').next()?.parse().ok()?;
        total += Duration::from_nanos(nanos);
    }
    Some(total)
}

/// A process's peak resident memory, in MiB. `None` without Linux's `/proc`.
pub fn peak_memory(pid: u32) -> Option<f64> {
    memory(pid, "VmHWM:")
}

/// A size from `/proc/<pid>/status`, such as `VmRSS:`, in MiB.
pub fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .trim()
        .strip_suffix(" kB")?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

impl Drop for MeasuredProcess {
    fn drop(&mut self) {
        self.throttle = None;
        // Either fails only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

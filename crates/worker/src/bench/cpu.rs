//! How a load's CPU time is split between the workers and the servers.

use std::time::Duration;

use serde::Serialize;

use super::harness::Harness;
use super::process::MeasuredProcess;

/// The CPU time that has been used so far. Either is `None` if it cannot be read.
#[derive(Clone, Copy)]
pub struct CpuTimes {
    workers: Option<Duration>,
    servers: Option<Duration>,
}

/// Microseconds of CPU time for each guess or call.
#[derive(Serialize)]
pub struct CpuCost {
    pub workers: Option<f64>,
    pub servers: Option<f64>,
}

impl CpuTimes {
    pub fn now(harness: &Harness, workers: &[MeasuredProcess]) -> Self {
        Self {
            workers: workers.iter().map(MeasuredProcess::cpu_time).sum(),
            servers: harness.server_cpu_time(),
        }
    }

    /// The time that was used since `before`, divided among `count` guesses or calls.
    pub fn cost_since(self, before: Self, count: u64) -> CpuCost {
        let each = |now: Option<Duration>, before: Option<Duration>| {
            Some(now?.saturating_sub(before?).as_secs_f64() * 1e6 / count as f64)
        };
        CpuCost {
            workers: each(self.workers, before.workers),
            servers: each(self.servers, before.servers),
        }
    }
}

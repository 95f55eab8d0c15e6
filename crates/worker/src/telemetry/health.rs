//! Whether a worker is ready, and whether it is stuck.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use scoring_client::{Namespace, Stream};

use crate::model::installed::Installed;

const PULSE_CHECK: Duration = Duration::from_secs(1);

/// How long a thread may show no sign of life, unless the operator says otherwise.
pub const DEFAULT_STUCK_AFTER: Duration = Duration::from_secs(30);

/// A worker's two jobs. Each has a thread and a connection of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Pipeline,
    Games,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Pipeline => "pipeline",
            Self::Games => "games",
        })
    }
}

#[derive(Default)]
pub struct Health {
    /// For each role, how many checks have passed with no sign of life.
    silences: [AtomicU32; 2],
    consuming: AtomicBool,
    failing_writes: AtomicU32,
    obstacle: Mutex<Option<String>>,
}

/// Counts as a failing write for as long as it lives.
pub struct Failing<'a>(&'a Health);

impl Drop for Failing<'_> {
    fn drop(&mut self) {
        self.0.failing_writes.fetch_sub(1, Relaxed);
    }
}

impl Health {
    /// A role has finished something, has nothing to do, or is busy retrying. A restart would cure
    /// none of those.
    pub fn pulse(&self, role: Role) {
        self.silences[role as usize].store(0, Relaxed);
    }

    /// Must run on a thread that neither role can block.
    pub async fn count_silences(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(PULSE_CHECK).await;
            for silences in &self.silences {
                silences.fetch_add(1, Relaxed);
            }
        }
    }

    pub fn liveness(&self, stuck_after: Duration) -> Result<(), String> {
        let is_stuck =
            |&role: &Role| PULSE_CHECK * self.silences[role as usize].load(Relaxed) > stuck_after;
        let stuck = [Role::Pipeline, Role::Games].into_iter().find(is_stuck);
        stuck.map_or(Ok(()), |role| {
            Err(format!(
                "the {role} thread has done nothing for {stuck_after:?}"
            ))
        })
    }

    pub fn set_consuming(&self, consuming: bool) {
        self.consuming.store(consuming, Relaxed);
    }

    pub fn failing(&self) -> Failing<'_> {
        self.failing_writes.fetch_add(1, Relaxed);
        Failing(self)
    }

    /// Finds the obstacles that would otherwise show only once a guess has met them.
    pub fn survey(&self, names: &Namespace, installed: &Installed) {
        let full = [Stream::Results, Stream::Sealed, Stream::Rejected]
            .into_iter()
            .find(|&stream| installed.stream(stream).is_full());
        let paused = installed
            .consumer
            .paused
            .then(|| "the consumer is paused".to_owned());
        let obstacle = full
            .map(|stream| format!("{} is full", names.stream(stream)))
            .or(paused);
        *self.obstacle.lock().unwrap_or_else(PoisonError::into_inner) = obstacle;
    }

    pub fn readiness(&self) -> Result<(), String> {
        if !self.consuming.load(Relaxed) {
            return Err("not consuming".to_owned());
        }
        let obstacle = self
            .obstacle
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let failing =
            (self.failing_writes.load(Relaxed) > 0).then(|| "writes are failing".to_owned());
        obstacle.or(failing).map_or(Ok(()), Err)
    }
}

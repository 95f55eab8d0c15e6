//! Whether a worker is ready, and whether it is stuck.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};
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
    /// What the latest survey found that would stop guesses from being handled.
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
    /// Records a sign of life: a role has finished something, has nothing to do, or is busy
    /// retrying. A failed liveness probe gets the worker restarted, which would help none of those.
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
        for role in [Role::Pipeline, Role::Games] {
            let silent_for = PULSE_CHECK * self.silences[role as usize].load(Relaxed);
            if silent_for > stuck_after {
                return Err(format!(
                    "the {role} thread has done nothing for {stuck_after:?}"
                ));
            }
        }
        Ok(())
    }

    pub fn set_consuming(&self, consuming: bool) {
        self.consuming.store(consuming, Relaxed);
    }

    pub fn failing(&self) -> Failing<'_> {
        self.failing_writes.fetch_add(1, Relaxed);
        Failing(self)
    }

    /// Looks for a full stream or a paused consumer, so that an idle worker does not pass for ready
    /// until a guess runs into one.
    pub fn survey(&self, names: &Namespace, installed: &Installed) {
        *self.obstacle() = find_obstacle(names, installed);
    }

    pub fn readiness(&self) -> Result<(), String> {
        if !self.consuming.load(Relaxed) {
            return Err("not consuming".to_owned());
        }
        if let Some(obstacle) = &*self.obstacle() {
            return Err(obstacle.clone());
        }
        if self.failing_writes.load(Relaxed) > 0 {
            return Err("writes are failing".to_owned());
        }
        Ok(())
    }

    fn obstacle(&self) -> MutexGuard<'_, Option<String>> {
        self.obstacle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn find_obstacle(names: &Namespace, installed: &Installed) -> Option<String> {
    for stream in [Stream::Results, Stream::Sealed, Stream::Rejected] {
        if installed.stream(stream).is_full() {
            return Some(format!("{} is full", names.stream(stream)));
        }
    }
    if installed.consumer.paused {
        return Some("the consumer is paused".to_owned());
    }
    None
}

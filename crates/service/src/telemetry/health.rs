//! Whether a worker is ready, and whether it is stuck.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use scoring_client::{Namespace, Stream};

use crate::setup::installed::Installed;

const PULSE_EVERY: Duration = Duration::from_millis(500);
const PULSE_CHECK: Duration = Duration::from_secs(1);

/// How long a worker may show no sign of life, unless the operator says otherwise.
pub const DEFAULT_STUCK_AFTER: Duration = Duration::from_secs(30);

/// A worker is not ready once its pulls have gone unanswered for this long. An election is shorter.
pub const UNANSWERED_LIMIT: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Health {
    /// How many checks have passed with no sign of life.
    silences: AtomicU32,
    stuck_after: OnceLock<Duration>,
    consuming: AtomicBool,
    unanswered_seconds: AtomicU32,
    serving: AtomicBool,
    storage_full: AtomicBool,
    failing_writes: AtomicU32,
    /// What the latest survey found that would stop guesses from being handled.
    obstacle: Mutex<Option<String>>,
}

/// Counts as a failing write for as long as it lives.
pub struct FailingWriteGuard<'a>(&'a Health);

impl Drop for FailingWriteGuard<'_> {
    fn drop(&mut self) {
        self.0.failing_writes.fetch_sub(1, Relaxed);
    }
}

/// The API counts as served for as long as this lives.
pub struct ServingGuard<'a>(&'a Health);

impl Drop for ServingGuard<'_> {
    fn drop(&mut self) {
        self.0.serving.store(false, Relaxed);
    }
}

impl Health {
    /// Records a sign of life: the worker has finished something, has nothing to do, or is busy
    /// retrying. A failed liveness probe gets the worker restarted, which would help none of those.
    pub fn pulse(&self) {
        self.silences.store(0, Relaxed);
    }

    /// Keeps recording signs of life while the worker waits. They stop only if its thread is
    /// blocked.
    pub async fn keep_pulsing(&self) -> Infallible {
        loop {
            self.pulse();
            tokio::time::sleep(PULSE_EVERY).await;
        }
    }

    /// Must run on a thread of its own, which the worker cannot block.
    pub async fn count_silences(&self) -> Infallible {
        loop {
            tokio::time::sleep(PULSE_CHECK).await;
            self.silences.fetch_add(1, Relaxed);
        }
    }

    /// Only the first call counts.
    pub fn set_stuck_after(&self, silence: Duration) {
        self.stuck_after.get_or_init(|| silence);
    }

    pub fn liveness(&self) -> Result<(), String> {
        let stuck_after = *self.stuck_after.get().unwrap_or(&DEFAULT_STUCK_AFTER);
        let silent_for = PULSE_CHECK * self.silences.load(Relaxed);
        if silent_for > stuck_after {
            return Err(format!("the worker has done nothing for {stuck_after:?}"));
        }
        Ok(())
    }

    /// Also clears the time for which pulls have gone unanswered.
    pub fn set_consuming(&self, consuming: bool) {
        self.consuming.store(consuming, Relaxed);
        self.set_unanswered(Duration::ZERO);
    }

    pub fn set_unanswered(&self, silence: Duration) {
        self.unanswered_seconds
            .store(silence.as_secs() as u32, Relaxed);
    }

    /// For how long pulls have got no answer, while the connection was up.
    pub fn unanswered(&self) -> Duration {
        Duration::from_secs(self.unanswered_seconds.load(Relaxed).into())
    }

    pub fn set_storage_full(&self, is_full: bool) {
        self.storage_full.store(is_full, Relaxed);
    }

    pub fn is_storage_full(&self) -> bool {
        self.storage_full.load(Relaxed)
    }

    pub fn serving(&self) -> ServingGuard<'_> {
        self.serving.store(true, Relaxed);
        ServingGuard(self)
    }

    pub fn failing(&self) -> FailingWriteGuard<'_> {
        self.failing_writes.fetch_add(1, Relaxed);
        FailingWriteGuard(self)
    }

    /// Looks for a full stream or a paused consumer, so that an idle worker does not pass for ready
    /// until a guess runs into one.
    pub fn survey(&self, names: &Namespace, installed: &Installed) {
        *self.obstacle() = find_obstacle(names, installed);
    }

    pub fn readiness(&self) -> Result<(), String> {
        if self.unanswered() >= UNANSWERED_LIMIT {
            return Err("pulls go unanswered".to_owned());
        }
        if self.is_storage_full() {
            return Err("storage is full".to_owned());
        }
        if !self.consuming.load(Relaxed) {
            return Err("not consuming".to_owned());
        }
        if let Some(obstacle) = &*self.obstacle() {
            return Err(obstacle.clone());
        }
        if self.failing_writes.load(Relaxed) > 0 {
            return Err("writes are failing".to_owned());
        }
        if !self.serving.load(Relaxed) {
            return Err("not serving the API".to_owned());
        }
        Ok(())
    }

    fn obstacle(&self) -> MutexGuard<'_, Option<String>> {
        self.obstacle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn find_obstacle(names: &Namespace, installed: &Installed) -> Option<String> {
    // A full log is left out, as the guesses that are in it can still be handled.
    for stream in [
        Stream::Journal,
        Stream::Books,
        Stream::Results,
        Stream::Rejected,
    ] {
        if installed.stream(stream).is_full() {
            return Some(format!("{} is full", names.stream(stream)));
        }
    }
    if installed.consumer.paused {
        return Some("the consumer is paused".to_owned());
    }
    None
}

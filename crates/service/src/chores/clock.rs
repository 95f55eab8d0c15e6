//! Tells when a message has been stored for long enough to be on disk.

use std::sync::LazyLock;
use std::time::Duration;

use time::OffsetDateTime;
use tokio::time::Instant;

/// Well beyond the two minutes after which a server syncs by default.
const ON_DISK_AFTER: Duration = Duration::from_secs(600);

/// The environment variable that shortens [`ON_DISK_AFTER`], for tests.
const VARIABLE: &str = "SCORING_ON_DISK_AFTER";

#[cfg(test)]
thread_local! {
    static SIMULATED: std::cell::Cell<Option<Duration>> = const { std::cell::Cell::new(None) };
}

/// How old a message must be before no power loss can take it.
pub fn on_disk_after() -> Duration {
    static SET: LazyLock<Option<Duration>> =
        LazyLock::new(|| humantime::parse_duration(&std::env::var(VARIABLE).ok()?).ok());
    #[cfg(test)]
    if let Some(simulated) = SIMULATED.get() {
        return simulated;
    }
    SET.map_or(ON_DISK_AFTER, |set| set.min(ON_DISK_AFTER))
}

/// Sets [`on_disk_after`] for this thread.
#[cfg(test)]
pub fn set_on_disk_after(age: Duration) {
    SIMULATED.set(Some(age));
}

/// A lower bound on the broker's time: a stamp, plus the time that has passed since it was seen.
/// This machine's time of day plays no part, so a wrong clock removes nothing early.
pub(super) struct BrokerClock {
    stamp: OffsetDateTime,
    seen_at: Instant,
}

impl BrokerClock {
    pub fn new() -> Self {
        Self {
            stamp: OffsetDateTime::UNIX_EPOCH,
            seen_at: Instant::now(),
        }
    }

    pub fn has_reached(&mut self, stamp: OffsetDateTime) {
        if stamp > self.now() {
            (self.stamp, self.seen_at) = (stamp, Instant::now());
        }
    }

    pub fn now(&self) -> OffsetDateTime {
        self.stamp + self.seen_at.elapsed()
    }

    pub fn until(&self, time: OffsetDateTime) -> Duration {
        (time - self.now()).try_into().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_clock_runs_on_from_the_latest_stamp_and_never_goes_back() {
        let second = |n| OffsetDateTime::UNIX_EPOCH + Duration::from_secs(n);
        let mut clock = BrokerClock::new();
        clock.has_reached(second(1000));
        tokio::time::advance(Duration::from_secs(5)).await;
        clock.has_reached(second(1002));
        assert_eq!(clock.now(), second(1005));
        assert_eq!(clock.until(second(1007)), Duration::from_secs(2));
        assert_eq!(clock.until(second(1)), Duration::ZERO);
    }
}

//! How well a worker's API is answering.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use scoring_client::ApiError;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// An answer that takes longer than this is slow.
pub const SLOW: Duration = Duration::from_secs(1);

/// How far back a worker's report goes.
pub const REPORT_WINDOW: Duration = Duration::from_secs(20);

/// Requests are tallied in slots of this length.
const SLOT: Duration = Duration::from_secs(1);

const BUCKETS: [f64; 10] = [0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0];

#[derive(Clone, Copy, PartialEq)]
pub enum ApiOutcome {
    Ok,
    /// The request was refused, as it would be on any worker.
    Refused,
    /// This worker could not find the answer.
    Unavailable,
}

impl ApiOutcome {
    pub fn of(error: Option<&ApiError>) -> Self {
        match error {
            None => Self::Ok,
            Some(error) if error.code == ApiError::UNAVAILABLE => Self::Unavailable,
            Some(_) => Self::Refused,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestCounts {
    pub requests: u64,
    pub unavailable: u64,
    pub slow: u64,
}

impl std::iter::Sum for RequestCounts {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |sum, each| Self {
            requests: sum.requests + each.requests,
            unavailable: sum.unavailable + each.unavailable,
            slow: sum.slow + each.slow,
        })
    }
}

pub struct ApiMetrics {
    /// In the order of [`ApiOutcome`].
    requests: [Counter; 3],
    seconds: Histogram,
    /// Oldest first, each with the time at which it began.
    slots: Mutex<VecDeque<(Instant, RequestCounts)>>,
}

impl ApiMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        let requests = Family::<[(&str, &str); 1], Counter>::default();
        let help = "API requests, by how they were answered";
        registry.register("api_requests", help, requests.clone());
        let seconds = Histogram::new(BUCKETS);
        let help = "From taking an API request to having its answer";
        registry.register("api_seconds", help, seconds.clone());
        Self {
            requests: ["ok", "refused", "unavailable"]
                .map(|outcome| requests.get_or_create_owned(&[("outcome", outcome)])),
            seconds,
            slots: Mutex::default(),
        }
    }

    pub fn count(&self, answered: ApiOutcome, took: Duration) {
        self.requests[answered as usize].inc();
        self.seconds.observe(took.as_secs_f64());

        let now = Instant::now();
        let mut slots = self.recent_slots(now);
        let current = slots.pop_back_if(|(began, _)| now - *began < SLOT);
        let (began, mut tally) = current.unwrap_or((now, RequestCounts::default()));
        tally.requests += 1;
        tally.unavailable += u64::from(answered == ApiOutcome::Unavailable);
        tally.slow += u64::from(took > SLOW);
        slots.push_back((began, tally));
    }

    pub fn recent_tally(&self) -> RequestCounts {
        self.recent_slots(Instant::now())
            .iter()
            .map(|&(_, tally)| tally)
            .sum()
    }

    fn recent_slots(&self, now: Instant) -> MutexGuard<'_, VecDeque<(Instant, RequestCounts)>> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        while slots
            .pop_front_if(|(began, _)| now - *began >= REPORT_WINDOW)
            .is_some()
        {}
        slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_report_forgets_what_is_no_longer_recent() {
        let api = ApiMetrics::new(&mut Registry::default());
        let tally = |requests, unavailable, slow| RequestCounts {
            requests,
            unavailable,
            slow,
        };
        api.count(ApiOutcome::Unavailable, SLOW);
        api.count(ApiOutcome::Refused, SLOW);
        tokio::time::advance(REPORT_WINDOW / 2).await;
        api.count(ApiOutcome::Ok, 2 * SLOW);
        assert_eq!(api.recent_tally(), tally(3, 1, 1));
        tokio::time::advance(REPORT_WINDOW / 2).await;
        assert_eq!(api.recent_tally(), tally(1, 0, 1));
    }
}

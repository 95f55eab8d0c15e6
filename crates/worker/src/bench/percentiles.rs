//! Sums up a set of timings.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

/// Percentiles, in milliseconds.
#[derive(Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

/// How long a call takes, if it succeeds, and what it gives.
pub async fn timed<T, E>(call: impl Future<Output = Result<T, E>>) -> Result<(Duration, T), E> {
    let started = Instant::now();
    let answer = call.await?;
    Ok((started.elapsed(), answer))
}

impl Percentiles {
    pub fn of(times: impl IntoIterator<Item = Duration>) -> Self {
        let mut micros = Histogram::<u64>::new(3).expect("three digits are within its range");
        for time in times {
            micros += time.as_micros() as u64;
        }
        let at = |quantile| micros.value_at_quantile(quantile) as f64 / 1000.0;
        Self {
            p50: at(0.5),
            p99: at(0.99),
            max: at(1.0),
        }
    }
}

impl std::fmt::Display for Percentiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "p50 {:.2} ms, p99 {:.2} ms, max {:.2} ms",
            self.p50, self.p99, self.max
        )
    }
}

//! Benchmarks, in a throwaway namespace. Each checks its counts before it gives a figure.

pub mod board;
mod contender;
pub mod drain;
pub mod latency;
mod load;
mod site;

pub use site::Site;

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use self::contender::Contender;

#[derive(clap::Args)]
pub struct Plan {
    /// What the guesses are
    #[arg(long, default_value = "self-contained")]
    pub kind: drain::Kind,
    /// How many are in the backlog or the game
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1000..))]
    pub guesses: u64,
    /// How long each rate is held
    #[arg(long, default_value = "5s", value_parser = crate::model::quantity::positive_duration)]
    duration: Duration,
    /// How many workers, all on this machine
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    workers: u8,
    /// A program to measure in place of the worker; it gets NATS_URL and SCORING_NAMESPACE
    #[arg(last = true)]
    command: Vec<String>,
}

impl Plan {
    fn start(&self, site: &Site) -> anyhow::Result<Vec<Contender>> {
        (0..self.workers)
            .map(|_| Contender::start(&site.connection, &self.command))
            .collect()
    }
}

/// Percentiles, in milliseconds.
#[derive(Serialize)]
pub struct Spread {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Spread {
    fn of(times: impl IntoIterator<Item = Duration>) -> Self {
        let mut micros = Histogram::<u64>::new(3).expect("three digits are within its range");
        times
            .into_iter()
            .for_each(|time| micros += time.as_micros() as u64);
        let at = |quantile| micros.value_at_quantile(quantile) as f64 / 1000.0;
        Self {
            p50: at(0.5),
            p99: at(0.99),
            max: at(1.0),
        }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "p50 {:.2} ms, p99 {:.2} ms, max {:.2} ms",
            self.p50, self.p99, self.max
        )
    }
}

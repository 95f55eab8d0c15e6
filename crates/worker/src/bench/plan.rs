//! What to measure with.

use std::time::Duration;

use super::contender::Contender;
use super::kind::Kind;
use super::site::Site;

#[derive(clap::Args)]
pub struct Plan {
    /// What the guesses are
    #[arg(long, default_value = "self-contained")]
    pub kind: Kind,
    /// How many are in the backlog or the game
    #[arg(long, value_name = "N", default_value_t = 200_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1000..))]
    pub guesses: u64,
    /// How many games there are to list
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1000..))]
    pub games: u64,
    /// How long each rate is held
    #[arg(long, default_value = "5s", value_parser = scoring_service::setup::quantity::positive_duration)]
    pub duration: Duration,
    /// How many workers, all on this machine
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    workers: u8,
    /// A program to measure in place of the worker; it gets NATS_URL and SCORING_NAMESPACE
    #[arg(last = true)]
    command: Vec<String>,
}

impl Plan {
    pub fn start(&self, site: &Site) -> anyhow::Result<Vec<Contender>> {
        (0..self.workers)
            .map(|_| Contender::start(&site.connection, &self.command))
            .collect()
    }
}

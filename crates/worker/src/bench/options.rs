//! The flags that choose a benchmark's load, and the processes that it measures.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use scoring_client::{CONSUMER, Stream};
use scoring_service::broker::consumer::CreateConsumer;
use scoring_service::setup::{layout, quantity};

use super::harness::Harness;
use super::kind::GuessKind;
use super::process::MeasuredProcess;
use super::progress;
use super::rooms::Rooms;

#[derive(clap::Args)]
pub struct BenchOptions {
    /// What the guesses are
    #[arg(long, default_value = "self-contained")]
    pub kind: GuessKind,
    /// How many are in the backlog or the game
    #[arg(long, value_name = "N", default_value_t = 200_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1000..))]
    pub guesses: u64,
    /// How many games there are to list
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1000..))]
    pub games: u64,
    /// How long each load is held
    #[arg(long, default_value = "5s", value_parser = quantity::positive_duration)]
    pub duration: Duration,
    /// How many workers, all on this machine
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    workers: u8,
    /// Hold each to this share of one core, such as 0.2
    #[arg(long, value_name = "SHARE", value_parser = share)]
    cpu_share: Option<f64>,
    #[command(flatten)]
    pub rooms: Rooms,
    /// Another release's `worker` binary, to measure in place of this one
    #[arg(long, value_name = "PATH")]
    worker: Option<PathBuf>,
    /// A program to drain, or to time the latency of, in place of the worker. It gets NATS_URL and
    /// SCORING_NAMESPACE, and the durable consumer `workers` on the guess stream
    #[arg(last = true)]
    command: Vec<String>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|it| (0.05..=1.0).contains(it));
    share.ok_or("expected a number from 0.05 to 1")
}

impl BenchOptions {
    /// The `worker` binary that sets the namespace up, and that runs unless there is a command.
    pub fn worker(&self) -> std::io::Result<PathBuf> {
        self.worker.clone().map_or_else(std::env::current_exe, Ok)
    }

    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// Starts the workers, or copies of the command that was given in their place.
    pub async fn start(&self, harness: &Harness) -> Result<Vec<MeasuredProcess>> {
        let Some((program, arguments)) = self.command.split_first() else {
            return (0..self.workers)
                .map(|_| Ok(harness.spawn_worker()?.throttled_to(self.cpu_share)))
                .collect();
        };
        let js = &harness.js;
        let mut config = layout::consumer_config(None);
        // The filter hides the commands that created the games, which share the stream.
        config.filter_subject = js.names().root(Stream::Guesses).to_owned();
        let mut consumer = CreateConsumer::named(js, Stream::Guesses, CONSUMER, config);
        consumer.send(js).await?;
        let start = |_| {
            let mut command = harness.program(program);
            command.args(arguments);
            Ok(MeasuredProcess::start(command)?.throttled_to(self.cpu_share))
        };
        (0..self.workers).map(start).collect()
    }

    /// Starts the workers, and waits until all are ready.
    pub async fn start_and_wait(&self, harness: &Harness) -> Result<Vec<MeasuredProcess>> {
        let workers = self.start(harness).await?;
        progress::await_ready(&harness.js, workers.len()).await?;
        Ok(workers)
    }
}

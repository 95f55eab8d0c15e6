//! `status`.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde::Deserialize;

use super::exit::Exit;
use super::render::{Output, clear_screen, or_empty, plain, say, table};
use crate::status::monitor::UNPAID_AFTER;
use crate::status::source::StatusSource;
use scoring_service::broker::connection::Connection;
use scoring_service::setup::quantity;
use scoring_service::telemetry::fleet::WorkerReport;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

const WORKER_HEADER: &[&str] = &[
    "WORKER",
    "VERSION",
    "STATE",
    "ROLE",
    "IN FLIGHT",
    "SCORED",
    "DUPLICATES",
    "REJECTED",
];
const STREAM_HEADER: &[&str] = &[
    "STREAM", "MESSAGES", "SIZE", "REPLICAS", "OF LIMIT", "KEPT FOR",
];

#[derive(clap::Args)]
pub struct StatusCommand {
    /// Show it again every second
    #[arg(long)]
    watch: bool,
    /// Warn of a settlement that `payments` has left unread for this long [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = quantity::positive_duration)]
    unpaid_after: Option<Duration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// The part of a status that the tables show.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownStatus {
    backlog: u64,
    undecided: u64,
    in_flight: u64,
    oldest_waiting_seconds: f64,
    arriving_per_second: f64,
    handled_per_second: f64,
    seconds_to_drain: Option<f64>,
    mean_latency_seconds: Option<f64>,
    workers: Vec<WorkerReport>,
    streams: Vec<ShownStream>,
    rejections_by_code: BTreeMap<String, u64>,
    held_by_code: BTreeMap<String, u64>,
    warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownStream {
    name: String,
    messages: u64,
    bytes: u64,
    replicas: u64,
    fill: f64,
    max_age_seconds: Option<f64>,
}

impl StatusCommand {
    pub async fn run(self) -> Result<Exit> {
        let unpaid_after = self.unpaid_after.unwrap_or(UNPAID_AFTER);
        let mut source = StatusSource::new(self.connection.open().await?, unpaid_after);
        let mut status = source.next().await?;
        loop {
            if self.output.json {
                say(String::from_utf8_lossy(&status))?;
            } else {
                if self.watch {
                    clear_screen()?;
                }
                show(&serde_json::from_slice(&status).context("cannot read the status")?)?;
            }
            if !self.watch {
                return Ok(Exit::Done);
            }
            status = next_despite_faults(&mut source).await;
        }
    }
}

async fn next_despite_faults(source: &mut StatusSource) -> bytes::Bytes {
    loop {
        match source.next().await {
            Ok(status) => return status,
            Err(error) => tracing::warn!("{error:#}"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn show(status: &ShownStatus) -> io::Result<()> {
    show_flow(status)?;
    say(format!("rejections  {}", rejections(status)))?;
    say(format!("held games  {}\n", held_games(status)))?;
    let workers: Vec<_> = status.workers.iter().map(worker_row).collect();
    table(WORKER_HEADER, &workers)?;
    say("")?;
    let streams: Vec<_> = status.streams.iter().map(stream_row).collect();
    table(STREAM_HEADER, &streams)?;
    for warning in &status.warnings {
        say(format!("\nwarning: {}", plain(warning)))?;
    }
    Ok(())
}

fn show_flow(status: &ShownStatus) -> io::Result<()> {
    say(format!(
        "backlog     {}, {} undecided, {} in flight, the oldest {:.1}s old",
        status.backlog, status.undecided, status.in_flight, status.oldest_waiting_seconds
    ))?;
    say(format!(
        "rate        {:.0} handled and {:.0} arriving a second",
        status.handled_per_second, status.arriving_per_second
    ))?;
    match status.seconds_to_drain {
        Some(seconds) => say(format!("drains in   {}", span(seconds)))?,
        None => say("drains in   never, at this rate")?,
    }
    match status.mean_latency_seconds {
        Some(mean) => say(format!("latency     {:.1} ms on average", mean * 1000.0)),
        None => say("latency     -"),
    }
}

fn rejections(status: &ShownStatus) -> String {
    let by_code = &status.rejections_by_code;
    if by_code.is_empty() {
        return "none".to_owned();
    }
    let total: u64 = by_code.values().sum();
    format!("of the latest {total}: {}", counts(by_code))
}

fn held_games(status: &ShownStatus) -> String {
    if status.held_by_code.is_empty() {
        return "none".to_owned();
    }
    plain(&counts(&status.held_by_code))
}

fn counts(by_code: &BTreeMap<String, u64>) -> String {
    let counts: Vec<_> = by_code
        .iter()
        .map(|(code, count)| format!("{count} {code}"))
        .collect();
    counts.join(", ")
}

fn worker_row(worker: &WorkerReport) -> Vec<String> {
    let role = if worker.is_referee {
        "referee"
    } else {
        "standby"
    };
    vec![
        worker.name.clone(),
        worker.version.clone(),
        worker.problem.clone().unwrap_or("ready".to_owned()),
        role.to_owned(),
        worker.in_flight.to_string(),
        worker.scored.to_string(),
        worker.duplicates.to_string(),
        worker.rejected.to_string(),
    ]
}

fn stream_row(stream: &ShownStream) -> Vec<String> {
    let fill = if stream.fill > 0.0 {
        format!("{:.0}%", stream.fill * 100.0)
    } else {
        String::new()
    };
    vec![
        stream.name.clone(),
        stream.messages.to_string(),
        HumanBytes(stream.bytes).to_string(),
        stream.replicas.to_string(),
        fill,
        or_empty(stream.max_age_seconds.map(span)),
    ]
}

/// Such as `2m 5s`, rounded up to the second.
fn span(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds.ceil() as u64)).to_string()
}

//! `status`.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanBytes;

use super::exit::Exit;
use super::render::{Output, clear_screen, or_dash, or_empty, plain, say, say_json, table};
use crate::broker::connection::Connection;
use crate::status::monitor::Monitor;
use crate::status::snapshot;

#[derive(clap::Args)]
pub struct Status {
    /// Show it again every second
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub async fn run(self) -> Result<Exit> {
        let mut monitor = Monitor::new(self.connection.open().await?);
        let mut status = monitor.next().await.context(
            "cannot read the streams and the consumer; `worker init` creates missing ones",
        )?;
        loop {
            if self.output.json {
                say_json(&status)?;
            } else {
                self.watch.then(clear_screen).transpose()?;
                show(&status)?;
            }
            if !self.watch {
                return Ok(Exit::Done);
            }
            status = loop {
                match monitor.next().await {
                    Ok(status) => break status,
                    Err(fault) => tracing::warn!("{fault}"),
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            };
        }
    }
}

fn show(status: &snapshot::Status) -> io::Result<()> {
    let span =
        |seconds: f64| humantime::format_duration(Duration::from_secs(seconds.ceil() as u64));
    let snapshot::Status {
        backlog,
        in_flight,
        arriving_per_second,
        handled_per_second,
        ..
    } = status;
    say(format!(
        "backlog     {backlog}, {in_flight} in flight, the oldest {:.1}s old",
        status.oldest_waiting_seconds
    ))?;
    say(format!(
        "rate        {handled_per_second:.0} handled and {arriving_per_second:.0} arriving a second"
    ))?;
    say(format!(
        "drains in   {}",
        status
            .seconds_to_drain
            .map_or("never, at this rate".to_owned(), |left| span(left)
                .to_string())
    ))?;
    say(format!(
        "latency     {}",
        or_dash(
            status
                .mean_latency_seconds
                .map(|mean| format!("{:.1} ms on average", mean * 1000.0))
        )
    ))?;
    let codes: Vec<_> = status
        .rejections_by_code
        .iter()
        .map(|(code, count)| format!("{count} {code}"))
        .collect();
    let counted: u64 = status.rejections_by_code.values().sum();
    say(format!(
        "rejections  {}\n",
        if codes.is_empty() {
            "none".to_owned()
        } else {
            format!("of the latest {counted}: {}", codes.join(", "))
        }
    ))?;
    let workers = status.workers.iter().map(|worker| {
        let counts = [
            worker.in_flight as u64,
            worker.scored,
            worker.duplicates,
            worker.rejected,
        ]
        .map(|count| count.to_string());
        let state = worker.problem.clone().unwrap_or("ready".to_owned());
        [worker.name.clone(), worker.version.clone(), state]
            .into_iter()
            .chain(counts)
            .collect()
    });
    table(
        &[
            "WORKER",
            "VERSION",
            "STATE",
            "IN FLIGHT",
            "SCORED",
            "DUPLICATES",
            "REJECTED",
        ],
        &workers.collect::<Vec<_>>(),
    )?;
    let streams = status.streams.iter().map(|stream| {
        let (fill, kept) = (
            (stream.fill > 0.0).then(|| format!("{:.0}%", stream.fill * 100.0)),
            stream.max_age_seconds.map(span),
        );
        let (name, size) = (stream.name.clone(), HumanBytes(stream.bytes).to_string());
        vec![
            name,
            stream.messages.to_string(),
            size,
            stream.replicas.to_string(),
            or_empty(fill),
            or_empty(kept),
        ]
    });
    say("")?;
    table(
        &[
            "STREAM", "MESSAGES", "SIZE", "REPLICAS", "OF LIMIT", "KEPT FOR",
        ],
        &streams.collect::<Vec<_>>(),
    )?;
    status
        .warnings
        .iter()
        .try_for_each(|warning| say(format!("\nwarning: {}", plain(warning))))
}

//! `init`, `status` and `health`.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde_json::Value;

use super::Exit;
use super::render::{
    Listing, Output, clear_screen, or_dash, or_empty, plain, say, say_json, table,
};
use crate::broker::connection::Connection;
use crate::broker::inspect;
use crate::setup::init::Changes;
use crate::setup::step::Action;

use crate::setup::provision;
use crate::status::http::Address;
use crate::status::monitor::{self, Monitor};

#[derive(clap::Args)]
pub struct Init {
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Init {
    pub async fn run(self) -> Result<Exit> {
        let js = provision::patiently(async || {
            let connected = self
                .connection
                .options()?
                .connect(self.connection.servers()?)
                .await;
            Ok(self
                .connection
                .jetstream(connected.map_err(|error| self.connection.explain(&error))?))
        })
        .await?;
        let steps = provision::patiently(async || self.changes.plan(&js).await).await?;
        if !self.dry_run {
            for (taken, step) in steps.iter().enumerate() {
                let changed = steps[..taken]
                    .iter()
                    .filter(|step| step.action != Action::Keep)
                    .map(|step| &step.name);
                let changed = changed.collect::<Vec<_>>();
                provision::patiently(async || step.take(&js).await)
                    .await
                    .with_context(|| {
                        format!(
                            "changed {changed:?}, but cannot {} {}",
                            step.action, step.name
                        )
                    })?;
            }
            provision::patiently(async || {
                Ok(inspect::installed(&js)
                    .await?
                    .check(js.names(), &js.nats().server_version())?)
            })
            .await?;
        }
        let mut listing = Listing::new(self.output, &["NAME", "ACTION", "CHANGES"]);
        for step in &steps {
            let change = |(key, old, new): &(String, Value, Value)| {
                format!("{key} {} → {}", setting(key, old), setting(key, new))
            };
            let action = if self.dry_run {
                format!("would {}", step.action)
            } else {
                step.action.to_string()
            };
            listing.add(step, || {
                vec![
                    step.name.clone(),
                    action,
                    step.changes
                        .iter()
                        .map(change)
                        .collect::<Vec<_>>()
                        .join(", "),
                ]
            })?;
        }
        listing.flush()?;
        Ok(Exit::Done)
    }
}

fn setting(key: &str, value: &Value) -> String {
    match (key, value.as_u64().filter(|&number| number > 0)) {
        ("max_age" | "ack_wait" | "duplicate_window", Some(nanos)) => {
            humantime::format_duration(Duration::from_nanos(nanos)).to_string()
        }
        ("max_bytes", Some(bytes)) => HumanBytes(bytes).to_string(),
        ("max_age" | "max_bytes", None) => "none".to_owned(),
        _ => value.to_string(),
    }
}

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

fn show(status: &monitor::Status) -> io::Result<()> {
    let span =
        |seconds: f64| humantime::format_duration(Duration::from_secs(seconds.ceil() as u64));
    let monitor::Status {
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

#[derive(clap::Args)]
pub struct Health {
    /// Ask /readyz rather than /healthz
    #[arg(long)]
    ready: bool,
    #[command(flatten)]
    address: Address,
}

impl Health {
    /// Every failure is exit code 1, which is what a container runtime expects.
    pub fn run(self) -> Result<Exit> {
        let ask = || {
            let mut address = self.address.resolve()?.context("HTTP is off")?;
            if address.ip().is_unspecified() {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            let request = ureq::get(format!(
                "http://{address}/{}",
                if self.ready { "readyz" } else { "healthz" }
            ))
            .config();
            let reply = request
                .proxy(None)
                .http_status_as_error(false)
                .timeout_global(Some(Duration::from_secs(2)))
                .build()
                .call();
            let mut reply = reply.with_context(|| format!("no answer from {address}"))?;
            anyhow::Ok((
                reply.status().is_success(),
                reply.body_mut().read_to_string()?,
            ))
        };
        let (healthy, words) = ask().unwrap_or_else(|error| (false, format!("{error:#}")));
        say(plain(words.trim()))?;
        Ok(if healthy { Exit::Done } else { Exit::No })
    }
}

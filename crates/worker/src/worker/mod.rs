//! A running worker: its two threads, and how they stop.
//!
//! One thread runs one session after another. The thread that starts it serves HTTP, so probes are
//! answered even if the sessions are stuck.

mod hooks;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use scoring_service::broker::connection::Connection;
use scoring_service::session::Sessions;
use scoring_service::setup::provision::CreateOptions;
use scoring_service::setup::quantity;
use scoring_service::telemetry::health::DEFAULT_STUCK_AFTER;
use scoring_service::webhook::Webhook;
use scoring_service::worker::Worker;
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::hooks::CommandHooks;
use crate::http::{self, HttpListener};
use crate::status::servers::Servers;

/// However stuck its sessions are, a worker that is told to stop exits within this.
const STOP_BOUND: Duration = Duration::from_secs(8);

/// How a worker judges its own health, and its servers'.
#[derive(Default, clap::Args)]
pub struct Checks {
    /// How long the worker may show no sign of life before /healthz fails [default: 30s]
    #[arg(long, env = "SCORING_STUCK_AFTER", value_name = "DURATION")]
    #[arg(value_parser = quantity::positive_duration)]
    stuck_after: Option<Duration>,
    #[command(flatten)]
    servers: Servers,
}

/// Works until it is stopped, or until something needs an operator.
pub async fn run(
    connection: Connection,
    wanted: CreateOptions,
    site: Option<HttpListener>,
    webhook: Option<Webhook>,
    checks: Checks,
    stop: CancellationToken,
) -> Result<()> {
    let hooks = Box::new(CommandHooks { wanted });
    let mut worker = Worker::new(wanted, stop, hooks);
    worker.webhook = webhook;
    let worker = Arc::new(worker);
    let metrics = &worker.metrics;
    let stuck_after = checks.stuck_after.unwrap_or(DEFAULT_STUCK_AFTER);
    metrics.health.set_stuck_after(stuck_after);
    let sessions = run_sessions(worker.clone(), connection.clone());
    let http = async {
        match site {
            Some(site) => http::serve(site, &worker, connection).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        ended = unless_stuck(sessions, &worker.stop) => ended,
        failed = http => failed,
        never = metrics.health.count_silences() => match never {},
        never = checks.servers.poll_forever(metrics) => match never {},
    }
}

async fn run_sessions(worker: Arc<Worker>, connection: Connection) -> Result<()> {
    tokio::task::spawn_blocking(move || Sessions::new(&worker, &connection).run()).await??;
    info!("stopped");
    Ok(())
}

/// Waits for the sessions to end, but for at most [`STOP_BOUND`] after a stop. A time-out is not
/// logged, as the sessions may be stuck writing to standard error.
async fn unless_stuck(
    sessions: impl Future<Output = Result<()>>,
    stop: &CancellationToken,
) -> Result<()> {
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(STOP_BOUND).await;
    };
    tokio::select! {
        ended = sessions => ended,
        () = out_of_time => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stop_reports_a_failure_and_does_not_wait_for_stuck_sessions() {
        let stop = CancellationToken::new();
        stop.cancel();
        let failed = unless_stuck(async { anyhow::bail!("refused") }, &stop).await;
        assert_eq!(failed.unwrap_err().to_string(), "refused");
        assert!(unless_stuck(std::future::pending(), &stop).await.is_ok());
    }
}

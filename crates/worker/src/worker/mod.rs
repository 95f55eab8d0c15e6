//! A running worker: its threads, and how they stop.
//!
//! A worker has two [`roles`], each on a thread of its own. Each runs one [`session`] after
//! another. The thread that starts them serves HTTP, so probes are answered even if both are stuck.

pub mod roles;
mod session;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::roles::Roles;
use self::session::Sessions;
use scoring_service::broker::connection::Connection;
use scoring_service::setup::quantity;
use scoring_service::setup::provision::Wanted;
use crate::status::http::{self, Site};
use crate::status::servers::Servers;
use scoring_service::telemetry::health::{DEFAULT_STUCK_AFTER, Role};

/// However stuck its threads are, a worker that is told to stop exits within this.
const STOP_BOUND: Duration = Duration::from_secs(8);

/// How a worker judges its own health, and its servers'.
#[derive(Default, clap::Args)]
pub struct Checks {
    /// How long a thread may show no sign of life before /healthz fails [default: 30s]
    #[arg(long, env = "SCORING_STUCK_AFTER", value_name = "DURATION")]
    #[arg(value_parser = quantity::positive_duration)]
    stuck_after: Option<Duration>,
    #[command(flatten)]
    servers: Servers,
}

pub struct Worker {
    connection: Connection,
    roles: Arc<Roles>,
}

impl Worker {
    pub fn new(connection: Connection, wanted: Wanted, stop: CancellationToken) -> Self {
        Self {
            connection,
            roles: Arc::new(Roles::new(wanted, stop)),
        }
    }

    /// Works until it is stopped, or until something needs an operator.
    pub async fn run(self, site: Option<Site>, checks: Checks) -> Result<()> {
        let metrics = &self.roles.metrics;
        let stuck_after = checks.stuck_after.unwrap_or(DEFAULT_STUCK_AFTER);
        metrics.health.set_stuck_after(stuck_after);
        let roles = stream::iter([Role::Pipeline, Role::Games]);
        let endings = roles.map(|role| self.run_role(role)).buffer_unordered(2);
        let http = async {
            match site {
                Some(site) => http::serve(site, metrics.clone(), self.connection.clone()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            ended = first_failure(endings, &self.roles.stop) => ended,
            failed = http => failed,
            never = metrics.health.count_silences() => match never {},
            never = checks.servers.keep_looking(metrics) => match never {},
        }
    }

    async fn run_role(&self, role: Role) -> Result<()> {
        let connection = self.connection.clone();
        let roles = self.roles.clone();
        let thread = tokio::task::spawn_blocking(move || {
            // However one role ends, even by a panic, the other must not run on alone.
            let _stop_the_other = roles.stop.drop_guard_ref();
            Sessions::new(role, &roles, &connection).run()
        });
        thread.await?
    }
}

/// Waits for the roles to end, but not for one that is stuck. The other's failure still counts.
async fn first_failure(
    endings: impl Stream<Item = Result<()>>,
    stop: &CancellationToken,
) -> Result<()> {
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(STOP_BOUND).await;
    };
    let ended: Vec<_> = endings.take_until(out_of_time).collect().await;
    let has_stuck_role = ended.len() < 2;
    ended.into_iter().collect::<Result<()>>()?;
    // A role may be stuck on the log itself.
    if !has_stuck_role {
        info!("stopped");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_roles_failure_is_reported_though_the_other_is_stuck() {
        let stop = CancellationToken::new();
        stop.cancel();
        let then_stuck = |ended| stream::iter([ended]).chain(stream::pending());
        let failed = first_failure(then_stuck(Err(anyhow::anyhow!("refused"))), &stop).await;
        assert_eq!(failed.unwrap_err().to_string(), "refused");
        assert!(first_failure(then_stuck(Ok(())), &stop).await.is_ok());
    }
}

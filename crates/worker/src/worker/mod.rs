//! A running worker: its threads, and how they stop.
//!
//! A worker has two [`roles`], each on a thread of its own. Each runs one [`session`] after
//! another. The thread that starts them serves HTTP, so probes are answered even if both are stuck.

pub mod roles;
mod session;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::roles::Roles;
use self::session::Sessions;
use crate::broker::connection::Connection;
use crate::setup::provision::Wanted;
use crate::status::http;
use crate::telemetry::health::Role;

/// However stuck its threads are, a worker that is told to stop exits within this.
const STOP_BOUND: Duration = Duration::from_secs(8);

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
    pub async fn run(self, listener: Option<TcpListener>, stuck_after: Duration) -> Result<()> {
        let metrics = &self.roles.metrics;
        let both_roles = async {
            let (scored, served) =
                tokio::join!(self.spawn(Role::Pipeline), self.spawn(Role::Games));
            scored?.and(served?)?;
            info!("stopped");
            Ok(())
        };
        let http = async {
            match listener {
                Some(listener) => {
                    http::serve(
                        listener,
                        metrics.clone(),
                        self.connection.clone(),
                        stuck_after,
                    )
                    .await
                }
                None => std::future::pending().await,
            }
        };
        let out_of_time = async {
            self.roles.stop.cancelled().await;
            tokio::time::sleep(STOP_BOUND).await;
        };
        tokio::select! {
            ended = both_roles => ended,
            failed = http => failed,
            () = out_of_time => Ok(()),
            never = metrics.health.count_silences() => match never {},
        }
    }

    fn spawn(&self, role: Role) -> JoinHandle<Result<()>> {
        let connection = self.connection.clone();
        let roles = self.roles.clone();
        tokio::task::spawn_blocking(move || {
            // However one role ends, even by a panic, the other must not run on alone.
            let _stop_the_other = roles.stop.drop_guard_ref();
            Sessions::new(role, &roles, &connection).run()
        })
    }
}

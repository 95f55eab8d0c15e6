//! A running worker: its threads, and how they stop.

pub mod session;

use std::cell::Cell;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::broker::connection::Connection;
use crate::pipeline::Pipeline;
use crate::pipeline::ack_guard::AckGuard;
use crate::service::Service;
use crate::setup::provision::{self, Wanted};
use crate::status::http;
use crate::telemetry::fleet;
use crate::telemetry::metrics::Metrics;
use crate::worker::session::{Role, Sessions};

pub const DEFAULT_STUCK_AFTER: Duration = Duration::from_secs(30);

/// However stuck its threads are, a worker that is told to stop exits within this.
const STOP_BOUND: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Worker {
    connection: Connection,
    wanted: Wanted,
    stop: CancellationToken,
    metrics: Arc<Metrics>,
}

impl Worker {
    pub fn new(connection: Connection, wanted: Wanted, stop: CancellationToken) -> Self {
        Self {
            connection,
            wanted,
            stop,
            metrics: Arc::default(),
        }
    }

    /// Works until it is stopped, or until something needs an operator.
    pub async fn run(self, listener: Option<TcpListener>, stuck_after: Duration) -> Result<()> {
        let spawn = |role: fn(&Self) -> Result<()>| {
            let worker = self.clone();
            tokio::task::spawn_blocking(move || {
                // However one role ends, even by a panic, the other must not run on alone.
                let _stop_the_other = worker.stop.drop_guard_ref();
                role(&worker)
            })
        };
        let roles = async {
            let (scored, served) = tokio::join!(spawn(Self::score), spawn(Self::serve));
            scored?.and(served?)?;
            info!("stopped");
            Ok(())
        };
        let http = async {
            match listener {
                Some(listener) => {
                    http::serve(
                        listener,
                        self.metrics.clone(),
                        self.connection.clone(),
                        stuck_after,
                    )
                    .await
                }
                None => std::future::pending().await,
            }
        };
        let overdue = async {
            self.stop.cancelled().await;
            tokio::time::sleep(STOP_BOUND).await;
        };
        tokio::select! {
            ended = roles => ended,
            failed = http => failed,
            () = overdue => Ok(()),
            never = self.metrics.health.count_silences() => match never {},
        }
    }

    fn score(&self) -> Result<()> {
        let Self {
            stop,
            wanted,
            metrics,
            ..
        } = self;
        let sessions = Sessions::new(Role::Pipeline, &self.connection, stop, metrics);
        let resumed = Cell::new(false);
        sessions.run(async |js| {
            let Some(installed) = stop
                .run_until_cancelled(provision::ensure(&js, *wanted))
                .await
            else {
                return Ok(());
            };
            let (installed, resumed) = (installed?, resumed.replace(true));
            if !resumed {
                installed.warn_of_differences(*wanted);
            }
            metrics.survey(&js, &installed).await?;
            Pipeline::new(js, installed, resumed, metrics.clone())
                .run(stop, || sessions.working())
                .await
        })
    }

    fn serve(&self) -> Result<()> {
        let Self {
            stop,
            wanted,
            metrics,
            ..
        } = self;
        let sessions = Sessions::new(Role::Games, &self.connection, stop, metrics);
        let name = fleet::own_name();
        sessions.run(async |js| {
            let service = Service::start(&js).await?;
            let Some(installed) = stop
                .run_until_cancelled(provision::ensure(&js, *wanted))
                .await
            else {
                return Ok(());
            };
            let lease = AckGuard::new(installed?);
            sessions.working();
            let renewed = async |_: &_| {
                metrics.health.pulse(Role::Games);
                Ok(())
            };
            tokio::select! {
                () = service.run(&js, stop, metrics) => Ok(()),
                fault = lease.keep(&js, renewed) => Err(fault.into()),
                ended = fleet::answer(&js, &name, metrics) => Ok(ended?),
            }
        })
    }
}

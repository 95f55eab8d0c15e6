//! One connection, and everything that was learned through it.
//!
//! An ack names only a sequence. If the server comes back with an empty store, an ack left over
//! from before would settle somebody's new guess, and a cached game might no longer exist. So the
//! client is never allowed to reconnect. Each session has a runtime of its own, and when the link
//! breaks that runtime is dropped, with every task, held message, queued ack and cache in it. The
//! next session starts from what the broker says.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use async_nats::{ConnectError, ConnectErrorKind, Event, ServerAddr};
use scoring_client::jetstream::{Fault, JetStream};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use crate::broker::backoff::Backoff;
use crate::broker::connection::Connection;
use crate::telemetry::metrics::Metrics;

/// Why a session ended.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    /// The broker's trouble: start again, for as long as it lasts.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// Only an operator can mend this: exit.
    #[error(transparent)]
    Fatal(#[from] anyhow::Error),
}

/// A worker's two jobs. Each has a thread and a connection of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Pipeline,
    Games,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Pipeline {
            "pipeline"
        } else {
            "games"
        })
    }
}

/// A server that is away is waited for. One that turns the credentials down will go on doing so.
pub fn cannot_connect(connection: &Connection, error: &ConnectError) -> SessionError {
    let message = format!("cannot connect to {}: {error}", connection.hosts());
    match error.kind() {
        _ if message.contains("peer certificate") => anyhow!("{message}; check --tlsca").into(),
        // TLS 1.3 refuses a client certificate only after the handshake.
        ConnectErrorKind::Io if message.contains("alert") => {
            anyhow!("{message}; check --tlscert and --tlskey").into()
        }
        ConnectErrorKind::Io | ConnectErrorKind::Dns | ConnectErrorKind::TimedOut => {
            Fault::Other(message).into()
        }

        _ => anyhow!("{message}; check the credentials").into(),
    }
}

/// Runs sessions one after another, on the calling thread.
pub struct Sessions<'a> {
    role: Role,
    connection: &'a Connection,
    stop: &'a CancellationToken,
    metrics: &'a Metrics,
    /// The rest of the cluster, as the last server described it.
    discovered: RefCell<Vec<ServerAddr>>,
    ever_connected: Cell<bool>,
    backoff: RefCell<Backoff>,
}

impl<'a> Sessions<'a> {
    pub fn new(
        role: Role,
        connection: &'a Connection,
        stop: &'a CancellationToken,
        metrics: &'a Metrics,
    ) -> Self {
        let (discovered, ever_connected, backoff) = Default::default();
        Self {
            role,
            connection,
            stop,
            metrics,
            discovered,
            ever_connected,
            backoff,
        }
    }

    /// Says that the current session got as far as doing its work, so the next need not wait long.
    pub fn working(&self) {
        self.backoff.take();
    }

    /// Returns once `work` has finished, a stop was asked for between sessions, or the trouble is
    /// fatal.
    pub fn run(
        &self,
        work: impl AsyncFn(JetStream) -> Result<(), SessionError>,
    ) -> anyhow::Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let ended = runtime.block_on(self.session(pause, &work));
            runtime.shutdown_background();
            match ended {
                Ok(()) => return Ok(()),
                Err(SessionError::Fatal(error)) => return Err(error),
                Err(SessionError::Fault(fault)) => {
                    pause = self.backoff.borrow_mut().next();
                    warn!(role = %self.role, "{fault}; starting again in {}ms", pause.as_millis());
                }
            }
        }
    }

    async fn session(
        &self,
        pause: Duration,
        work: impl AsyncFn(JetStream) -> Result<(), SessionError>,
    ) -> Result<(), SessionError> {
        let lost = CancellationToken::new();
        let connecting = async {
            tokio::time::sleep(pause).await;
            self.connect(lost.clone()).await
        };
        let pulses = async {
            loop {
                self.metrics.health.pulse(self.role);
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        let js = tokio::select! {
            js = connecting => js,
            () = self.stop.cancelled() => return Ok(()),
            never = pulses => never,
        };
        let ended = lost.run_until_cancelled(work(js?)).await;
        ended.unwrap_or_else(|| Err(Fault::other("lost the connection").into()))
    }

    async fn connect(&self, lost: CancellationToken) -> Result<JetStream, SessionError> {
        let connected = Arc::new(AtomicBool::new(false));
        let spent = connected.clone();
        let options = self
            .connection
            .options()
            .map_err(|error| self.refused(error))?;
        let options = options
            // A session is over long before an hour has passed, which makes this "never".
            .reconnect_delay_callback(move |_| {
                Duration::from_secs(3600 * u64::from(spent.load(Ordering::Relaxed)))
            })
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => lost.cancel(),
                    Event::ServerError(error) => warn!("the server reports: {error}"),
                    event => debug!("{event}"),
                }
                std::future::ready(())
            });
        let mut servers = self.connection.servers()?;
        servers.extend(self.discovered.borrow().iter().cloned());
        let nats = options.connect(servers).await.map_err(|error| {
            match cannot_connect(self.connection, &error) {
                SessionError::Fatal(error) => self.refused(error),
                passing => passing,
            }
        })?;
        // The client's own task has not run yet, as this thread has not yielded since it was
        // spawned.
        connected.store(true, Ordering::Relaxed);
        let server = nats.server_info();
        // An address that a server advertises has no name to check a certificate against.
        if !self.connection.uses_tls() && !server.tls_required {
            self.discovered.replace(
                server
                    .connect_urls
                    .iter()
                    .filter_map(|url| url.parse().ok())
                    .collect(),
            );
        }
        self.metrics
            .reconnects
            .inc_by(self.ever_connected.replace(true).into());
        info!(role = %self.role, server = server.server_name, version = server.version, "connected");
        Ok(self.connection.jetstream(nats))
    }

    /// Credentials that never worked are wrong. Ones that worked before may be in the middle of a
    /// rotation.
    fn refused(&self, error: anyhow::Error) -> SessionError {
        if self.ever_connected.get() {
            Fault::Other(format!("{error:#}")).into()
        } else {
            error.into()
        }
    }
}

//! One connection, and everything that was learned through it.
//!
//! An ack names only a sequence. If the server comes back with an empty store, an ack left over
//! from before would settle somebody's new guess, and a cached game might no longer exist. So the
//! client is never allowed to reconnect. Each session has a runtime of its own, and when the link
//! breaks that runtime is dropped, with every task, held message, queued ack and cache in it. The
//! next session starts from what the broker says.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::roles::Roles;
use crate::broker::backoff::Backoff;
use crate::broker::connection::Connection;
use crate::broker::denials::DENIALS;
use crate::broker::fault::{Fault, SessionError};
use crate::telemetry::health::Role;

/// async-nats cannot be told never to reconnect. But a broken session is dropped at once, so a
/// delay this long comes to the same.
const NEVER: Duration = Duration::from_secs(3600);

/// Runs one role's sessions one after another, on the calling thread.
pub struct Sessions<'a> {
    role: Role,
    roles: &'a Roles,
    connection: &'a Connection,
    /// The rest of the cluster, as the last server described it.
    discovered: Vec<ServerAddr>,
    has_connected_before: bool,
    backoff: RefCell<Backoff>,
}

impl<'a> Sessions<'a> {
    pub fn new(role: Role, roles: &'a Roles, connection: &'a Connection) -> Self {
        Self {
            role,
            roles,
            connection,
            discovered: Vec::new(),
            has_connected_before: false,
            backoff: RefCell::default(),
        }
    }

    /// Returns once the worker has been stopped, or something needs an operator.
    pub fn run(mut self) -> anyhow::Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let ended = runtime.block_on(self.session_after(pause));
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

    async fn session_after(&mut self, pause: Duration) -> Result<(), SessionError> {
        let (role, roles) = (self.role, self.roles);
        let lost = CancellationToken::new();
        let connecting = async {
            tokio::time::sleep(pause).await;
            self.connect(lost.clone()).await
        };
        let nats = tokio::select! {
            connected = connecting => connected?,
            () = roles.stop.cancelled() => return Ok(()),
            // Waiting for a server is not being stuck.
            never = roles.metrics.health.keep_pulsing(role) => match never {},
        };
        // After a session that worked, the next need not wait long.
        let reset_backoff = || *self.backoff.borrow_mut() = Backoff::default();
        let work = roles.work(role, self.connection.jetstream(nats), reset_backoff);
        match lost.run_until_cancelled(work).await {
            Some(ended) => ended,
            None => Err(Fault::Disconnected.into()),
        }
    }

    /// `lost` is cancelled when the connection breaks.
    async fn connect(&mut self, lost: CancellationToken) -> Result<Client, SessionError> {
        let is_connected = Arc::new(AtomicBool::new(false));
        let options = self
            .connection
            .options()
            .map_err(|error| self.refused(error))?;
        let options = for_one_connection(options, is_connected.clone(), lost);
        let mut servers = self.connection.servers()?;
        servers.extend(self.discovered.iter().cloned());

        let nats = match options.connect(servers).await {
            Ok(nats) => nats,
            Err(error) => {
                return Err(match self.connection.explain(&error) {
                    SessionError::Fatal(error) => self.refused(error),
                    passing => passing,
                });
            }
        };
        // This is in time to stop a reconnection: the client's own task runs on this thread, which
        // has not yielded since that task was spawned.
        is_connected.store(true, Ordering::Relaxed);

        let server = nats.server_info();
        self.discovered = self.connection.discovered(&server);
        if self.has_connected_before {
            self.roles.metrics.reconnects.inc();
        }
        self.has_connected_before = true;
        let version = server.version;
        let context = self.connection.context();
        info!(role = %self.role, server = server.server_name, version, context, "connected");
        Ok(nats)
    }

    /// Credentials that never worked are wrong. Ones that worked before may be in the middle of a
    /// rotation, so they are tried again.
    fn refused(&self, error: anyhow::Error) -> SessionError {
        if !self.has_connected_before {
            return SessionError::Fatal(error);
        }
        let reason = format!("{error:#}");
        Fault::CannotConnect { reason }.into()
    }
}

/// Lets the client try each server until one takes it, and none after that.
fn for_one_connection(
    options: ConnectOptions,
    is_connected: Arc<AtomicBool>,
    lost: CancellationToken,
) -> ConnectOptions {
    let delay = move |_attempts| {
        if is_connected.load(Ordering::Relaxed) {
            NEVER
        } else {
            Duration::ZERO
        }
    };
    let on_event = move |event| {
        // A denial fails only its own request, as much that a worker asks for is optional.
        match (DENIALS.hear(&event), event) {
            (Some(denial), _) => warn!("{denial}"),
            (_, Event::Disconnected) => lost.cancel(),
            (_, Event::ServerError(error)) => warn!("the server reports: {error}"),
            (_, event) => debug!("{event}"),
        }
        std::future::ready(())
    };
    options
        .reconnect_delay_callback(delay)
        .event_callback(on_event)
}

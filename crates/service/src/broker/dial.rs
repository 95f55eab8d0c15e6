//! Opens connections that end for good when they break: a session's own, and each [`SideConnection`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_nats::{Client, Event, ServerAddr};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::connection::Connection;
use super::denials::DENIALS;
use super::fault::{BrokerFault, SessionError};
use super::side::{Dial, Dialer, SideConnection};

/// Behind a load balancer, each connection to one address may reach another server.
const TRIES_FOR_SESSION_SERVER: u32 = 8;

/// The server that a session's main connection is on.
#[derive(Clone)]
pub(super) struct SessionServer {
    address: ServerAddr,
    server_id: String,
}

impl Connection {
    pub fn dialer(&self) -> Dialer {
        Arc::new(self.clone())
    }

    /// Connects a session to any of the servers, and remembers that server and the ones that it
    /// advertises. `lost` is cancelled when the connection breaks.
    pub async fn begin_session(&mut self, lost: CancellationToken) -> Result<Client, SessionError> {
        self.session_server = None;
        let (nats, address) = self.connect_without_reconnecting(lost).await?;
        let server = nats.server_info();
        self.discovered_servers = self.discovered(&server);
        let server_id = server.server_id;
        self.session_server = Some(SessionServer { address, server_id });
        Ok(nats)
    }

    /// Tries each server until one accepts, and never reconnects. When the connection breaks,
    /// `lost` is cancelled, its requests and subscriptions end, and queued messages are dropped.
    async fn connect_without_reconnecting(
        &self,
        lost: CancellationToken,
    ) -> Result<(Client, ServerAddr), SessionError> {
        let is_connected = Arc::new(AtomicBool::new(false));
        let attempts = Arc::new(AtomicUsize::new(1));
        let (was_connected, attempts_so_far) = (is_connected.clone(), attempts.clone());
        let before_each_attempt = move |attempt| {
            if was_connected.load(Ordering::Relaxed) {
                lost.cancel();
                end_the_clients_task();
            }
            attempts_so_far.store(attempt, Ordering::Relaxed);
            Duration::ZERO
        };
        let warns = self.warns_of_server_errors;
        let options = (self.options()?)
            .retain_servers_order()
            .reconnect_delay_callback(before_each_attempt)
            .event_callback(move |event| async move { log(&event, warns) });

        let mut servers = self.servers_to_try()?;
        let connected = options.connect(servers.clone()).await;
        // This is in time to stop a reconnection: in a worker the client's own task runs on this
        // thread, which has not yielded since that task was spawned.
        is_connected.store(true, Ordering::Relaxed);
        let nats = connected.map_err(|error| self.explain(&error))?;
        servers.truncate(attempts.load(Ordering::Relaxed));
        Ok((nats, servers.pop().expect("one of them has answered")))
    }

    /// The session's server first, and the others in random order.
    fn servers_to_try(&self) -> anyhow::Result<Vec<ServerAddr>> {
        let mut servers = self.servers()?;
        servers.extend(self.discovered_servers.iter().cloned());
        fastrand::shuffle(&mut servers);
        if let Some(session_server) = &self.session_server {
            servers.retain(|server| *server != session_server.address);
            servers.insert(0, session_server.address.clone());
        }
        Ok(servers)
    }

    /// Opens a side connection, and says whether it reached the session's server.
    async fn open_side(&self) -> Result<(SideConnection, bool), BrokerFault> {
        let lost = CancellationToken::new();
        let connected = self.connect_without_reconnecting(lost.clone()).await;
        let (nats, _) = connected.map_err(|error| BrokerFault::CannotConnect {
            reason: format!("for a further connection: {error:#}"),
        })?;
        let is_same = |server: &SessionServer| server.server_id == nats.server_info().server_id;
        let is_on_session_server = self.session_server.as_ref().is_none_or(is_same);
        let js = self.jetstream(nats);
        Ok((SideConnection { js, lost }, is_on_session_server))
    }
}

/// A side connection prefers its session's server. A server that is cut off from its cluster still
/// accepts connections, and only the session's server is checked for that.
impl Dial for Connection {
    fn open(&self) -> BoxFuture<'_, Result<SideConnection, BrokerFault>> {
        Box::pin(async {
            let mut best = self.open_side().await;
            for _ in 1..TRIES_FOR_SESSION_SERVER {
                if self.session_server.is_none() || matches!(best, Ok((_, true))) {
                    break;
                }
                best = self.open_side().await.or(best);
            }
            best.map(|(side, _)| side)
        })
    }
}

/// async-nats cannot be told never to reconnect, and a long delay would keep a socket open for each
/// message that has broken a connection. Unwinding ends its task. Unlike a panic, it prints nothing.
fn end_the_clients_task() -> ! {
    std::panic::resume_unwind(Box::new("the connection is lost"))
}

/// Only logs. A denial does not end the session, as many of a worker's requests are optional.
fn log(event: &Event, warns: bool) {
    match (DENIALS.hear(event), event) {
        (Some(denial), _) if warns => warn!("{denial}"),
        (_, Event::ServerError(error)) if warns => warn!("the server reports: {error}"),
        _ => debug!("{event}"),
    }
}

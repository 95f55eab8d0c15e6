//! Opens connections that end for good when they break: a session's own, and each [`Side`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, Event};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::connection::Connection;
use super::denials::DENIALS;
use super::fault::{Fault, SessionError};
use super::side::{Dial, Dialer, Side};

impl Connection {
    pub fn dialer(&self) -> Dialer {
        Arc::new(self.clone())
    }

    /// Tries each server until one takes the connection, and none after that. When it breaks,
    /// `lost` is cancelled, its requests and subscriptions end, and what was queued is dropped.
    pub async fn connect_until(&self, lost: CancellationToken) -> Result<Client, SessionError> {
        let is_connected = Arc::new(AtomicBool::new(false));
        let was_connected = is_connected.clone();
        let before_each_attempt = move |_attempts| {
            if was_connected.load(Ordering::Relaxed) {
                lost.cancel();
                end_the_clients_task();
            }
            Duration::ZERO
        };
        let warns = self.warns_of_trouble;
        let options = (self.options()?)
            .reconnect_delay_callback(before_each_attempt)
            .event_callback(move |event| async move { log(&event, warns) });

        let mut servers = self.servers()?;
        servers.extend(self.rest_of_cluster.iter().cloned());
        let connected = options.connect(servers).await;
        // This is in time to stop a reconnection: in a worker the client's own task runs on this
        // thread, which has not yielded since that task was spawned.
        is_connected.store(true, Ordering::Relaxed);
        connected.map_err(|error| self.explain(&error))
    }
}

impl Dial for Connection {
    fn open(&self) -> BoxFuture<'_, Result<Side, Fault>> {
        Box::pin(async {
            let lost = CancellationToken::new();
            let connected = self.connect_until(lost.clone()).await;
            let nats = connected.map_err(|error| Fault::CannotConnect {
                reason: format!("for a further connection: {error:#}"),
            })?;
            let js = self.jetstream(nats);
            Ok(Side { js, lost })
        })
    }
}

/// async-nats cannot be told never to reconnect, and a long delay would keep a socket open for each
/// message that has broken a connection. Unwinding ends its task. Unlike a panic, it prints nothing.
fn end_the_clients_task() -> ! {
    std::panic::resume_unwind(Box::new("the connection is lost"))
}

/// A denial fails only its own request, as much that a worker asks for is optional.
fn log(event: &Event, warns: bool) {
    match (DENIALS.hear(event), event) {
        (Some(denial), _) if warns => warn!("{denial}"),
        (_, Event::ServerError(error)) if warns => warn!("the server reports: {error}"),
        _ => debug!("{event}"),
    }
}

//! One connection, and everything that was learned through it.
//!
//! An ack names only a sequence. If the server comes back with an empty store, an ack left over
//! from before would settle a new batch, and a game in memory might no longer exist. So the client
//! is never allowed to reconnect. Each session has a runtime of its own, and when the link breaks
//! that runtime is dropped, with every task, held message, queued ack and game in it. The next
//! session starts from what the broker says.

use std::cell::RefCell;
use std::time::Duration;

use async_nats::Client;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::broker::backoff::Backoff;
use crate::broker::connection::Connection;
use crate::broker::fault::{BrokerFault, SessionError};
use crate::worker::Worker;

/// Runs a worker's sessions one after another, on the calling thread.
pub struct Sessions<'a> {
    worker: &'a Worker,
    connection: Connection,
    has_connected_before: bool,
    backoff: RefCell<Backoff>,
}

impl<'a> Sessions<'a> {
    pub fn new(worker: &'a Worker, connection: &Connection) -> Self {
        Self {
            worker,
            connection: connection.clone().logging_server_errors(),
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
                    pause = self.backoff.borrow_mut().pause();
                    warn!("{fault}; starting again in {}ms", pause.as_millis());
                }
            }
        }
    }

    async fn session_after(&mut self, pause: Duration) -> Result<(), SessionError> {
        let worker = self.worker;
        let lost = CancellationToken::new();
        let connecting = async {
            tokio::time::sleep(pause).await;
            self.connect(lost.clone()).await
        };
        let nats = tokio::select! {
            connected = connecting => connected?,
            () = worker.stop.cancelled() => return Ok(()),
            // Waiting for a server is not being stuck.
            never = worker.metrics.health.keep_pulsing() => match never {},
        };
        // After a session that worked, the next need not wait long.
        let reset_backoff = || *self.backoff.borrow_mut() = Backoff::default();
        let (js, dialer) = (self.connection.jetstream(nats), self.connection.dialer());
        tokio::select! {
            biased;
            () = lost.cancelled() => Err(BrokerFault::Disconnected.into()),
            ended = worker.work(js, dialer, reset_backoff) => ended,
        }
    }

    /// `lost` is cancelled when the connection breaks.
    async fn connect(&mut self, lost: CancellationToken) -> Result<Client, SessionError> {
        let nats = match self.connection.begin_session(lost).await {
            // Credentials that never worked are wrong. Ones that worked before may be in the middle
            // of a rotation, so they are tried again.
            Err(SessionError::Fatal(error)) if self.has_connected_before => {
                let reason = format!("{error:#}");
                return Err(BrokerFault::CannotConnect { reason }.into());
            }
            connected => connected?,
        };
        let server = nats.server_info();
        if self.has_connected_before {
            self.worker.metrics.reconnects.inc();
        }
        self.has_connected_before = true;
        let (version, context) = (server.version, self.connection.context());
        info!(server = server.server_name, version, context, "connected");
        Ok(nats)
    }
}

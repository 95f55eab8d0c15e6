//! Takes the status for the page.
//!
//! However many browsers are open, the broker is asked once a second.

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use super::monitor::{Monitor, UNPAID_AFTER};
use super::snapshot::Status;
use scoring_service::broker::connection::Connection;

/// How many requests one reading answers. Any more wait for the next.
const QUEUE: usize = 256;

type Asker = oneshot::Sender<Result<Status, String>>;

/// Where requests ask for a reading.
pub struct Readings(mpsc::Sender<Asker>);

impl Readings {
    /// The future takes the readings. It never ends while somebody can ask for one.
    pub fn new(connection: Connection) -> (Self, impl Future<Output = ()>) {
        let (queue, askers) = mpsc::channel(QUEUE);
        (Self(queue), answer(connection, askers))
    }

    /// A status that was finished after this call began.
    pub async fn next(&self) -> Result<Status> {
        let (asker, answer) = oneshot::channel();
        // If this fails, the asker is dropped, and so there is no answer.
        let _ = self.0.send(asker).await;
        let status = answer.await.context("the worker is stopping")?;
        status.map_err(anyhow::Error::msg)
    }
}

async fn answer(connection: Connection, mut askers: mpsc::Receiver<Asker>) {
    let mut monitor = None;
    while let Some(first) = askers.recv().await {
        let status = read(&connection, &mut monitor).await;
        let status = status.map_err(|error| format!("{error:#}"));
        let others = std::iter::from_fn(|| askers.try_recv().ok());
        for asker in std::iter::once(first).chain(others) {
            // Its browser may have left.
            let _ = asker.send(status.clone());
        }
    }
}

/// A fault drops the monitor, so the next reading starts with a new connection.
async fn read(connection: &Connection, kept: &mut Option<Monitor>) -> Result<Status> {
    let mut monitor = match kept.take() {
        Some(monitor) => monitor,
        None => Monitor::new(connection.open().await?, UNPAID_AFTER),
    };
    let status = monitor.next().await?;
    *kept = Some(monitor);
    Ok(status)
}

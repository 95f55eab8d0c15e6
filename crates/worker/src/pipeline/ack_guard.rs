//! The right to go on with what a session knows.
//!
//! Streams can be deleted and created again under a connection that stays up, and only a waiting
//! pull hears of it. So the worker keeps checking that they are the ones it started with, and holds
//! its acks back whenever that knowledge is stale, as it is when a frozen process wakes.

use std::time::Duration;

use scoring_client::jetstream::{Fault, JetStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::setup::provision::Installed;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const VALID_FOR: Duration = Duration::from_secs(2);

pub struct AckGuard {
    installed: Installed,
    renewed: watch::Sender<Instant>,
}

impl AckGuard {
    pub fn new(installed: Installed) -> Self {
        Self {
            installed,
            renewed: watch::Sender::new(Instant::now()),
        }
    }

    pub async fn valid(&self) {
        let is_fresh = |renewed: &Instant| renewed.elapsed() < VALID_FOR;
        if !is_fresh(&self.renewed.borrow()) {
            // This fails only if the sender is gone, and the sender is ours.
            let _ = self.renewed.subscribe().wait_for(is_fresh).await;
        }
    }

    /// Renews the lease until that fails. A server that is cut off from its cluster still answers
    /// pings, so this is also what moves the worker to another.
    pub async fn keep(
        &self,
        js: &JetStream,
        renewed: impl AsyncFn(&Installed) -> Result<(), Fault>,
    ) -> Fault {
        loop {
            sleep(RENEW_EVERY).await;
            if let Err(fault) = async { renewed(&self.renew(js).await?).await }.await {
                return fault;
            }
        }
    }

    async fn renew(&self, js: &JetStream) -> Result<Installed, Fault> {
        let asked = Instant::now();
        let installed = Installed::read(js).await?;
        if !installed.is_same_as(&self.installed) {
            return Err(Fault::other("a stream or the consumer was created anew"));
        }
        // This reading may have caught a change half made. If not, the next session refuses to
        // start.
        installed.check(js).map_err(Fault::other)?;
        self.renewed.send_replace(asked);
        Ok(installed)
    }
}

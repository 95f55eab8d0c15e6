//! Where `worker status` gets its data: from the streams if the user may read them, and else from a
//! worker.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use scoring_client::{Denial, to_json};

use super::monitor::Monitor;
use super::relay;
use super::snapshot::Status;
use scoring_service::broker::denials::DENIALS;
use scoring_service::broker::link::JetStream;

pub struct StatusSource {
    js: JetStream,
    unpaid_after: Duration,
    monitor: Monitor,
    is_relayed: bool,
}

impl StatusSource {
    pub fn new(js: JetStream, unpaid_after: Duration) -> Self {
        Self {
            monitor: Monitor::new(js.clone(), unpaid_after),
            js,
            unpaid_after,
            is_relayed: false,
        }
    }

    /// The status as JSON, about once a second.
    pub async fn next(&mut self) -> Result<Bytes> {
        if self.is_relayed {
            tokio::time::sleep(relay::FRESH_FOR).await;
            let status = relay::ask(&self.js, self.unpaid_after).await?;
            return status.context("this user may no longer ask a worker for the status");
        }
        let fault = match self.monitor.next().await {
            Ok(status) => return Ok(to_json(&self.explain_denied_roll_call(status))),
            Err(fault) if fault.is_lack_of_access() => fault,
            Err(fault) if fault.is_not_set_up() => {
                return Err(fault).context(
                    "cannot read the streams and the consumer; `worker init` creates missing ones, \
                     and migrates the store of an earlier release",
                );
            }
            Err(fault) => return Err(fault).context("cannot read the streams and the consumer"),
        };
        let cannot_read = format!("this user cannot read the streams ({fault})");
        let relayed = relay::ask(&self.js, self.unpaid_after).await;
        let status = relayed.context(cannot_read.clone())?.context(cannot_read)?;
        self.is_relayed = true;
        Ok(status)
    }

    /// Replaces "no worker is running" if the roll call was denied, as workers may then be running
    /// unseen.
    fn explain_denied_roll_call(&self, mut status: Status) -> Status {
        let denial = Denial::Publish(format!("{}.fleet", self.js.names()));
        if status.workers.is_empty() && DENIALS.latest().contains(&denial) {
            let warnings = &mut status.warnings;
            warnings.retain(|warning| *warning != scoring_client::Error::NoWorker.to_string());
            warnings.push(format!("cannot check the workers: {denial}"));
        }
        status
    }
}

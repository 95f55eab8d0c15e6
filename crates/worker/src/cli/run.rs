//! `run`.

use std::time::Duration;

use anyhow::Result;

use super::exit::Exit;
use super::signals::stop_on_signal;
use crate::broker::connection::Connection;
use crate::model::quantity;
use crate::setup::provision::Wanted;
use crate::status::http::Address;
use crate::telemetry::health::DEFAULT_STUCK_AFTER;
use crate::telemetry::trace::Export;
use crate::worker::Worker;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    wanted: Wanted,
    #[command(flatten)]
    http: Address,
    /// How long a thread may show no sign of life before /healthz fails [default: 30s]
    #[arg(long, env = "SCORING_STUCK_AFTER", value_name = "DURATION")]
    #[arg(value_parser = quantity::positive_duration)]
    stuck_after: Option<Duration>,
    #[command(flatten)]
    connection: Connection,
}

impl Run {
    pub async fn run(self) -> Result<Exit> {
        let worker = Worker::new(self.connection, self.wanted, stop_on_signal()?);
        // Spans are exported for as long as this lives.
        let _export = Export::from_environment()?;
        let stuck_after = self.stuck_after.unwrap_or(DEFAULT_STUCK_AFTER);
        worker.run(self.http.bind()?, stuck_after).await?;
        Ok(Exit::Done)
    }
}

//! A running worker: its threads, and how they stop.

use std::cell::Cell;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::connection::Connection;
use crate::pipeline::Pipeline;
use crate::provision::{self, Wanted};
use crate::session::Sessions;

/// Scores until `stop` is cancelled, or until something needs an operator.
pub async fn run(connection: Connection, wanted: Wanted, stop: CancellationToken) -> Result<()> {
    tokio::task::spawn_blocking(move || score(&connection, wanted, &stop)).await??;
    info!("stopped");
    Ok(())
}

fn score(connection: &Connection, wanted: Wanted, stop: &CancellationToken) -> Result<()> {
    let sessions = Sessions::new("pipeline", connection, stop);
    let resumed = Cell::new(false);
    sessions.run(async |js| {
        let Some(installed) = stop.run_until_cancelled(provision::ensure(&js, wanted)).await else { return Ok(()) };
        let installed = installed?;
        let resumed = resumed.replace(true);
        if !resumed {
            installed.warn_of_differences(wanted);
        }
        Pipeline::new(js, installed, resumed).run(stop, || sessions.working()).await
    })
}

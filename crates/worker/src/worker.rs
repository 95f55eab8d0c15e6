//! A running worker: its threads, and how they stop.

use std::cell::Cell;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::connection::Connection;
use crate::games::Service;
use crate::lease::Lease;
use crate::pipeline::Pipeline;
use crate::provision::{self, Wanted};
use crate::session::Sessions;

/// Scores until `stop` is cancelled, or until something needs an operator.
pub async fn run(connection: Connection, wanted: Wanted, stop: CancellationToken) -> Result<()> {
    let spawn = |role: fn(&Connection, Wanted, &CancellationToken) -> Result<()>| {
        let (connection, stop) = (connection.clone(), stop.clone());
        tokio::task::spawn_blocking(move || {
            // However one role ends, even by a panic, the other must not run on alone.
            let _stop_the_other = stop.drop_guard_ref();
            role(&connection, wanted, &stop)
        })
    };
    let (scored, served) = tokio::join!(spawn(score), spawn(serve));
    scored?.and(served?)?;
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

fn serve(connection: &Connection, wanted: Wanted, stop: &CancellationToken) -> Result<()> {
    let sessions = Sessions::new("games", connection, stop);
    sessions.run(async |js| {
        let service = Service::start(&js).await?;
        let Some(installed) = stop.run_until_cancelled(provision::ensure(&js, wanted)).await else { return Ok(()) };
        let lease = Lease::new(installed?);
        sessions.working();
        tokio::select! {
            () = service.run(&js, stop) => Ok(()),
            trouble = lease.keep(&js) => Err(trouble),
        }
    })
}

//! Scores the kept guesses again and compares that with what is stored.
//!
//! There are two passes: through the guesses and their outcomes, in [`pairs`], and then through the
//! settled [`games`]. An audit keeps to what existed when it began, so live traffic raises no
//! alarm. It remembers only counts, a window of outcomes, and a few games' boards and [`claims`], so
//! it can check a store of any size.
//!
//! [`rejections`] is a job of its own: an operator's way to look into rejections and replay them.

mod archived_rejections;
mod archives;
mod claims;
mod context;
pub mod findings;
mod games;
mod guesses;
mod join;
mod outcomes;
mod pairs;
mod reading;
pub mod rejections;
mod repair;
pub mod scope;
mod verdict;

use std::io;

use anyhow::Result;
use indicatif::ProgressBar;

use self::context::{Audit, Round};
use self::findings::{Finding, Summary};
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::setup::installed::Installed;
use scoring_service::setup::provision;

pub use self::context::Request;

/// `connection` leads to the same broker as `js`. Long runs of messages are read through it.
pub async fn run(
    js: &JetStream,
    connection: &Connection,
    request: &Request,
    progress: &ProgressBar,
    report: &mut dyn FnMut(Finding) -> io::Result<()>,
) -> Result<Summary> {
    let before = state_at_start(js).await?;
    let mut audit = Audit::new(js, connection, request, before, progress, report).await?;
    if request.repair {
        archives::mend_all(&audit).await?;
        // The games that were mended have moved to the end of the bucket.
        audit.begin_round(Round::MendResults, state_at_start(js).await?);
    }
    pairs::check(&audit).await?;
    while let Some(round) = audit.next_round.take() {
        audit.begin_round(round, state_at_start(js).await?);
        pairs::check(&audit).await?;
    }
    // Boards are worked out from the outcomes, so those are mended first.
    audit.round = Round::Report;
    games::check(&audit).await?;
    Ok(audit.summary.into_inner())
}

/// Waits out an election or a replica that is behind, and nothing else.
async fn state_at_start(js: &JetStream) -> Result<Installed> {
    let read = async || match inspect::currently_installed(js).await {
        Ok(installed) => Ok(installed),
        Err(passing @ (Fault::Behind { .. } | Fault::NoLeader { .. })) => Err(passing.into()),
        Err(fault) if fault.is_not_set_up() => {
            let hint = "a worker must have set the streams and the consumer up";
            Err(anyhow::Error::new(fault).context(hint).into())
        }
        Err(fault) => Err(anyhow::Error::new(fault).into()),
    };
    provision::patiently(read).await
}

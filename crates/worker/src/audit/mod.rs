//! Scores the kept guesses again and compares that with what is stored.
//!
//! There are three passes: through the [`guesses`] to find what is missing, through the
//! [`outcomes`] to find what should not be there, and through the settled [`games`]. An audit keeps
//! to what existed when it began, so live traffic raises no alarm. It remembers only counts and one
//! game's board, so it can check a store of any size.
//!
//! [`rejections`] is a job of its own: an operator's way to look into rejections and replay them.

mod context;
pub mod findings;
mod games;
mod guesses;
mod outcomes;
pub mod rejections;

use std::io;

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_client::Stream;

use self::context::Audit;
use self::findings::{Finding, Summary};
use crate::broker::fault::Fault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::model::installed::Installed;
use crate::setup::provision;

pub async fn run(
    js: &JetStream,
    repair: bool,
    progress: &ProgressBar,
    report: &mut dyn FnMut(Finding) -> io::Result<()>,
) -> Result<Summary> {
    let before = state_at_start(js).await?;
    let audit = Audit::new(js, before, repair, progress, report);
    guesses::check(&audit).await?;
    for stream in [Stream::Results, Stream::Sealed, Stream::Rejected] {
        // If the first pass accounted for every message, there is nothing left to find.
        if !audit.is_all_matched(stream) {
            outcomes::check(&audit, stream).await?;
        }
    }
    games::check(&audit).await?;
    Ok(audit.summary.into_inner())
}

/// Waits out an election or a replica that is behind, and nothing else.
async fn state_at_start(js: &JetStream) -> Result<Installed> {
    let read = async || match inspect::currently_installed(js).await {
        Ok(installed) => Ok(installed),
        Err(passing @ (Fault::Behind { .. } | Fault::NoLeader { .. })) => Err(passing.into()),
        Err(fault) => {
            let hint = "a worker must have set the streams and the consumer up";
            Err(anyhow::Error::new(fault).context(hint).into())
        }
    };
    provision::patiently(read).await
}

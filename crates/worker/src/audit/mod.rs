//! Scores the kept guesses again and compares that with what is stored.
//!
//! It goes through the guesses to find what is missing, then through the outcomes to find what
//! should not be there, then through the settled games. It remembers only counts and one game's
//! board, and keeps to what existed when it began, so live traffic raises no alarm.

mod context;
pub mod findings;
mod games;
mod guesses;
mod outcomes;

use std::cell::{Cell, RefCell};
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
use crate::pipeline::scorer::Scorer;
use crate::setup::provision;

pub async fn run(
    js: &JetStream,
    repair: bool,
    progress: &ProgressBar,
    report: &mut dyn FnMut(Finding) -> io::Result<()>,
) -> Result<Summary> {
    let audit = Audit {
        js,
        scorer: Scorer::new(js, Default::default()),
        before: state_at_start(js).await?,
        repair,
        progress,
        report: RefCell::new(report),
        summary: RefCell::default(),
        matched: vec![Cell::new(0); Stream::ALL.len()],
    };
    audit.check_guesses().await?;
    for stream in [Stream::Results, Stream::Sealed, Stream::Rejected] {
        // If the first pass accounted for every message, there is nothing left to find.
        if audit.matched[stream as usize].get() != audit.before.stream(stream).state.messages {
            audit.check_outcomes(stream).await?;
        }
    }
    audit.check_games().await?;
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

//! Scores the kept guesses again and compares that with what is stored.
//!
//! It goes through the guesses to find what is missing, then through the outcomes to find what
//! should not be there, then through the settled games. It remembers only counts and one game's
//! board, and keeps to what existed when it began, so live traffic raises no alarm.

mod games;
mod guesses;
mod outcomes;

use std::cell::{Cell, RefCell};
use std::io;

use anyhow::Result;
use futures_util::TryStreamExt;
use indicatif::ProgressBar;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use serde::Serialize;

use crate::broker::fault::Fault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::broker::scan;
use crate::model::installed::Installed;
use crate::pipeline::scorer::Scorer;
use crate::setup::provision;

const AT_ONCE: usize = 2 * scan::IN_FLIGHT;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An acknowledged guess has no outcome.
    Missing,
    /// It had none, and has now.
    Repaired,
    /// It has none, but may be a late copy of a guess whose result has expired.
    Unverifiable,
    /// An outcome is not what its guess deserves.
    Differing,
    /// An outcome answers no guess, or is a second one on its subject.
    Orphaned,
}

#[derive(Serialize)]
pub struct Finding {
    pub finding: Kind,
    pub subject: String,
    /// The guess's sequence, if there is a guess.
    pub sequence: Option<u64>,
    pub detail: &'static str,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub guesses: u64,
    pub settlements: u64,
    /// Not yet acknowledged, and with no outcome so far.
    pub waiting: u64,
    /// Outcomes whose guess is no longer kept.
    pub expired: u64,
    pub missing: u64,
    pub repaired: u64,
    pub unverifiable: u64,
    pub differing: u64,
    pub orphaned: u64,
}

impl Summary {
    pub fn is_clean(&self) -> bool {
        self.missing + self.differing + self.orphaned == 0
    }
}

struct Audit<'a> {
    js: &'a JetStream,
    scorer: Scorer,
    /// The state at the start.
    before: Installed,
    repair: bool,
    progress: &'a ProgressBar,
    report: RefCell<&'a mut dyn FnMut(Finding) -> io::Result<()>>,
    summary: RefCell<Summary>,
    /// For each stream, how many of the outcomes there at the start were matched to their own
    /// guesses.
    matched: Vec<Cell<u64>>,
}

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

impl Audit<'_> {
    fn found(
        &self,
        finding: Kind,
        subject: &str,
        sequence: Option<u64>,
        detail: &'static str,
    ) -> Result<()> {
        let summary = &mut *self.summary.borrow_mut();
        *match finding {
            Kind::Missing => &mut summary.missing,
            Kind::Repaired => &mut summary.repaired,
            Kind::Unverifiable => &mut summary.unverifiable,
            Kind::Differing => &mut summary.differing,
            Kind::Orphaned => &mut summary.orphaned,
        } += 1;
        Ok(self.report.borrow_mut()(Finding {
            finding,
            subject: subject.to_owned(),
            sequence,
            detail,
        })?)
    }

    /// Runs `check` on every message that a stream had at the start, `at_once` at a time.
    async fn each(
        &self,
        stream: Stream,
        at_once: usize,
        check: impl AsyncFn(Stored) -> Result<()>,
    ) -> Result<()> {
        let state = &self.before.stream(stream).state;
        self.progress.reset();
        self.progress.set_length(state.messages);
        self.progress
            .set_message(self.js.names().stream(stream).to_owned());
        let check = async |(sequence, found)| {
            if let Some(stored) = found {
                self.progress.inc(1);
                return check(stored).await;
            }
            // It may have expired since the start.
            if state.must_have(sequence)
                && inspect::stream(self.js, stream)
                    .await?
                    .state
                    .must_have(sequence)
            {
                let place = format!("{} message {sequence}", self.js.names().stream(stream));
                self.found(
                    Kind::Differing,
                    &place,
                    None,
                    "the broker has it and cannot read it; check its disk",
                )?;
            }
            Ok(())
        };
        scan::slots(self.js, stream, state.sequences())
            .err_into()
            .try_for_each_concurrent(at_once, &check)
            .await
    }
}

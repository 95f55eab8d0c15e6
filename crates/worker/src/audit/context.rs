//! What the passes of an audit share.

use std::cell::{Cell, RefCell};
use std::io;

use anyhow::Result;
use futures_util::TryStreamExt;
use indicatif::ProgressBar;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;

use super::findings::{Finding, Kind, Summary};
use crate::broker::link::JetStream;
use crate::broker::{inspect, scan};
use crate::model::installed::Installed;
use crate::pipeline::scorer::Scorer;

pub const AT_ONCE: usize = 2 * scan::IN_FLIGHT;

pub struct Audit<'a> {
    pub js: &'a JetStream,
    pub scorer: Scorer,
    /// The state at the start.
    pub before: Installed,
    pub repair: bool,
    pub progress: &'a ProgressBar,
    pub report: RefCell<&'a mut dyn FnMut(Finding) -> io::Result<()>>,
    pub summary: RefCell<Summary>,
    /// For each stream, how many of the outcomes there at the start were matched to their own
    /// guesses.
    pub matched: Vec<Cell<u64>>,
}

impl Audit<'_> {
    pub fn found(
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
    pub async fn each(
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

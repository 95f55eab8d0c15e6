//! Reads the part of a stream that is in scope, and reports messages that the broker cannot read.

use anyhow::Result;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_service::broker::bulk::{BulkReader, EVERYTHING, StreamRange};
use scoring_service::broker::inspect;

use super::context::AuditContext;
use super::findings::FindingKind;

pub struct ScopedReader<'a, 'b> {
    audit: &'a AuditContext<'b>,
    part: StreamRange,
    reader: BulkReader,
    /// The first sequence that is not yet accounted for.
    expected: u64,
    /// The message after a gap, held back while the gap is checked.
    after_gap: Option<Stored>,
}

impl<'a, 'b> ScopedReader<'a, 'b> {
    /// Reads only the messages that the stream had when the snapshot was taken.
    pub async fn start(audit: &'a AuditContext<'b>, stream: Stream) -> Result<Self> {
        let scope = &audit.request.scope;
        let part = scope.part(audit.js, &audit.snapshot, stream).await?;
        Ok(Self {
            audit,
            reader: BulkReader::start(audit.js, &audit.dialer, part.clone()),
            expected: *part.sequences.start(),
            after_gap: None,
            part,
        })
    }

    pub fn begin_progress(&self) {
        self.audit.begin_progress(&self.part);
    }

    pub fn show_progress(&self) {
        let done = self.expected - self.part.sequences.start();
        self.audit.progress.set_position(done);
    }

    pub async fn next(&mut self) -> Result<Option<Stored>> {
        let found = match self.after_gap.take() {
            Some(stored) => Some(stored),
            None => self.reader.next().await?,
        };
        let reached = found.as_ref().map_or(self.end(), |found| found.sequence);
        while self.expected < reached && self.must_have_expected() {
            if let Some(skipped) = Box::pin(self.check_gap(reached)).await? {
                self.after_gap = found;
                return Ok(Some(skipped));
            }
        }
        self.expected = self.expected.max(reached + 1);
        Ok(found)
    }

    /// One past the last sequence.
    fn end(&self) -> u64 {
        self.part.sequences.end() + 1
    }

    fn must_have_expected(&self) -> bool {
        let state = &self.audit.stream(self.part.stream).state;
        self.part.filter == EVERYTHING && state.must_have(self.expected)
    }

    /// Asks the stream's leader for the message at `self.expected`. Reports a finding if the broker
    /// cannot return it although the stream's counts say that it exists. `reached` is the first
    /// sequence after the gap.
    async fn check_gap(&mut self, reached: u64) -> Result<Option<Stored>> {
        let (js, stream, sequence) = (self.audit.js, self.part.stream, self.expected);
        self.expected += 1;
        if let Some(stored) = js.get(stream, sequence).await? {
            return Ok(Some(stored));
        }
        let now = inspect::stream(js, stream).await?.state;
        if now.must_have(sequence) {
            let place = format!("{} message {sequence}", js.names().stream(stream));
            let detail = "the broker has it and cannot read it; check its disk";
            self.audit
                .found(FindingKind::Differing, &place, None, detail)?;
        } else if sequence < now.first_seq {
            // The message expired during the audit, as did everything before `first_seq`.
            self.expected = now.first_seq.min(reached);
        } else {
            // A message was deleted during the audit, so this gap may be legitimate.
            self.expected = reached;
        }
        Ok(None)
    }
}

impl AuditContext<'_> {
    /// Starts the progress bar afresh.
    pub fn begin_progress(&self, part: &StreamRange) {
        let (first, last) = part.sequences.clone().into_inner();
        let name = self.js.names().stream(part.stream);
        self.progress.reset();
        self.progress.set_length((last + 1).saturating_sub(first));
        self.progress.set_message(name.to_owned());
    }
}

//! A first reading of a store: how far the import goes, and whether anything has been lost.

use std::time::Duration;

use scoring_client::{Held, Stream};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::info::StreamInfo;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::mark::{self, Mark};
use scoring_service::broker::side::Dialer;
use scoring_service::setup::layout;
use tokio::time::sleep;

use super::Occasion;
use super::old::OldStream;
use super::old::bucket::{Bucket, LOST_RECORDS};
use super::old::output::Output;
use super::old::record::Record;
use super::old::rewind::Rewind;
use super::old_log::{Answered, OldLog};
use super::outputs::{Extents, Outputs};

/// An old worker finishes with the guesses that it has in much less time.
const QUIET: Duration = Duration::from_millis(200);

/// How many guesses are imported beyond the last that the old workers got to. They are in memory
/// together, so the rest of a longer backlog is left to the referee.
const MOST_BACKLOG: u64 = 100_000;

pub struct Survey {
    /// Oldest first, each with the losses that touch it.
    pub records: Vec<Record>,
    pub extents: Extents,
    pub log: OldLog,
    pub cut: Cut,
    /// Where the streams of outputs ended.
    pub ends: Vec<u64>,
}

/// Leaves out what follows from guesses that are not imported.
///
/// A backup copies its streams at different moments, so it can have such records and archives. And if
/// the books are lost just after a migration, today's workers have stored outputs already.
pub struct Cut {
    last: Option<u64>,
    rewinds: Vec<Rewind>,
}

impl Cut {
    pub fn keeps(&self, output: &Output) -> bool {
        let named = output.sequence_after(&self.rewinds);
        self.last.zip(named).is_none_or(|(last, it)| it <= last)
    }

    fn fit(&self, records: &mut Vec<Record>) {
        let Some(last) = self.last else {
            return;
        };
        records.retain(|record| record.start() <= last);
        for record in records {
            if record.counts_through().is_some_and(|end| end > last) {
                record.reopen();
                record.hold(
                    Held::RESTORED,
                    "the game ended after the backup's last guess",
                );
            }
            let forgotten_through = &mut record.archive.forgotten_through;
            *forgotten_through = forgotten_through.map(|through| through.min(last));
        }
    }
}

impl Survey {
    pub async fn take(
        js: &JetStream,
        dialer: &Dialer,
        outputs: &Outputs,
        bucket: Bucket,
        occasion: Occasion,
    ) -> Result<Self, Fault> {
        let ends = once_quiet(outputs).await?;
        // Read the log's end after those, so that it covers every guess that they name.
        let (mut last, log_info) = inspect::position_and_info(js, Stream::Guesses).await?;
        let commands = layout::commands(js.names());
        let first_command = js.next(Stream::Guesses, &commands, 0).await?;
        if let Some(command) = &first_command {
            last = last.min(command.sequence - 1);
        }
        let is_cut = first_command.is_some() || occasion != Occasion::Upgrade;
        let cut = Cut {
            last: is_cut.then_some(last),
            rewinds: bucket.rewinds,
        };
        let mut records = bucket.records;
        cut.fit(&mut records);

        // Before this, there is neither a guess to read nor a loss to look for.
        let first = log_info.state.first_seq.min(bucket.checked_through + 1);
        let mut answered = Answered::default();
        let note = |output: &Output| {
            let is_wanted = output.sequence_after(&cut.rewinds) >= Some(first);
            if is_wanted && output.is_outcome() && cut.keeps(output) {
                answered.add(output.guess.unwrap_or_default());
            }
        };
        let extents = outputs.survey(&ends, &records, note).await?;

        let in_records = records.iter().map(Record::furthest).max().unwrap_or(0);
        let forgotten = records.iter().filter_map(|it| it.archive.forgotten_through);
        let furthest = forgotten.fold(in_records.max(answered.furthest()), u64::max);
        // A game that is to be closed and held must have all of its guesses first.
        if occasion != (Occasion::Restore { resume: false }) {
            last = last.min(furthest.max(bucket.checked_through) + MOST_BACKLOG);
        }
        let mut log = OldLog::read(js, dialer, last, answered).await?;
        if in_records > last {
            log.note_lost(last + 1, mark::stamp_at(log.end.stamp));
        }
        log.gone.retain(|gone| *gone.end() > bucket.checked_through);

        let mut survey = Self {
            records,
            extents,
            log,
            cut,
            ends,
        };
        let has_lost_records = occasion == Occasion::Upgrade && has_bucket_gone_back(js).await?;
        let results_info = inspect::stream(js, Stream::Results).await?;
        survey.note_losses(has_lost_records, &log_info, &results_info);
        Ok(survey)
    }

    /// Holds the games that the old workers would have held, had they looked once more.
    fn note_losses(&mut self, has_lost_records: bool, log: &StreamInfo, results: &StreamInfo) {
        for record in &mut self.records {
            let start = *record.start.get_or_insert(self.log.end.sequence);
            if let Some(rewind) = self.log.rewind {
                record.rewind(rewind);
            }
            if has_lost_records {
                record.doubt(LOST_RECORDS);
            }
            let end = record.counts_through().unwrap_or(u64::MAX);
            if end <= start {
                continue;
            }
            let mut gone = self.log.gone.iter();
            if gone.any(|gone| *gone.end() > start && *gone.start() <= end) {
                record.doubt("guesses that may belong to it are gone, and have no outcome");
            }
            // A result is kept for longer than its guess.
            if log.state.first_seq > start + 1 && results.has_begun_to_expire() {
                record.doubt("it has outlived the horizon, so its first results may have expired");
            }
        }
    }
}

/// Where the outputs end, once nobody is adding to them.
async fn once_quiet(outputs: &Outputs) -> Result<Vec<u64>, Fault> {
    loop {
        let before = outputs.ends().await?;
        sleep(QUIET).await;
        if outputs.ends().await? == before {
            return Ok(before);
        }
    }
}

/// Release 0.1.1 kept a note in the boards stream of the last change to a game.
async fn has_bucket_gone_back(js: &JetStream) -> Result<bool, Fault> {
    let (bucket, boards) = (OldStream::Bucket.on(js), OldStream::Boards.on(js));
    let subject = format!("{}._.games", boards.names().root(Stream::Other));
    let note = boards.last(Stream::Other, &subject).await?;
    let noted = note.and_then(|note| note.json::<Mark>().ok());
    let Some(noted) = noted.filter(|noted| noted.sequence > 0) else {
        return Ok(false);
    };
    let end = inspect::position(&bucket, Stream::Other).await?;
    let found = bucket.get(Stream::Other, noted.sequence).await?;
    Ok(noted.is_rolled_back(end, found.as_ref().map(Mark::of)))
}

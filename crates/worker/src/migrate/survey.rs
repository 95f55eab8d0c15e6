//! A first reading of a store: how far the import goes, and whether anything has been lost.

use std::time::Duration;

use scoring_client::{Held, Stream};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::info::StreamInfo;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::mark::{self, MessageRef};
use scoring_service::broker::side::Dialer;
use scoring_service::setup::layout;
use tokio::time::sleep;

use super::StoreOrigin;
use super::old::OldStream;
use super::old::bucket::{Bucket, LOST_RECORDS};
use super::old::output::OldOutput;
use super::old::record::GameRecord;
use super::old::rewind::Rewind;
use super::old_log::{AnsweredGuesses, OldLog};
use super::outputs::{OutputExtents, Outputs};

/// The old workers count as stopped once no output has been stored for this long. Finishing the
/// guesses that they hold takes them much less time.
const QUIET: Duration = Duration::from_millis(200);

/// How many guesses are imported beyond the last that the old workers got to. They are in memory
/// together, so the rest of a longer backlog is left to the referee.
const MAX_BACKLOG: u64 = 100_000;

pub struct StoreSurvey {
    /// The games, oldest first, with any loss that affects them already applied.
    pub records: Vec<GameRecord>,
    pub extents: OutputExtents,
    pub log: OldLog,
    pub cut: Cut,
    /// The last sequence of each output stream.
    pub ends: Vec<u64>,
}

/// Leaves out what follows from guesses that are not imported.
///
/// A backup copies its streams at different moments, so its records and archives can be ahead of
/// its log. Outputs can be ahead too: if the books are lost just after a migration, today's workers
/// have stored some already.
pub struct Cut {
    last: Option<u64>,
    rewinds: Vec<Rewind>,
}

impl Cut {
    pub fn keeps(&self, output: &OldOutput) -> bool {
        let named = output.sequence_after(&self.rewinds);
        self.last.zip(named).is_none_or(|(last, it)| it <= last)
    }

    fn fit(&self, records: &mut Vec<GameRecord>) {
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

impl StoreSurvey {
    pub async fn take(
        js: &JetStream,
        dialer: &Dialer,
        outputs: &Outputs,
        bucket: Bucket,
        origin: StoreOrigin,
    ) -> Result<Self, BrokerFault> {
        let ends = once_quiet(outputs).await?;
        // Read the log's end after the outputs' ends, so that it covers every guess that they name.
        let (mut last, log_info) = inspect::position_and_info(js, Stream::Guesses).await?;
        let commands = layout::commands(js.names());
        let first_command = js.next(Stream::Guesses, &commands, 0).await?;
        if let Some(command) = &first_command {
            last = last.min(command.sequence - 1);
        }
        let is_cut = first_command.is_some() || origin != StoreOrigin::Upgrade;
        let cut = Cut {
            last: is_cut.then_some(last),
            rewinds: bucket.rewinds,
        };
        let mut records = bucket.records;
        cut.fit(&mut records);

        // Below `first`, the log has no guesses and the old workers have checked for losses
        // already.
        let first = log_info.state.first_seq.min(bucket.checked_through + 1);
        let mut answered = AnsweredGuesses::default();
        let note = |output: &OldOutput| {
            let is_wanted = output.sequence_after(&cut.rewinds) >= Some(first);
            if is_wanted && output.is_outcome() && cut.keeps(output) {
                answered.add(output.guess.unwrap_or_default());
            }
        };
        let extents = outputs.survey(&ends, &records, note).await?;

        let in_records = records.iter().map(GameRecord::furthest).max().unwrap_or(0);
        let forgotten = records.iter().filter_map(|it| it.archive.forgotten_through);
        let furthest = forgotten.fold(in_records.max(answered.furthest()), u64::max);
        // A game that is to be closed and held must have all of its guesses first.
        if origin != (StoreOrigin::Restore { resume: false }) {
            last = last.min(furthest.max(bucket.checked_through) + MAX_BACKLOG);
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
        let has_lost_records = origin == StoreOrigin::Upgrade && has_bucket_gone_back(js).await?;
        let results_info = inspect::stream(js, Stream::Results).await?;
        survey.note_losses(has_lost_records, &log_info, &results_info);
        Ok(survey)
    }

    /// Puts on hold the games that the old workers' next check for losses would have held.
    fn note_losses(&mut self, has_lost_records: bool, log: &StreamInfo, results: &StreamInfo) {
        for record in &mut self.records {
            let start = *record.start.get_or_insert(self.log.end.sequence);
            if let Some(rewind) = self.log.rewind {
                record.rewind(rewind);
            }
            if has_lost_records {
                record.note_possible_loss(LOST_RECORDS);
            }
            let end = record.counts_through().unwrap_or(u64::MAX);
            if end <= start {
                continue;
            }
            let mut gone = self.log.gone.iter();
            if gone.any(|gone| *gone.end() > start && *gone.start() <= end) {
                record.note_possible_loss(
                    "guesses that may belong to it are gone, and have no outcome",
                );
            }
            // A result outlives its guess, so results can have expired only if the game's first
            // guesses have.
            if log.state.first_seq > start + 1 && results.has_begun_to_expire() {
                record.note_possible_loss(
                    "it has outlived the horizon, so its first results may have expired",
                );
            }
        }
    }
}

/// Where the outputs end, once nobody is adding to them.
async fn once_quiet(outputs: &Outputs) -> Result<Vec<u64>, BrokerFault> {
    loop {
        let before = outputs.ends().await?;
        sleep(QUIET).await;
        if outputs.ends().await? == before {
            return Ok(before);
        }
    }
}

/// Whether the bucket has lost its latest writes. Release 0.1.1 noted the position of the bucket's
/// last change in the boards stream.
async fn has_bucket_gone_back(js: &JetStream) -> Result<bool, BrokerFault> {
    let (bucket, boards) = (OldStream::Bucket.on(js), OldStream::Boards.on(js));
    let subject = format!("{}._.games", boards.names().root(Stream::Other));
    let note = boards.last(Stream::Other, &subject).await?;
    let noted = note.and_then(|note| note.json::<MessageRef>().ok());
    let Some(noted) = noted.filter(|noted| noted.sequence > 0) else {
        return Ok(false);
    };
    let end = inspect::position(&bucket, Stream::Other).await?;
    let found = bucket.get(Stream::Other, noted.sequence).await?;
    Ok(noted.is_rolled_back(end, found.as_ref().map(MessageRef::of)))
}

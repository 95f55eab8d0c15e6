//! Proves that every guess has its outcome stored *now*, and every settled game its settlement.
//!
//! An ack is no proof: after a power loss it can outlive the result. So about once a second, one
//! worker reads the outcomes that are new, stores again whatever is missing, and writes a
//! [`Checkpoint`]. A game pays only while a checkpoint beyond its end still stands.
//!
//! [`guesses`] and [`settlements`] are the two halves of that check. [`losses`] deals with what
//! cannot be stored again.

mod guesses;
pub mod left;
pub mod losses;
mod readers;
pub mod rejections;
pub mod settlements;
mod trail;

use std::sync::Arc;

use futures_util::future::try_join_all;
use scoring_client::{CONSUMER, Stream};
use tracing::warn;

use self::guesses::GuessCheck;
use self::left::Left;
use self::settlements::SettlementCheck;
use self::trail::Trail;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::{housekeeping, ledger};
use crate::model::checkpoint::{Checkpoint, Fate, Seen, Tails};
use scoring_service::broker::info::ConsumerInfo;
use crate::model::ledger::Ledger;
use scoring_service::broker::mark::Mark;
use crate::pipeline::scorer::Scorer;
use scoring_service::sabotage::{self, Sabotage};
use scoring_service::telemetry::metrics::Metrics;

pub struct Prover<'a> {
    js: &'a JetStream,
    metrics: &'a Metrics,
    /// For the scorer, whose retries say nothing about whether the pipeline is well.
    unreported: Arc<Metrics>,
    settlements: SettlementCheck,
    /// The newest checkpoint that stood when it was last looked at.
    pub checkpoint: Checkpoint,
    /// Of the ledger, as this worker last saw it.
    revision: Option<u64>,
}

impl<'a> Prover<'a> {
    pub fn new(js: &'a JetStream, metrics: &'a Metrics) -> Self {
        Self {
            js,
            metrics,
            unreported: Arc::default(),
            settlements: SettlementCheck::default(),
            checkpoint: Checkpoint::default(),
            revision: None,
        }
    }

    /// Whether another worker has written the ledger since this one last looked, and so is seeing
    /// to the proof. At a session's first look nothing says so: the ledger may be from before a
    /// power loss.
    pub async fn is_relieved(&mut self) -> Result<bool, Fault> {
        let ledger = ledger::load(self.js).await?;
        self.metrics.show_losses(&ledger);
        let last_seen = self.revision.replace(ledger.revision);
        Ok(last_seen.is_some_and(|revision| revision != ledger.revision))
    }

    /// Takes the proof one bounded step further.
    pub async fn step(&mut self) -> Result<Left, Fault> {
        let js = self.js;
        // The order matters: each of these names only messages that the later ones take in.
        let stored = losses::load_ledger(js).await?;
        let last_change = ledger::last_change(js).await?;
        let consumer = inspect::consumer(js).await?;
        let tails = housekeeping::tails(js).await?;

        // It is made anew for each step, as a rewind changes the games that it caches.
        let scorer = Scorer::new(js, self.unreported.clone());
        let mut guesses = GuessCheck::new(js, &scorer, &tails, &consumer);
        let mut ledger = stored.clone();
        let gone_back = self.fall_back(&mut ledger, &tails, &guesses).await?;
        let base = ledger.checkpoints.first().cloned().unwrap_or_default();

        let wanted = guesses.plan(&base).await?;
        let mut trail = Trail::read(js, &tails, &base, wanted, &stored.rewinds).await?;
        if losses::notice(js, &stored, &tails, trail.suspects(), last_change).await? {
            self.checkpoint = Checkpoint::default();
            return Ok(Left::More);
        }
        self.checkpoint = base.clone();
        // This is stored at once. The rest may fail, and archiving may then remove what showed it.
        if ledger != stored {
            self.note_losses(&mut ledger, &gone_back, &base, &consumer);
            ledger::save(js, &mut ledger).await?;
            self.adopt(&ledger);
            return Ok(Left::More);
        }

        trail.read_archives(js, &tails).await?;
        guesses.check(trail.coverage.gaps()).await?;
        let proved = guesses.finish().await?;
        self.metrics.healed.inc_by(proved.healed);
        let games = self
            .settlements
            .check(js, &trail.settled, &tails, proved.through)
            .await?;
        let lost = [&proved.lost[..], &games.lost].concat();

        let mut next = checkpoint_at(&tails, &consumer, &base);
        next.through = proved.through;
        next.doubts = proved.doubts;
        trail.note_progress(&mut next, games.done);
        let has_more = proved.has_more || trail.is_cut_short() && games.left == Left::Nothing;

        self.note_losses(&mut ledger, &lost, &base, &consumer);
        if next != base {
            ledger.add(next);
        }
        if ledger != stored {
            ledger::save(js, &mut ledger).await?;
        }
        self.adopt(&ledger);
        let noted = last_change.unwrap_or_default().sequence;
        if let Some(change) = trail.last_change.filter(|change| change.sequence > noted) {
            ledger::note_change(js, change).await?;
        }
        Ok(match games.left {
            _ if has_more => Left::More,
            Left::Nothing if proved.is_waiting || !self.checkpoint.doubts.is_empty() => {
                Left::Doubts
            }
            left => left,
        })
    }

    /// The streams as they are now, if the checkpoint still stands. Whatever was read of them
    /// before this call was then read from streams that had all that the checkpoint saw.
    pub async fn confirm(&mut self) -> Result<Option<Tails>, Fault> {
        let tails = housekeeping::tails(self.js).await?;
        let fates = fates(self.js, &self.checkpoint, &tails).await?;
        if fates.iter().all(|&(_, fate)| fate == Fate::Kept) {
            return Ok(Some(tails));
        }
        self.checkpoint = Checkpoint::default();
        Ok(None)
    }

    /// Drops the checkpoints that no longer stand. Returns the streams that have gone back.
    async fn fall_back(
        &self,
        ledger: &mut Ledger,
        tails: &Tails,
        guesses: &GuessCheck<'_>,
    ) -> Result<Vec<Stream>, Fault> {
        let mut lost = Vec::new();
        while let Some(newest) = ledger.checkpoints.first() {
            let mut stands = true;
            let mut spoils_older_ones = false;
            for (stream, fate) in fates(self.js, newest, tails).await? {
                stands &= fate == Fate::Kept;
                // Against an older checkpoint, the removal could pass for part of the archiving.
                spoils_older_ones |= fate == Fate::Uncertain && tails.cleared.from(stream) > 0;
                // A rewind is noted where it is dealt with.
                if fate == Fate::RolledBack && stream != Stream::Guesses {
                    lost.push(stream);
                }
            }
            // What a doubt stood for was passed over, and can be proved once it has cleared.
            if stands && guesses.all_remain(&newest.doubts).await? {
                break;
            }
            ledger.checkpoints.remove(0);
            if spoils_older_ones {
                ledger.checkpoints.clear();
            }
        }
        Ok(lost)
    }

    fn note_losses(
        &self,
        ledger: &mut Ledger,
        streams: &[Stream],
        base: &Checkpoint,
        consumer: &ConsumerInfo,
    ) {
        let names = self.js.names();
        let mut lost: Vec<&str> = streams.iter().map(|&stream| names.stream(stream)).collect();
        if base.is_ahead_of(consumer) {
            lost.push(CONSUMER);
        }
        lost.sort_unstable();
        lost.dedup();
        for name in lost {
            warn!(
                name,
                "a stream or the consumer has lost what it had confirmed; making it good"
            );
            ledger
                .losses
                .insert(name.to_owned(), losses::seconds_now(self.js));
        }
    }

    fn adopt(&mut self, ledger: &Ledger) {
        self.checkpoint = ledger.checkpoints.first().cloned().unwrap_or_default();
        self.revision = Some(ledger.revision);
        self.metrics.show_losses(ledger);
    }
}

/// `base`, moved to where the streams end now.
fn checkpoint_at(tails: &Tails, consumer: &ConsumerInfo, base: &Checkpoint) -> Checkpoint {
    let seen = |&stream: &Stream| match stream {
        // The ledger is in the bucket, and goes back with it.
        Stream::Games => base.seen(stream),
        _ => Seen {
            end: tails.of(stream).end,
            first: tails.of(stream).info.state.first_seq,
            removed: tails.of(stream).info.removed(),
            cleared: tails.cleared.from(stream),
            ..base.seen(stream)
        },
    };
    Checkpoint {
        streams: Stream::ALL.iter().map(seen).collect(),
        consumer: (consumer.created.clone(), consumer.ack_floor.stream_seq),
        ..base.clone()
    }
}

/// What has become of each stream since a checkpoint.
async fn fates(
    js: &JetStream,
    checkpoint: &Checkpoint,
    tails: &Tails,
) -> Result<Vec<(Stream, Fate)>, Fault> {
    let fate = async |&stream: &Stream| {
        let seen = checkpoint.seen(stream);
        if seen.end == Mark::default() || sabotage::is_on(Sabotage::BelieveCheckpoint) {
            return Ok((stream, Fate::Kept));
        }
        let found = losses::find(js, stream, tails, seen.end).await?;
        let own_clock = js.nats().now().into();
        Ok((stream, seen.fate(stream, tails, found, own_clock)))
    };
    try_join_all(Stream::ALL.iter().map(fate)).await
}

//! Looks up the guesses that no outcome names, and scores again those that have lost theirs.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Stream};
use tokio::time::timeout;
use tracing::warn;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect, scan};
use crate::games::bucket;
use crate::model::archive::Address;
use crate::model::checkpoint::{Checkpoint, Doubt, Stops, Tails};
use scoring_service::broker::info::ConsumerInfo;
use crate::model::outcome::{self, Correction, Decision, Handled, Origin, Repeat, Write};
use crate::model::record::Record;
use crate::pipeline::scorer::Scorer;
use scoring_service::sabotage::{self, Sabotage};

/// The most guesses that one step proves. This bounds its memory, and how long games wait for it.
const MOST_GUESSES: u64 = 250_000;

/// They must all fit in the ledger, once for each checkpoint.
const MOST_DOUBTS: usize = 64;

/// A scorer retries for ever, but games are waiting for this step to end.
const HEAL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct GuessCheck<'a> {
    js: &'a JetStream,
    scorer: &'a Scorer,
    tails: &'a Tails,
    /// A guess up to here that has no outcome has lost it. A later one may be with a worker.
    acknowledged: u64,
    /// No guess beyond this can have an outcome yet.
    delivered: u64,
    /// The first guess that is not proved already.
    first: u64,
    /// Lacking guesses that are about to be scored again, in order.
    to_heal: Vec<Lacking>,
    /// The guesses that have left the stream and have no outcome.
    gone: Vec<RangeInclusive<u64>>,
    proved: Proved,
}

#[derive(Default)]
pub struct Proved {
    pub through: u64,
    pub doubts: Vec<Doubt>,
    /// How many outcomes were stored again, and in which streams.
    pub healed: u64,
    pub lost: Vec<Stream>,
    /// Whether another step would get further at once.
    pub has_more: bool,
    /// Whether it stopped at a guess that a worker may still have.
    pub is_waiting: bool,
}

enum Finding {
    /// All that the guess calls for is stored.
    Accounted,
    Lacking(Box<Lacking>),
    /// It has expired or has been deleted.
    Gone,
    Unreadable(Doubt),
}

struct Lacking {
    origin: Origin,
    decision: Decision,
    game: Option<GameId>,
    write: Write,
}

impl<'a> GuessCheck<'a> {
    pub fn new(
        js: &'a JetStream,
        scorer: &'a Scorer,
        tails: &'a Tails,
        consumer: &ConsumerInfo,
    ) -> Self {
        // What has left the stream will never be delivered, so it is not waited for.
        let guesses = tails.of(Stream::Guesses);
        let expired = guesses.info.state.first_seq.saturating_sub(1);
        let delivered = match consumer.num_pending {
            0 => u64::MAX,
            _ => consumer.delivered.stream_seq.max(expired),
        };
        Self {
            js,
            scorer,
            tails,
            acknowledged: consumer.done_through(),
            delivered: delivered.min(guesses.end.sequence),
            first: 1,
            to_heal: Vec::new(),
            gone: Vec::new(),
            proved: Proved::default(),
        }
    }

    /// Whether each of these guesses is still unreadable.
    pub async fn all_remain(&self, doubts: &[Doubt]) -> Result<bool, Fault> {
        for doubt in doubts {
            let remains = match self.examine(doubt.sequence).await? {
                Finding::Unreadable(_) => true,
                Finding::Lacking(lacking) => self.why_unreadable(&lacking.write).await?.is_some(),
                Finding::Accounted | Finding::Gone => false,
            };
            if !remains {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The guesses that this step is to prove.
    pub async fn plan(&mut self, base: &Checkpoint) -> Result<RangeInclusive<u64>, Fault> {
        self.first = base.through + 1;
        self.proved.doubts.clone_from(&base.doubts);
        let state = &self.tails.of(Stream::Guesses).info.state;
        let most = base.through.max(state.first_seq) + MOST_GUESSES;
        let reach = self.delivered;
        self.proved.through = reach.min(most).max(base.through);
        self.proved.has_more = most < reach;

        // While a dead worker has the very next guess, reading on would get nowhere.
        let is_next_pending = self.first > self.acknowledged && self.first <= self.proved.through;
        if is_next_pending && let Finding::Lacking(lacking) = self.examine(self.first).await? {
            self.take_lacking(*lacking).await?;
        }
        Ok(self.first..=self.proved.through)
    }

    /// Goes through the guesses that no outcome names, until one of them is still being scored.
    pub async fn check(&mut self, gaps: Vec<RangeInclusive<u64>>) -> Result<(), Fault> {
        let first_kept = self.tails.of(Stream::Guesses).info.state.first_seq;
        let mut kept = Vec::new();
        for gap in gaps {
            let (first, last) = gap.into_inner();
            if first < first_kept {
                self.gone.push(first..=last.min(first_kept - 1));
            }
            kept.push(first.max(first_kept)..=last);
        }
        let mut sequences = kept.into_iter().flatten().peekable();
        while sequences.peek().is_some() {
            let batch = sequences.by_ref().take(scan::IN_FLIGHT);
            let examine =
                async |sequence| Ok::<_, Fault>((sequence, self.examine(sequence).await?));
            let findings: Vec<_> = stream::iter(batch)
                .map(examine)
                .buffered(scan::IN_FLIGHT)
                .try_collect()
                .await?;
            let mut is_stopped = false;
            for (sequence, finding) in findings {
                match finding {
                    Finding::Accounted => {}
                    Finding::Gone => self.gone.push(sequence..=sequence),
                    Finding::Unreadable(doubt) => self.note(doubt)?,
                    Finding::Lacking(lacking) => is_stopped |= !self.take_lacking(*lacking).await?,
                }
            }
            self.heal().await?;
            if is_stopped {
                break;
            }
        }
        Ok(())
    }

    /// Holds the games that a guess which is gone may have belonged to, and says what is proved.
    pub async fn finish(self) -> Result<Proved, Fault> {
        if self.gone.is_empty() {
            return Ok(self.proved);
        }
        let cause = "guesses that may belong to it expired or were deleted, and have no outcome";
        let hold = |record: &mut Record, _| {
            let end = record.counts_through().unwrap_or(u64::MAX);
            let overlaps =
                |gone: &RangeInclusive<u64>| *gone.end() > record.start() && *gone.start() <= end;
            if !record.is_decided() && end > record.start() && self.gone.iter().any(overlaps) {
                record.rulings.doubt(cause, false);
            }
        };
        bucket::update_all(self.js, hold).await?;
        Ok(self.proved)
    }

    /// Says whether the check can go on beyond this guess.
    async fn take_lacking(&mut self, lacking: Lacking) -> Result<bool, Fault> {
        let sequence = lacking.origin.sequence;
        if sequence <= self.acknowledged {
            if !sabotage::is_on(Sabotage::BelieveAcks) {
                self.to_heal.push(lacking);
            }
            return Ok(true);
        }
        // A worker that cannot read the guess's result will never acknowledge it. Asking the index
        // is costly, so that waits until the guess has held the proof up once.
        let stops = lacking.game.clone().map_or(Stops::NoGame, Stops::Game);
        if stops != Stops::NoGame && self.proved.doubts.iter().any(|doubt| doubt.stops == stops) {
            return Ok(true);
        }
        if sequence == self.first
            && let Some(fault) = self.why_unreadable(&lacking.write).await?
        {
            self.note(doubt(sequence, stops, &fault))?;
            return Ok(true);
        }
        self.stop_before(sequence);
        self.proved.is_waiting = true;
        self.proved.has_more &= !self.to_heal.is_empty();
        Ok(false)
    }

    /// The writes go out in the guesses' order, so of two under one id the earlier wins.
    async fn heal(&mut self) -> Result<(), Fault> {
        let scorer = self.scorer;
        let score = async |Lacking {
                               origin,
                               decision,
                               game,
                               write,
                           }| {
            let handled = timeout(HEAL_TIMEOUT, scorer.carry_out(decision, origin)).await;
            (origin.sequence, game, write, handled)
        };
        for (sequence, game, write, handled) in join_all(self.to_heal.drain(..).map(score)).await {
            let mut handled = handled.map_err(|_| Fault::CannotHeal { sequence })?;
            // A replica may have shown the scorer a result that the leader cannot read. The next
            // step would then find it lacking again, and so on for ever.
            if matches!(handled, Ok(Handled::Duplicate))
                && let Some(fault) = self.why_unreadable(&write).await?
            {
                handled = Err(fault);
            }
            match handled {
                Ok(handled) => {
                    // The new outcome lies beyond the tails, so it is for the next step to prove.
                    self.stop_before(sequence);
                    self.proved.has_more = true;
                    if !matches!(handled, Handled::Duplicate) {
                        self.count_healed(write.stream);
                    }
                }
                Err(fault) => self.note(doubt(
                    sequence,
                    game.map_or(Stops::NoGame, Stops::Game),
                    &fault,
                ))?,
            }
        }
        Ok(())
    }

    fn count_healed(&mut self, stream: Stream) {
        self.proved.healed += 1;
        if !self.proved.lost.contains(&stream) {
            self.proved.lost.push(stream);
        }
    }

    fn stop_before(&mut self, sequence: u64) {
        self.proved.through = self.proved.through.min(sequence - 1);
    }

    fn note(&mut self, doubt: Doubt) -> Result<(), Fault> {
        let doubts = &mut self.proved.doubts;
        if doubts.iter().any(|known| known.stops == doubt.stops) {
            return Ok(());
        }
        if doubts.len() == MOST_DOUBTS {
            return Err(Fault::TooManyDoubts);
        }
        warn!(
            sequence = doubt.sequence,
            "a guess cannot be checked: {}", doubt.cause
        );
        doubts.push(doubt);
        Ok(())
    }

    async fn examine(&self, sequence: u64) -> Result<Finding, Fault> {
        let Some(guess) = self.js.get(Stream::Guesses, sequence).await? else {
            if !inspect::stream(self.js, Stream::Guesses)
                .await?
                .state
                .may_have_lost(sequence)
            {
                let what = format_args!("message {sequence}");
                let fault = checked_read::unreadable(self.js, Stream::Guesses, what);
                return Ok(Finding::Unreadable(doubt(
                    sequence,
                    Stops::AnyGameAt(sequence),
                    &fault,
                )));
            }
            return Ok(Finding::Gone);
        };
        let origin = Origin::of(&guess);
        let game = Guess::parse(&guess.payload)
            .ok()
            .and_then(|guess| guess.game().cloned());
        let decision = match self.scorer.decide(&guess.payload, origin).await {
            Ok(decision) => decision,
            Err(fault) => {
                let stops = game.map_or(Stops::NoGame, Stops::Game);
                return Ok(Finding::Unreadable(doubt(sequence, stops, &fault)));
            }
        };
        let missing = async {
            if self.scorer.is_forgotten(decision.game(), sequence).await? {
                return Ok(None);
            }
            self.missing_write(&decision, origin).await
        };
        Ok(match missing.await {
            Ok(Some(write)) => Finding::Lacking(Box::new(Lacking {
                origin,
                decision,
                game,
                write,
            })),
            // A game with an archive has paid, so nothing waits for this. The audit reports it.
            Ok(None) | Err(Fault::DamagedArchive { .. }) => Finding::Accounted,
            Err(fault) if fault.is_about_one_record() => {
                let stops = game.map_or(Stops::NoGame, Stops::Game);
                Finding::Unreadable(doubt(sequence, stops, &fault))
            }
            Err(fault) => return Err(fault),
        })
    }

    /// What the guess calls for and is not stored, if anything.
    async fn missing_write(
        &self,
        decision: &Decision,
        origin: Origin,
    ) -> Result<Option<Write>, Fault> {
        let names = self.js.names();
        let unless_stored = async |write: Write| {
            Ok(self
                .stored(&write, origin)
                .await?
                .is_none()
                .then_some(write))
        };
        let (result, game) = match decision {
            Decision::Score(result, game) => (result, game),
            Decision::Reject(rejection) => {
                return unless_stored(Write::rejection(names, rejection.clone(), origin)).await;
            }
        };
        let write = Write::result(names, result, game.as_deref());
        let conflict = Write::rejection(names, outcome::conflict(result), origin);
        let Some(stored) = self.stored(&write, origin).await? else {
            // A conflict stays one, though the result that it lost to has yet to be stored again.
            let has_conflict = self.has_conflict(&conflict, origin).await?;
            return Ok((!has_conflict).then_some(write));
        };
        if outcome::compare(result, &write.body, &stored.payload) != Repeat::Duplicate {
            return unless_stored(conflict).await;
        }
        match Correction::needed(names, result, stored.guess_sequence(), origin) {
            Some(correction) => unless_stored(correction).await,
            None => Ok(None),
        }
    }

    /// An acknowledged guess that has no conflict is about to be given its id, so the stream's
    /// index must agree. Any other is left to its worker.
    async fn has_conflict(&self, conflict: &Write, origin: Origin) -> Result<bool, Fault> {
        let mut found = self.scorer.find(conflict, origin).await?;
        if found.is_none() && origin.sequence <= self.acknowledged {
            found = checked_read::last(self.js, conflict.stream, &conflict.subject).await?;
        }
        Ok(found.is_some_and(|stored| self.is_in_time(conflict.stream, &stored)))
    }

    async fn stored(&self, write: &Write, origin: Origin) -> Result<Option<Stored>, Fault> {
        let found = self.scorer.find(write, origin).await?;
        Ok(found.filter(|stored| self.is_in_time(write.stream, stored)))
    }

    /// Only what was there when the tails were read counts, as the checkpoint vouches for no more.
    /// What is archived was on its subject long before.
    fn is_in_time(&self, stream: Stream, stored: &Stored) -> bool {
        let is_archived = Address::from_number(stored.sequence).is_some();
        is_archived || stored.sequence <= self.tails.position(stream)
    }

    /// The fault, if what a guess seems to lack is there and cannot be read.
    async fn why_unreadable(&self, write: &Write) -> Result<Option<Fault>, Fault> {
        match checked_read::last(self.js, write.stream, &write.subject).await {
            Err(fault) if fault.is_about_one_record() => Ok(Some(fault)),
            other => other.map(|_| None),
        }
    }
}

fn doubt(sequence: u64, stops: Stops, fault: &Fault) -> Doubt {
    let cause = fault.to_string();
    Doubt {
        sequence,
        stops,
        cause,
    }
}

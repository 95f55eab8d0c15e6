//! Reads what has been stored since a checkpoint: the outcomes, and the changes to games.

use std::ops::RangeInclusive;

use futures_util::StreamExt;
use scoring_client::Stream;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::{archive, bucket};
use crate::model::archive::{Holds, Volume};
use crate::model::checkpoint::{Checkpoint, Tails};
use crate::model::coverage::{Coverage, Reading};
use scoring_service::broker::mark::Mark;
use crate::model::record::Record;
use crate::model::rewind::Rewind;
use crate::model::witness::{Suspects, Witness};

/// The streams in which each message is the one outcome of the guess that it names.
pub const OUTCOMES: [Stream; 3] = [Stream::Results, Stream::Sealed, Stream::Rejected];

/// How many outcomes are read between two looks at whether that is enough.
const STRETCH: u64 = 65_536;

/// The most settled games that one step takes on.
const MOST_SETTLED: usize = 4096;

/// So many guesses are looked up in less time than it takes to go through the games.
const FEW_GAPS: u64 = 4096;

pub struct Trail<'a> {
    pub coverage: Coverage<'a>,
    /// In the order of [`OUTCOMES`].
    readings: Vec<Reading>,
    /// The games that have been marked as settled.
    pub settled: Vec<Record>,
    pub last_change: Option<Mark>,
    /// Every settled game up to this revision is in `settled`.
    settled_through: u64,
    is_cut_short: bool,
    games: Suspects,
}

impl<'a> Trail<'a> {
    /// Reads no further than `tails`, and only as many outcomes as the `wanted` guesses call for.
    pub async fn read(
        js: &JetStream,
        tails: &Tails,
        since: &Checkpoint,
        wanted: RangeInclusive<u64>,
        rewinds: &'a [Rewind],
    ) -> Result<Self, Fault> {
        let mut trail = Self {
            coverage: Coverage::new(wanted, rewinds),
            readings: Vec::new(),
            settled: Vec::new(),
            last_change: None,
            settled_through: since.seen(Stream::Games).read_through,
            is_cut_short: false,
            games: Suspects::default(),
        };
        for stream in OUTCOMES {
            let after = since.seen(stream).read_through;
            trail
                .read_outcomes(js, stream, after, tails.position(stream))
                .await?;
        }
        trail
            .read_games(js, tails.position(Stream::Games), rewinds)
            .await?;
        Ok(trail)
    }

    async fn read_outcomes(
        &mut self,
        js: &JetStream,
        stream: Stream,
        after: u64,
        position: u64,
    ) -> Result<(), Fault> {
        let mut reading = Reading::default();
        let mut follower = Follower::of_all(stream, after).without_payloads();
        let mut asked_through = after;
        while asked_through < position && !reading.has_overshot() {
            asked_through = position.min(follower.cursor().max(asked_through) + STRETCH);
            let add = |outcome: Item<'_>| {
                if outcome.sequence <= position {
                    self.coverage
                        .add(&mut reading, outcome.sequence, outcome.witness());
                }
            };
            follower.read_through(js, asked_through, add).await?;
        }
        self.readings.push(reading);
        Ok(())
    }

    async fn read_games(
        &mut self,
        js: &JetStream,
        position: u64,
        rewinds: &[Rewind],
    ) -> Result<(), Fault> {
        let mut follower = bucket::follower(js);
        follower.skip_to(self.settled_through);
        let add = |item: Item<'_>| {
            if item.sequence > position {
                return;
            }
            self.last_change = Some(Mark {
                sequence: item.sequence,
                stamp: Some(item.stamp),
            });
            let record = bucket::read(&item).ok().flatten();
            let witness = record
                .as_ref()
                .and_then(|record| record.witness(item.stamp));
            if let Some(witness) = witness.filter(|witness| !witness.is_of_lost_guess(rewinds)) {
                self.games.add(witness);
            }
            if self.settled.len() == MOST_SETTLED {
                self.is_cut_short = true;
                return;
            }
            self.settled.extend(record.filter(|record| record.settled));
            self.settled_through = item.sequence;
        };
        follower.read_through(js, position, add).await
    }

    /// Takes in the archived outcomes too, if so many guesses are unaccounted for that this is
    /// quicker than to look each one up. That happens when everything is proved afresh.
    pub async fn read_archives(&mut self, js: &JetStream, tails: &Tails) -> Result<(), Fault> {
        let gaps = self.coverage.gaps();
        let missing: u64 = gaps.iter().map(|gap| gap.end() + 1 - gap.start()).sum();
        let is_any_archived = OUTCOMES.iter().any(|&it| tails.cleared.from(it) > 0);
        let (Some(first), Some(last)) = (gaps.first(), gaps.last()) else {
            return Ok(());
        };
        if missing <= FEW_GAPS || !is_any_archived {
            return Ok(());
        }
        let may_help = |volume: &Volume| {
            let overlaps =
                volume.guesses.start() <= last.end() && volume.guesses.end() >= first.start();
            overlaps && volume.holds != Holds::Corrections
        };
        let mut volumes = Vec::new();
        let gather = |item: Item<'_>| {
            if let Ok(Some(game)) = bucket::read(&item) {
                let helpful = game.volumes().iter().filter(|it| may_help(it));
                volumes.extend(helpful.map(|it| (game.id().clone(), it.clone())));
            }
        };
        let position = tails.position(Stream::Games);
        bucket::follower(js)
            .read_through(js, position, gather)
            .await?;

        for (game, volume) in &volumes {
            let mut segments = archive::segments(js, game, volume);
            while let Some(rows) = segments.next().await {
                match rows {
                    Ok(rows) => rows.iter().for_each(|row| self.coverage.add_archived(row)),
                    // Its guesses are looked up, and that tells of it.
                    Err(Fault::DamagedArchive { .. }) => {}
                    Err(fault) => return Err(fault),
                }
            }
        }
        Ok(())
    }

    pub fn suspects(&self) -> Vec<Witness> {
        let outcomes = self.readings.iter().map(|reading| &reading.suspects);
        outcomes
            .chain([&self.games])
            .flat_map(Suspects::all)
            .collect()
    }

    /// Whether there are more settled games than one step takes on.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Notes in a checkpoint what the next one need not read again. The first `games_done` of the
    /// settled games have been found whole.
    pub fn note_progress(&self, checkpoint: &mut Checkpoint, games_done: usize) {
        for (stream, reading) in OUTCOMES.into_iter().zip(&self.readings) {
            if let Some(sequence) = reading.done_with(checkpoint.through) {
                checkpoint.streams[stream as usize].read_through = sequence;
            }
        }
        checkpoint.streams[Stream::Games as usize].read_through = match self.settled.get(games_done)
        {
            Some(next) => next.revision - 1,
            None => self.settled_through,
        };
    }
}

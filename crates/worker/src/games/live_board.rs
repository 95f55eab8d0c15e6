//! Feeds a game's stored results, and the corrections to their places, into its [`Standings`].
//!
//! If the game has an archive, that is read first. What is still on its own subject as well is then
//! passed over.

use std::collections::HashSet;

use scoring::fold::Play;
use scoring_client::{Player, Stream};
use tracing::warn;

use super::archive;
use scoring_service::broker::checked_read;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::model::archive::{Holds, Volume};
use crate::model::outcome::Correction;
use crate::model::record::Record;
use crate::model::standings::{self, Standings};

/// Where a game's results and corrections have been read to.
struct Followers {
    results: Follower,
    corrections: Follower,
}

impl Followers {
    fn new(js: &JetStream, record: &Record) -> Self {
        let (_, results) = record.subjects(js.names(), Holds::Results);
        let (_, corrections) = record.subjects(js.names(), Holds::Corrections);
        Self {
            results: Follower::new(record.stream(), results).for_guesses_after(record.start()),
            corrections: Follower::new(Stream::Boards, corrections),
        }
    }
}

/// How sure a reading has to be that it has every result.
#[derive(Clone, Copy)]
pub enum Care {
    /// It has all that the broker found.
    Live,
    /// It has all up to these positions, or it fails.
    Final { results: u64, corrections: u64 },
    /// It has all that the broker can still read up to these positions.
    WhatThereIs { results: u64, corrections: u64 },
}

pub struct LiveBoard {
    pub tally: Tally,
    followers: Followers,
    /// Corrections that have been read, and whose results have yet to be fetched. They are kept
    /// here so that a fault in between loses none.
    unapplied: Vec<Move>,
    /// How many rewinds there had been when it was begun. Another changes the guesses' places.
    rewinds: usize,
    /// The volumes that it has read.
    volumes: Vec<Volume>,
    /// The hashes of the subjects in those.
    archived: HashSet<u64>,
}

/// A correction, with the place and the stamp of the earlier copy.
struct Move {
    correction: Correction,
    place: u64,
    stamp: Option<i64>,
}

/// What the results that have been read add up to.
pub struct Tally {
    pub standings: Standings,
    /// The subject of a message that should be a result that counts, and cannot be parsed.
    pub junk: Option<String>,
    /// Whether there is a result from before the game's start, as when its record was lost and the
    /// game was created again.
    pub has_early_result: bool,
}

impl LiveBoard {
    pub fn new(js: &JetStream, record: &Record) -> Self {
        Self {
            tally: Tally {
                standings: Standings::new(record),
                junk: None,
                has_early_result: false,
            },
            followers: Followers::new(js, record),
            unapplied: Vec::new(),
            rewinds: record.rewinds.len(),
            volumes: Vec::new(),
            archived: HashSet::new(),
        }
    }

    /// Counts a result that was read for many games at once.
    pub fn feed(&mut self, record: &Record, result: &Item<'_>) {
        self.followers.results.pass(result);
        self.tally.count(record, result);
    }

    /// Notes that it has been fed all of its results up to this sequence.
    pub fn fed_through(&mut self, sequence: u64) {
        self.followers.results.skip_to(sequence);
    }

    /// Folds in whatever has been stored since the last time.
    pub async fn refresh(
        &mut self,
        js: &JetStream,
        record: &Record,
        care: Care,
    ) -> Result<(), Fault> {
        if self.rewinds != record.rewinds.len() || self.volumes != record.volumes() {
            *self = Self::from_archive(js, record).await?;
        }
        if record.is_forgotten() {
            *self = Self::new(js, record);
            return Ok(());
        }
        self.read(js, record, care).await?;
        self.apply_corrections(js, record, care).await?;
        self.tally.standings.catch_up(record);
        Ok(())
    }

    async fn from_archive(js: &JetStream, record: &Record) -> Result<Self, Fault> {
        let mut board = Self::new(js, record);
        let count = |result: Item<'_>| {
            board.archived.insert(result.subject_hash());
            board.tally.count(record, &result);
        };
        archive::visit(js, record, Holds::Results, count).await?;
        let note = |item: Item<'_>| {
            board.archived.insert(item.subject_hash());
            board.unapplied.extend(Move::read(record, &item));
        };
        archive::visit(js, record, Holds::Corrections, note).await?;
        board.volumes = record.volumes().to_vec();
        Ok(board)
    }

    async fn read(&mut self, js: &JetStream, record: &Record, care: Care) -> Result<(), Fault> {
        let archived = &self.archived;
        let is_new =
            |item: &Item<'_>| archived.is_empty() || !archived.contains(&item.subject_hash());
        let count = |result: Item<'_>| {
            if is_new(&result) {
                self.tally.count(record, &result);
            }
        };
        let note = |item: Item<'_>| {
            if is_new(&item) {
                self.unapplied.extend(Move::read(record, &item));
            }
        };
        let followers = &mut self.followers;
        match care {
            Care::Live => {
                let position = followers.results.catch_up(js, count).await?;
                followers.results.skip_to(position);
                let position = followers.corrections.catch_up(js, note).await?;
                followers.corrections.skip_to(position);
            }
            Care::Final {
                results,
                corrections,
            } => {
                followers.results.read_whole(js, results, count).await?;
                followers
                    .corrections
                    .read_whole(js, corrections, note)
                    .await?;
            }
            Care::WhatThereIs {
                results,
                corrections,
            } => {
                followers.results.read_through(js, results, count).await?;
                followers
                    .corrections
                    .read_through(js, corrections, note)
                    .await?;
            }
        }
        Ok(())
    }

    async fn apply_corrections(
        &mut self,
        js: &JetStream,
        record: &Record,
        care: Care,
    ) -> Result<(), Fault> {
        let archives = archive::Reader::new(js);
        let mut earlier_copies = Vec::new();
        for each in &self.unapplied {
            earlier_copies.extend(each.earlier_copy(js, &archives, record, care).await?);
        }
        self.tally.standings.correct(earlier_copies);
        self.unapplied.clear();
        Ok(())
    }
}

impl Move {
    fn read(record: &Record, item: &Item<'_>) -> Option<Self> {
        let correction = Correction::read(item.subject, item.payload)?;
        Some(Self {
            place: place(record, item).unwrap_or(correction.to),
            stamp: item.guess.and_then(|guess| guess.stamp),
            correction,
        })
    }

    async fn earlier_copy(
        &self,
        js: &JetStream,
        archives: &archive::Reader,
        record: &Record,
        care: Care,
    ) -> Result<Option<Play<Player>>, Fault> {
        let Correction { id, from, .. } = &self.correction;
        let stream = record.stream();
        let subject = js.names().outcome(stream, Some(record.id()), Some(id));
        let result = match (archives.find_in(record, stream, &subject).await?, care) {
            (Some(archived), _) => Some(archived),
            (None, Care::WhatThereIs { .. }) => js.last(stream, &subject).await?,
            (None, _) => checked_read::last(js, stream, &subject).await?,
        };
        // A result that was lost and stored again by another copy has corrections of its own.
        let result = result.filter(|result| result.guess_sequence() == Some(*from));
        let scored = result.and_then(|result| play(record, &Item::of(&result)));
        Ok(scored.map(|scored| Play {
            place: self.place,
            stamp: self.stamp,
            ..scored
        }))
    }
}

impl Tally {
    fn count(&mut self, record: &Record, result: &Item<'_>) {
        let Some(play) = play(record, result) else {
            let end = record.end_place().map_or(u64::MAX, |end| end.sequence);
            if place(record, result).is_none_or(|place| place <= end) {
                self.junk = Some(result.subject.escape_debug().to_string());
            }
            return;
        };
        self.has_early_result |= play.place <= record.start();
        self.standings.count(play);
    }
}

/// The place of the guess that an outcome names.
fn place(record: &Record, outcome: &Item<'_>) -> Option<u64> {
    Some(outcome.witness()?.place(&record.rewinds))
}

/// Reads a stored result.
pub fn play(record: &Record, result: &Item<'_>) -> Option<Play<Player>> {
    let read = place(record, result).zip(standings::read_result(result.payload));
    let Some((place, (player, earned))) = read else {
        let subject = result.subject.escape_debug();
        warn!("{subject} is not a result; `worker audit --repair` mends it");
        return None;
    };
    Some(Play {
        serial: result.sequence,
        place,
        stamp: result.guess.and_then(|guess| guess.stamp),
        player,
        earned,
    })
}

//! What the passes of an audit share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Guess, Stream};
use time::OffsetDateTime;

use super::claims::Claims;
use super::findings::{Finding, Kind, Summary};
use super::scope::Scope;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{inspect, scan};
use crate::games::ledger;
use crate::model::archive::Archive;
use scoring_service::setup::installed::Installed;
use crate::model::outcome::{Decision, Origin};
use crate::model::rewind::Rewind;
use crate::pipeline::scorer::Scorer;

/// How many messages are checked at once.
pub const AT_ONCE: usize = 2 * scan::IN_FLIGHT;

/// What an audit is asked to do. The default checks everything and changes nothing.
#[derive(Default)]
pub struct Request {
    pub repair: bool,
    pub scope: Scope,
}

/// What one pass through the guesses and outcomes is for. A repair starts with the first, and goes
/// on to a later one only if that has something to do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    /// Stores what is missing, and replaces wrong results.
    MendResults,
    /// Also replaces wrong rejections. Whether an `id_conflict` is right depends on a result, so
    /// this has to wait until every result is right.
    MendRejections,
    /// Changes nothing, and reports what is wrong. The other rounds report only their repairs, as
    /// anything else may yet be mended.
    Report,
}

pub struct Audit<'a> {
    pub js: &'a JetStream,
    pub connection: &'a Connection,
    pub scorer: Scorer,
    pub claims: Claims,
    /// The streams and the consumer, as they were when the round began.
    pub before: Installed,
    /// An outcome from before this answers a guess that today's guess stream does not have.
    pub guesses_began: OffsetDateTime,
    /// The times that the guess stream has gone back.
    pub rewinds: Vec<Rewind>,
    pub repair: bool,
    pub scope: &'a Scope,
    pub round: Round,
    pub next_round: Cell<Option<Round>>,
    pub summary: RefCell<Summary>,
    pub progress: &'a ProgressBar,
    report: RefCell<&'a mut dyn FnMut(Finding) -> io::Result<()>>,
    /// The subjects of the unreadable records and archives that have been reported.
    reported_games: RefCell<BTreeSet<String>>,
}

impl<'a> Audit<'a> {
    pub async fn new(
        js: &'a JetStream,
        connection: &'a Connection,
        request: &'a Request,
        before: Installed,
        progress: &'a ProgressBar,
        report: &'a mut dyn FnMut(Finding) -> io::Result<()>,
    ) -> Result<Self> {
        let round = if request.repair {
            Round::MendResults
        } else {
            Round::Report
        };
        Ok(Self {
            js,
            connection,
            scorer: Scorer::new(js, Default::default()),
            claims: Claims::default(),
            guesses_began: guesses_began(js, &before).await?,
            rewinds: ledger::load(js).await?.rewinds,
            before,
            repair: request.repair,
            scope: &request.scope,
            round,
            next_round: Cell::new(None),
            summary: RefCell::default(),
            progress,
            report: RefCell::new(report),

            reported_games: RefCell::default(),
        })
    }

    /// Counts everything afresh, except the repairs.
    pub fn begin_round(&mut self, round: Round, before: Installed) {
        self.round = round;
        self.before = before;
        self.reported_games.get_mut().clear();
        self.claims = Claims::default();
        let summary = self.summary.get_mut();
        *summary = Summary {
            repaired: summary.repaired,
            ..Summary::default()
        };
    }

    /// Asks for a round after this one. Of several that are asked for, the earliest comes next.
    pub fn ask_for(&self, round: Round) {
        let round = if round > self.round {
            round
        } else {
            Round::Report
        };
        let earliest = self.next_round.get().map_or(round, |next| next.min(round));
        self.next_round.set(Some(earliest));
    }

    /// Counts a finding and reports it. `sequence` is that of its guess, if it has one.
    pub fn found(
        &self,
        kind: Kind,
        subject: &str,
        sequence: Option<u64>,
        detail: &'static str,
    ) -> Result<()> {
        if self.round != Round::Report && kind != Kind::Repaired {
            self.ask_for(Round::Report);
            return Ok(());
        }
        self.summary.borrow_mut().count(kind);
        let finding = Finding {
            finding: kind,
            subject: subject.to_owned(),
            sequence,
            detail,
        };
        let mut report = self.report.borrow_mut();
        Ok(report(finding)?)
    }

    /// Reports a game's record, unless that has been done.
    pub fn found_unreadable_game(&self, subject: &str) -> Result<()> {
        if !self.reported_games.borrow_mut().insert(subject.to_owned()) {
            return Ok(());
        }
        self.found(Kind::Differing, subject, None, "it is not a game")
    }

    /// Turns a check that met a damaged archive into a finding, which is reported once.
    pub fn despite_damage(&self, checked: Result<()>) -> Result<()> {
        let fault = checked.as_ref().err().and_then(|it| it.downcast_ref());
        let Some(Fault::DamagedArchive { game }) = fault else {
            return checked;
        };
        self.summary.borrow_mut().unverifiable += 1;
        let subject = Archive::root(self.js.names(), game);
        if !self.reported_games.borrow_mut().insert(subject.clone()) {
            return Ok(());
        }
        self.found(Kind::Differing, &subject, None, "the archive is damaged")
    }

    /// A game whose record cannot be read is reported elsewhere, and does not count as forgotten.
    pub async fn is_forgotten(&self, game: Option<&GameId>, sequence: u64) -> Result<bool> {
        match self.scorer.is_forgotten(game, sequence).await {
            Err(fault) if fault.is_about_one_record() => Ok(false),
            answer => Ok(answer?),
        }
    }

    /// What a guess deserves, or `None` if its game's record cannot be read.
    pub async fn decide(&self, guess: &Stored) -> Result<Option<Decision>> {
        let Ok(decision) = self.scorer.decide(&guess.payload, Origin::of(guess)).await else {
            let parsed = Guess::parse(&guess.payload)?;
            if let Some(game) = parsed.game() {
                self.found_unreadable_game(&self.js.names().game(game))?;
            }
            return Ok(None);
        };
        Ok(Some(decision))
    }

    /// Whether any subject of a stream had more than one message.
    pub fn has_shared_subjects(&self, stream: Stream) -> bool {
        let state = &self.before.stream(stream).state;
        state.num_subjects != state.messages
    }

    /// Whether an earlier message has the same subject.
    pub async fn is_second(&self, stream: Stream, stored: &Stored) -> Result<bool> {
        if !self.has_shared_subjects(stream) {
            return Ok(false);
        }
        let first = self.js.next(stream, &stored.subject, 0).await?;
        Ok(first.is_some_and(|first| first.sequence < stored.sequence))
    }

    /// Once results expire, a missing one proves nothing. A result's age counts from its id's first
    /// copy, so a later copy of the guess can be kept for longer than the result is.
    pub async fn has_begun_to_expire(&self, stream: Stream) -> Result<bool> {
        if !self.before.stream(stream).config.max_age.is_set() {
            return Ok(false);
        }
        let info = inspect::stream(self.js, stream).await?;
        Ok(info.has_begun_to_expire())
    }
}

/// A restore gives a stream a new `created` time, but its messages keep their stamps.
async fn guesses_began(js: &JetStream, installed: &Installed) -> Result<OffsetDateTime> {
    let created = installed.stream(Stream::Guesses).created;
    let oldest = js.next(Stream::Guesses, ">", 0).await?;
    Ok(oldest.map_or(created, |oldest| oldest.time.min(created)))
}

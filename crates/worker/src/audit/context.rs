//! What the passes of an audit share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use anyhow::Result;
use indicatif::ProgressBar;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Settlement, State, Stream};
use scoring_referee::Game;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::info::StreamInfo;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::chores::settings::Archiving;
use scoring_service::outbox::Store;
use scoring_service::replica::Replica;
use tokio::sync::OnceCell;

use super::findings::{Finding, Kind, Summary};
use super::scope::Scope;
use super::snapshot::Snapshot;

/// What an audit is asked to do. The default checks everything and changes nothing.
#[derive(Default)]
pub struct Request {
    pub repair: bool,
    pub scope: Scope,
}

/// What one pass through the outcomes is for. A repair takes them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    RemoveWrongResults,
    StoreMissing,
    /// Whether an `id_conflict` is right depends on a result, so this waits until those are right.
    ReplaceWrongRejections,
    /// Changes nothing. The other rounds report only their repairs, as the rest may yet be mended.
    Report,
}

pub struct Audit<'a> {
    pub js: &'a JetStream,
    pub dialer: Dialer,
    pub request: &'a Request,
    pub snapshot: Snapshot,
    /// The games whose books have been found wrong, and why. Nothing is held against those books.
    pub bad_books: RefCell<BTreeMap<GameId, &'static str>>,
    /// Those of the games that the replay had in memory at its end, which need not be loaded again.
    pub replayed_settlements: RefCell<BTreeMap<GameId, Settlement>>,
    pub round: Round,
    pub next_round: Cell<Option<Round>>,
    pub store: Store,
    /// The subjects that a repair has removed a message from, each with the guess that this named.
    pub removed: RefCell<BTreeMap<String, Option<u64>>>,
    pub summary: RefCell<Summary>,
    pub progress: &'a ProgressBar,
    report: RefCell<&'a mut dyn FnMut(Finding) -> io::Result<()>>,
    /// Unlike the snapshot's, this one is caught up.
    current: OnceCell<Rc<Replica>>,
}

impl<'a> Audit<'a> {
    pub async fn new(
        js: &'a JetStream,
        dialer: Dialer,
        request: &'a Request,
        progress: &'a ProgressBar,
        report: &'a mut dyn FnMut(Finding) -> io::Result<()>,
    ) -> Result<Self> {
        let snapshot = Snapshot::take(js).await?;
        request.scope.check(&snapshot)?;
        let mut store = Store::new(js, Default::default());
        store.announces = !snapshot.installed.republishes_results();
        Ok(Self {
            js,
            dialer,
            request,
            snapshot,
            bad_books: RefCell::default(),
            replayed_settlements: RefCell::default(),
            round: Round::Report,
            next_round: Cell::new(None),
            store,
            removed: RefCell::default(),
            summary: RefCell::default(),
            progress,
            report: RefCell::new(report),
            current: OnceCell::new(),
        })
    }

    /// Takes a new snapshot, and counts the guesses afresh.
    pub async fn begin(&mut self, round: Round) -> Result<()> {
        self.round = round;
        self.replayed_settlements.take();
        self.snapshot = Snapshot::take(self.js).await?;
        let summary = self.summary.get_mut();
        *summary = Summary {
            repaired: summary.repaired,
            ..Summary::default()
        };
        Ok(())
    }

    /// Asks for a round after this one. Of several that are asked for, the earliest comes next.
    pub fn ask_for(&self, round: Round) {
        let round = Some(round).filter(|&round| round > self.round);
        let round = round.unwrap_or(Round::Report);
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
        Ok(self.report.borrow_mut()(finding)?)
    }

    pub fn has_bad_book(&self, game: &GameId) -> bool {
        self.bad_books.borrow().contains_key(game)
    }

    /// A stream as the snapshot has it.
    pub fn stream(&self, stream: Stream) -> &StreamInfo {
        self.snapshot.installed.stream(stream)
    }

    /// Runs a pass that looks games up, and meanwhile drops idle ones from memory.
    pub async fn in_bounded_memory(&self, pass: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            passed = pass => passed,
            Err(fault) = self.snapshot.replica.keep_tidy() => Err(fault.into()),
        }
    }

    /// Whether a game has been forgotten by now, which may be long after the snapshot.
    pub async fn is_forgotten_now(&self, id: &GameId) -> Result<bool> {
        self.is_now(id, Game::is_forgotten).await
    }

    /// Whether a game's results and rejections may have been removed on purpose by now.
    pub async fn may_be_removed_now(&self, id: &GameId) -> Result<bool> {
        // One that the snapshot does not have as settled has settled since, if at all.
        let settled = self
            .snapshot
            .settled
            .get(id)
            .map_or(self.snapshot.decided, |it| it.settled);
        let may_be_archived = Archiving::so_far(self.js)
            .await?
            .may_have_archived(settled.stamp);
        let may_be_removed =
            |game: &Game| game.is_forgotten() || may_be_archived && game.state() == State::Settled;
        self.is_now(id, may_be_removed).await
    }

    async fn is_now(&self, id: &GameId, is_so: impl Fn(&Game) -> bool) -> Result<bool> {
        let current = self.current.get_or_try_init(|| Replica::open(self.js));
        let current = current.await?;
        current.catch_up().await?;
        match current.with_game(id, |game| game.is_some_and(is_so)).await {
            Err(Fault::BadBook(_)) => Ok(false),
            answer => Ok(answer?),
        }
    }

    /// Whether any subject of a stream had more than one message.
    pub fn has_shared_subjects(&self, stream: Stream) -> bool {
        let state = &self.stream(stream).state;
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
    pub async fn have_results_begun_to_expire(&self) -> Result<bool> {
        if !self.stream(Stream::Results).config.max_age.is_set() {
            return Ok(false);
        }
        let info = inspect::stream(self.js, Stream::Results).await?;
        Ok(info.has_begun_to_expire())
    }
}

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
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::info::StreamInfo;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::chores::settings::Archiving;
use scoring_service::outbox::OutputStore;
use scoring_service::replica::Replica;
use tokio::sync::OnceCell;

use super::findings::{AuditSummary, Finding, FindingKind};
use super::scope::AuditScope;
use super::snapshot::StoreSnapshot;

/// What an audit is asked to do. The default checks everything and changes nothing.
#[derive(Default)]
pub struct AuditRequest {
    pub repair: bool,
    pub scope: AuditScope,
}

/// What one pass through the outcomes is for. A repair takes them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    RemoveWrongResults,
    StoreMissing,
    /// Whether an `id_conflict` is right depends on a result, so results are repaired first.
    ReplaceWrongRejections,
    /// Changes nothing. The earlier rounds report only their repairs, as a later round may still
    /// repair their other findings.
    Report,
}

pub struct AuditContext<'a> {
    pub js: &'a JetStream,
    pub dialer: Dialer,
    pub request: &'a AuditRequest,
    pub snapshot: StoreSnapshot,
    /// The games whose books have been found wrong, and why. No outcome or settlement is compared
    /// with those books.
    pub bad_books: RefCell<BTreeMap<GameId, &'static str>>,
    /// The settlements of the games that were still in memory when the replay ended. This saves
    /// loading those games again.
    pub replayed_settlements: RefCell<BTreeMap<GameId, Settlement>>,
    pub round: Round,
    pub next_round: Cell<Option<Round>>,
    pub store: OutputStore,
    /// The subjects that a repair has removed a message from, each with the guess sequence that the
    /// message named.
    pub removed: RefCell<BTreeMap<String, Option<u64>>>,
    pub summary: RefCell<AuditSummary>,
    pub progress: &'a ProgressBar,
    report: RefCell<&'a mut dyn FnMut(Finding) -> io::Result<()>>,
    /// A second replica, which is caught up before each use. The snapshot's replica never is.
    current: OnceCell<Rc<Replica>>,
}

impl<'a> AuditContext<'a> {
    pub async fn new(
        js: &'a JetStream,
        dialer: Dialer,
        request: &'a AuditRequest,
        progress: &'a ProgressBar,
        report: &'a mut dyn FnMut(Finding) -> io::Result<()>,
    ) -> Result<Self> {
        let snapshot = StoreSnapshot::take(js).await?;
        request.scope.check(&snapshot)?;
        let mut store = OutputStore::new(js, Default::default());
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
        self.snapshot = StoreSnapshot::take(self.js).await?;
        let summary = self.summary.get_mut();
        *summary = AuditSummary {
            repaired: summary.repaired,
            ..AuditSummary::default()
        };
        Ok(())
    }

    /// Schedules a further round. If several are requested, the earliest runs next. A request for
    /// the current round or an earlier one schedules `Report`.
    pub fn request_round(&self, round: Round) {
        let round = Some(round).filter(|&round| round > self.round);
        let round = round.unwrap_or(Round::Report);
        let earliest = self.next_round.get().map_or(round, |next| next.min(round));
        self.next_round.set(Some(earliest));
    }

    /// Counts a finding and reports it. `sequence` is that of its guess, if it has one. During a
    /// repair round, anything but a repair only schedules `Report`, which will find it again.
    pub fn found(
        &self,
        kind: FindingKind,
        subject: &str,
        sequence: Option<u64>,
        detail: &'static str,
    ) -> Result<()> {
        if self.round != Round::Report && kind != FindingKind::Repaired {
            self.request_round(Round::Report);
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
            Err(fault) = self.snapshot.replica.bound_memory() => Err(fault.into()),
        }
    }

    /// Whether a game has been forgotten by now, which may be long after the snapshot.
    pub async fn is_forgotten_now(&self, id: &GameId) -> Result<bool> {
        self.is_now(id, Game::is_forgotten).await
    }

    /// Whether a game's results and rejections may have been removed on purpose by now.
    pub async fn may_be_removed_now(&self, id: &GameId) -> Result<bool> {
        // A game that is unsettled in the snapshot can only have settled after the snapshot.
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
            Err(BrokerFault::BadBook(_)) => Ok(false),
            answer => Ok(answer?),
        }
    }

    /// Whether any subject of a stream had more than one message.
    pub fn has_shared_subjects(&self, stream: Stream) -> bool {
        let state = &self.stream(stream).state;
        state.num_subjects != state.messages
    }

    /// Whether an earlier message has the same subject.
    pub async fn repeats_subject(&self, stream: Stream, stored: &Stored) -> Result<bool> {
        if !self.has_shared_subjects(stream) {
            return Ok(false);
        }
        let first = self.js.next(stream, &stored.subject, 0).await?;
        Ok(first.is_some_and(|first| first.sequence < stored.sequence))
    }

    /// Once results expire, a missing result proves nothing. A result's age counts from the first
    /// copy of its guess, so a later copy can outlive the result.
    pub async fn have_results_begun_to_expire(&self) -> Result<bool> {
        if !self.stream(Stream::Results).config.max_age.is_set() {
            return Ok(false);
        }
        let info = inspect::stream(self.js, Stream::Results).await?;
        Ok(info.has_begun_to_expire())
    }
}

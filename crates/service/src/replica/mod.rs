//! One worker's copy of the games, which follows the journal.

mod catalogue;
mod following;
mod list;
mod memory;
mod state;
mod unbooked;
mod waiting;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use scoring_client::{GameId, Settlement};
use scoring_referee::stored::{JournalBatch, JournalHead, OutboxMark, PendingSettlement};
use scoring_referee::{BookLine, BrokenGame, Game, StreamPosition, settlements};
use tokio::sync::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::catalogue::Catalogue;
use self::following::EndRequests;
pub use self::state::ReplicaState;
pub use self::unbooked::CHECKPOINT_AT_LINES;
use self::waiting::Waiters;
use crate::books::{self, Book};
use crate::broker::fault::BrokerFault;
use crate::broker::host;
use crate::broker::link::JetStream;

/// A game's id picks one of this many locks to load it under, so no book is read twice at once.
const LOAD_LOCKS: usize = 64;

pub struct Replica {
    pub js: JetStream,
    /// The log is known to have reached this sequence.
    pub log_end: Cell<u64>,
    /// About how much memory the games may take, unless those that are in use take more.
    pub cache_bytes: Cell<usize>,
    /// While this is held, no game is dropped from memory.
    pub keep_games: Mutex<()>,
    /// A latch: "cancelled" means that a referee has stored any lost outputs again, or that its
    /// redo is stuck. The outbox and the API wait for it, as a new guess could otherwise take the id
    /// of a self-contained one whose result is lost. See `referee/redo.rs`.
    pub outputs_redone: CancellationToken,
    /// Until then this worker is the referee, has a backlog to decide, and leaves the outbox to others.
    pub busy_deciding_until: Cell<Instant>,
    state: RwLock<ReplicaState>,
    /// Signals each change to the state.
    changes: watch::Sender<()>,
    /// When another worker was last heard to decide something.
    heard_at: Cell<Option<Instant>>,
    /// How far the log had been decided before the journal lost its tail, or 0 once that is made
    /// up.
    once_decided: Cell<u64>,
    /// Whether the journal has been seen to lose its tail. Other streams may have, too.
    has_gone_back: Cell<bool>,
    end_requests: EndRequests,
    waiting: Waiters,
    loading: Vec<Mutex<()>>,
    catalogue: Mutex<Catalogue>,
    /// The settlements that this worker does not know to be stored.
    unstored: RefCell<BTreeMap<GameId, PendingSettlement>>,
}

impl Replica {
    /// Starts from a checkpoint, and catches up. It writes nothing, so any command may open one.
    pub async fn open(js: &JetStream) -> Result<Rc<Self>, BrokerFault> {
        let mut state = ReplicaState::new(books::SavedCheckpoint::default());
        state.is_sound = false;
        let replica = Self {
            js: js.clone(),
            log_end: Cell::new(0),
            cache_bytes: Cell::new(memory::for_games()),
            keep_games: Mutex::new(()),
            outputs_redone: CancellationToken::new(),
            busy_deciding_until: Cell::new(Instant::now()),
            state: RwLock::new(state),
            changes: watch::Sender::new(()),
            heard_at: Cell::new(None),
            once_decided: Cell::new(0),
            has_gone_back: Cell::new(false),
            end_requests: EndRequests::default(),
            waiting: Waiters::default(),
            loading: (0..LOAD_LOCKS).map(|_| Mutex::new(())).collect(),
            catalogue: Mutex::default(),
            unstored: RefCell::default(),
        };
        replica.follow_to(0).await?;
        Ok(Rc::new(replica))
    }

    /// The games as this worker has them, which may be behind: see [`catch_up`](Self::catch_up).
    /// Nothing can be decided while the guard is held.
    pub async fn state(&self) -> Result<RwLockReadGuard<'_, ReplicaState>, BrokerFault> {
        loop {
            let state = self.state.read().await;
            if state.is_sound {
                return Ok(state);
            }
            drop(state);
            self.follow_to(0).await?;
        }
    }

    /// Locks the state for writing. Unlike [`state`](Self::state), it may be unsound, which the
    /// caller must check.
    pub(crate) async fn lock(&self) -> RwLockWriteGuard<'_, ReplicaState> {
        self.state.write().await
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Lets `read` look at a game, or at `None` if there is no such game. It does not catch up.
    pub async fn with_game<T>(
        &self,
        id: &GameId,
        read: impl FnOnce(Option<&Game>) -> T,
    ) -> Result<T, BrokerFault> {
        loop {
            let state = self.state().await?;
            if let Some(aside) = state.games.roster().set_aside.get(id) {
                let game = id.clone();
                let cause = format!("game {id} is set aside to be replayed: {}", aside.cause);
                return Err(BrokenGame { game, cause }.into());
            }
            if !state.games.must_load(id) {
                return Ok(read(state.games.get(id)));
            }
            drop(state);
            // Boxed, to keep the future of the usual case small.
            Box::pin(self.load(id)).await?;
        }
    }

    /// Reads a game's book, while the other games go on.
    pub async fn load(&self, id: &GameId) -> Result<(), BrokerFault> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(id) as usize;
        let _turn = self.loading[hash % LOAD_LOCKS].lock().await;
        let mut book = Book::new(id);
        loop {
            let base = match self.state().await? {
                state if state.games.must_load(id) => state.base.clone(),
                _ => return Ok(()),
            };
            match book.read_to(&self.js, &base).await {
                Err(fault @ BrokerFault::Unreadable { .. }) => {
                    let (game, cause) = (id.clone(), fault.to_string());
                    return Err(BrokenGame { game, cause }.into());
                }
                read => read?,
            }
            // A checkpoint may have moved more of the game into its book meanwhile.
            let mut state = self.lock().await;
            if state.is_sound && Rc::ptr_eq(&base, &state.base) && state.games.must_load(id) {
                return Ok(state.take_in(book)?);
            }
        }
    }

    /// A game's lines, from its book and then from the journal, even if it is set aside. `None`
    /// stands for a damaged part.
    pub async fn lines(
        &self,
        id: &GameId,
        mut visit: impl FnMut(Option<BookLine>),
    ) -> Result<(), BrokerFault> {
        let (base, unbooked) = {
            let state = self.state().await?;
            (
                state.base.clone(),
                Vec::from_iter(state.unbooked.lines_of(id)),
            )
        };
        let visit_part = |_, lines: Option<Vec<BookLine>>| match lines {
            Some(lines) => lines.into_iter().map(Some).for_each(&mut visit),
            None => visit(None),
        };
        let subject = books::game_subject(self.js.names(), id);
        books::read_lines(&self.js, &subject, &base, 0, visit_part).await?;
        unbooked.into_iter().map(Some).for_each(visit);
        Ok(())
    }

    /// Records a batch that has been applied to the games, and answers the calls that wait for it.
    /// The referee's worker comes here from `Term::append`, and the others from `following.rs`.
    pub(crate) fn advance(
        &self,
        state: &mut ReplicaState,
        head: JournalHead,
        batch: &JournalBatch,
    ) {
        state.advance(head, batch);
        for entry in &batch.entries {
            self.waiting.answer(entry);
            for settlement in &entry.settlements {
                let unstored = PendingSettlement {
                    at: entry.decision.at,
                    batch: head.sequence,
                };
                let game = settlement.game.clone();
                self.unstored.borrow_mut().insert(game, unstored);
            }
        }
        self.changes.send_replace(());
    }

    /// Loads games from a newer checkpoint from now on, and drops the unbooked lines that it
    /// covers. Returns false if the checkpoint cannot be adopted.
    pub async fn adopt(&self, saved: Rc<books::SavedCheckpoint>) -> bool {
        let mark = saved.checkpoint.mark;
        let is_adopted = self.lock().await.adopt(saved);
        if is_adopted {
            self.unstored.replace(self.unstored_beyond(mark));
            self.changes.send_replace(());
        }
        is_adopted
    }

    /// Reads the newest checkpoint, and adopts it if it can.
    pub async fn adopt_newest(&self) -> Result<Option<Rc<books::SavedCheckpoint>>, BrokerFault> {
        let base = self.state().await?.base.clone();
        let newest = books::newest_given(&self.js, &base).await?;
        if let Some(saved) = &newest {
            self.adopt(saved.clone()).await;
        }
        Ok(newest)
    }

    /// Whether the games are behind what players have been told, as after the journal's loss.
    pub async fn is_deciding_again(&self) -> Result<bool, BrokerFault> {
        if self.state().await?.head.log.sequence >= self.once_decided.get() {
            self.once_decided.set(0);
        }
        Ok(self.once_decided.get() > 0)
    }

    pub fn has_unstored_settlement(&self, id: &GameId) -> bool {
        self.unstored.borrow().contains_key(id)
    }

    /// A game's settlement and the message that made it, unless it is known to be stored.
    pub async fn unstored_settlement(
        &self,
        id: &GameId,
    ) -> Result<Option<(Settlement, StreamPosition)>, BrokerFault> {
        let Some(PendingSettlement { at, .. }) = self.unstored.borrow().get(id).copied() else {
            return Ok(None);
        };
        let whole = self.with_game(id, |game| game?.settlement()).await?;
        let fit = |whole| settlements::cut_to_fit(whole, host::largest_readable(&self.js));
        Ok(whole.map(|whole| (fit(whole), at)))
    }

    /// The unstored settlements of the batches above a mark's floor.
    pub(crate) fn unstored_beyond(&self, mark: OutboxMark) -> BTreeMap<GameId, PendingSettlement> {
        let mut unstored = self.unstored.borrow().clone();
        unstored.retain(|_, it| it.batch > mark.floor);
        unstored
    }

    pub fn note_stored_settlement(&self, game: &GameId) {
        self.unstored.borrow_mut().remove(game);
    }

    /// When another worker was last heard to decide something. This call clears it.
    pub(crate) fn take_heard_at(&self) -> Option<Instant> {
        self.heard_at.take()
    }
}

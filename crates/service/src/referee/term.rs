//! One worker's time as the referee, and its writes to the journal.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use scoring_referee::Position;
use scoring_referee::stored::{Batch, Chores, Entry};
use tokio::sync::{Notify, RwLockWriteGuard, mpsc};
use tokio::time::Instant;
use tracing::warn;

use super::news::{self, News};
use crate::broker::fault::Fault;
use crate::broker::side::Dialer;
use crate::journal;
use crate::outbox::Outbox;
use crate::replica::{Replica, State};
use crate::setup::readers;
use crate::telemetry::metrics::Metrics;

/// No server loses power and is back within this.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(1);

/// A referee that was heard this lately has dealt with any loss. It covers a frozen one's pings.
const LATELY: Duration = Duration::from_secs(5);

/// What a session gives each of its terms.
pub struct Desk {
    pub replica: Rc<Replica>,
    pub outbox: Rc<Outbox>,
    pub dialer: Dialer,
    pub metrics: Arc<Metrics>,
}

pub struct Term {
    pub replica: Rc<Replica>,
    pub outbox: Rc<Outbox>,
    pub dialer: Dialer,
    pub metrics: Arc<Metrics>,
    /// The next checkpoint stores these two.
    pub chores: RefCell<Chores>,
    pub losses: RefCell<BTreeMap<String, i64>>,
    /// Is notified of each checkpoint that is written.
    pub checkpointed: Notify,
    /// Whether it follows on from a referee that was at work a moment ago.
    pub(super) is_handover: bool,
    /// The last message of the log that the newest checkpoint had, whether or not that stands.
    pub(super) booked: Position,
    /// Whether it has stored again the outputs that earlier terms may have lost.
    pub(super) believes_acks: Cell<bool>,
    /// Whether results in games get no subject.
    pub(super) skips_subjects: Cell<bool>,
    id: u64,
    /// When the journal was last known to have this worker's head.
    checked_at: Cell<Instant>,
    news: mpsc::UnboundedSender<News>,
}

impl Term {
    /// Writes a batch with no entries, which fences every earlier referee out.
    pub(super) async fn claim(desk: &Desk) -> Result<(Self, mpsc::UnboundedReceiver<News>), Fault> {
        let (replica, js) = (&desk.replica, &desk.replica.js);
        let is_handover = replica
            .take_heard_at()
            .is_some_and(|at| at.elapsed() < LATELY);
        if !is_handover {
            // A consumer that is beyond its stream shows that only until the stream grows.
            readers::restart_those_ahead(js).await?;
        }
        let newest = replica.adopt_newest().await?;
        let is_ahead_of_journal = match &newest {
            Some(saved) => !journal::stands(js, saved.checkpoint.head).await?,
            None => false,
        };
        let booked = newest.map(|saved| saved.checkpoint.head.log);

        let mut state = replica.lock().await;
        let checked_at = Cell::new(Instant::now());
        if !state.is_sound || !journal::stands(js, state.head).await? {
            state.is_sound = false;
            return Err(Fault::Deposed);
        }
        let (news, queued_news) = mpsc::unbounded_channel();
        let term = Self {
            replica: replica.clone(),
            outbox: desk.outbox.clone(),
            dialer: desk.dialer.clone(),
            metrics: desk.metrics.clone(),
            chores: state.base.checkpoint.chores.clone().into(),
            losses: state.base.checkpoint.losses.clone().into(),
            checkpointed: Notify::new(),
            is_handover,
            booked: booked.unwrap_or_default(),
            believes_acks: Cell::new(false),
            skips_subjects: Cell::new(false),
            id: fastrand::u64(..),
            checked_at,
            news,
        };
        let through = state.head.log;
        term.append(&mut state, Vec::new(), through, false).await?;
        if is_ahead_of_journal {
            term.note_loss(Stream::Journal);
        }
        Ok((term, queued_news))
    }

    /// The games, to change and then [`commit`](Self::commit). If the guard is dropped without
    /// that, they are loaded afresh from the journal, and the term is over.
    pub async fn lock(&self) -> Result<RwLockWriteGuard<'_, State>, Fault> {
        let mut state = self.replica.lock().await;
        if !state.is_sound || state.own_term != Some(self.id) {
            return Err(Fault::Deposed);
        }
        state.is_sound = false;
        Ok(state)
    }

    /// Writes entries that the games have had. The log has now been decided `through` a message.
    /// With no entries it writes nothing, and only says that the games are unchanged.
    /// Returns the entries.
    pub async fn commit(
        &self,
        state: &mut State,
        mut entries: Vec<Entry>,
        through: Position,
        is_replay: bool,
    ) -> Result<Vec<Entry>, Fault> {
        if !entries.is_empty() {
            let news = news::of(&state.games, &entries);
            entries = self.append(state, entries, through, is_replay).await?;
            for each in news {
                let _term_is_over = self.news.send(each);
            }
        }
        state.is_sound = true;
        Ok(entries)
    }

    async fn append(
        &self,
        state: &mut State,
        entries: Vec<Entry>,
        through: Position,
        is_replay: bool,
    ) -> Result<Vec<Entry>, Fault> {
        let js = &self.replica.js;
        let batch = Batch {
            previous: state.head.hash,
            term: self.id,
            through,
            is_replay,
            entries,
        };
        let began = Instant::now();
        let head = match journal::append(js, &batch, state.end).await {
            Err(fault) if fault.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) => Err(Fault::Deposed),
            written => written,
        }?;
        // A journal that went back and grew again may have ended at the same sequence by chance.
        // Nobody else would then apply this batch, so nothing may be done on the strength of it.
        let may_have_gone_back = self.checked_at.replace(began).elapsed() > SHORTEST_OUTAGE;
        if may_have_gone_back && !journal::stands(js, state.head).await? {
            state.is_sound = false;
            return Err(Fault::Deposed);
        }
        state.own_term = Some(self.id);
        self.replica.advance(state, head, &batch);
        Ok(batch.entries)
    }

    /// Fails unless this is still the referee, which only a write can show.
    pub(super) async fn check_fence(&self) -> Result<(), Fault> {
        let mut state = self.lock().await?;
        let through = state.head.log;
        self.append(&mut state, Vec::new(), through, false).await?;
        state.is_sound = true;
        Ok(())
    }

    /// Ends as soon as another referee is heard of, so that an idle one does not linger.
    pub(super) async fn until_deposed(&self) -> Result<Infallible, Fault> {
        let mut changes = self.replica.changes();
        while self.replica.state().await?.own_term == Some(self.id) {
            let _sender_lives = changes.changed().await;
        }
        Err(Fault::Deposed)
    }

    /// Tells operators that a stream has lost messages.
    pub(super) fn note_loss(&self, stream: Stream) {
        let js = &self.replica.js;
        let name = js.names().stream(stream);
        warn!("{name} has lost messages");
        let now = js
            .nats()
            .now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let mut losses = self.losses.borrow_mut();
        losses.insert(name.to_owned(), now.as_secs() as i64);
        self.metrics.show_losses(&losses);
    }
}

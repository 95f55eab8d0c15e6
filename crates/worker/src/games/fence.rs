//! Keeps an archived outcome from being stored a second time.
//!
//! The broker refuses a second message on a subject only while it has the first. So before a write
//! for a game, a worker looks in that game's archive. It learns of a new archive from a notice,
//! which it looks for at least once per [`LEASE`], and subjects are removed only well after that.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::registry::{Cached, Registry};
use super::{archive, housekeeping};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::model::archive::game_in;
use crate::model::housekeeping::LEASE;
use crate::model::registered::Registered;
use scoring_service::sabotage::{self, Sabotage};

pub struct Fence {
    js: JetStream,
    /// A notice replaces it with an empty one.
    games: RefCell<Rc<Registry>>,
    pub archives: archive::Reader,
    lease: Cell<Option<Lease>>,
    /// Guesses pass in their turn, so that they are still in order after a renewal.
    turn: Mutex<()>,
}

#[derive(Clone, Copy)]
struct Lease {
    /// When the request for it was sent.
    since: Instant,
    notices: Notices,
}

#[derive(Clone, Copy, PartialEq)]
enum Notices {
    /// Archiving has never been used.
    Never,
    Count(u64),
    /// The broker cannot read them, so each renewal counts as one.
    Unknown,
}

/// What an archive has for a subject.
pub enum Behind {
    Nothing,
    Archived(Stored),
    /// The game has been forgotten, and takes no such outcome any more.
    Forgotten,
}

impl Fence {
    pub fn new(js: &JetStream) -> Self {
        Self {
            js: js.clone(),
            games: RefCell::new(Rc::new(Registry::new())),
            archives: archive::Reader::new(js),
            lease: Cell::new(None),
            turn: Mutex::new(()),
        }
    }

    pub fn games(&self) -> Rc<Registry> {
        self.games.borrow().clone()
    }

    /// Looks for an outcome's subject in its game's archive. A write that follows must be sent at
    /// once. `sequence` is that of the guess.
    pub async fn look(
        &self,
        stream: Stream,
        subject: &str,
        sequence: u64,
    ) -> Result<Behind, Fault> {
        let Some(id) = game_in(subject) else {
            return Ok(Behind::Nothing);
        };
        // Boxed, to keep the future of an ordinary guess small.
        Box::pin(self.look_in_game(&id, stream, subject, sequence)).await
    }

    async fn look_in_game(
        &self,
        id: &GameId,
        stream: Stream,
        subject: &str,
        sequence: u64,
    ) -> Result<Behind, Fault> {
        loop {
            let lease = self.lease().await?;
            let game = self.game_under(lease, id, sequence).await?;
            if let Some(archive) = game.as_ref().and_then(|game| game.archive.as_ref()) {
                // All that it takes is the rejection of a later guess.
                let bars = |through| sequence <= through || stream != Stream::Rejected;
                if archive.forgotten_through.is_some_and(bars) {
                    return Ok(Behind::Forgotten);
                }
                if let Some(found) = self.archives.find(id, archive, stream, subject).await? {
                    return Ok(Behind::Archived(found));
                }
            }
            // Reading may have taken longer than the lease lasts.
            if lease.is_valid() {
                return Ok(Behind::Nothing);
            }
        }
    }

    /// The game as the latest notice has it, whenever it was created.
    pub async fn game(&self, id: &GameId, sequence: u64) -> Result<Option<Rc<Registered>>, Fault> {
        self.game_under(self.lease().await?, id, sequence).await
    }

    async fn game_under(
        &self,
        lease: Lease,
        id: &GameId,
        sequence: u64,
    ) -> Result<Option<Rc<Registered>>, Fault> {
        let games = self.games();
        match games.cached(id, sequence) {
            Cached::Game(game) => Ok(Some(game)),
            Cached::Miss if lease.notices != Notices::Never => {
                games.find(&self.js, id, sequence).await
            }
            Cached::Miss | Cached::NoGame => Ok(None),
        }
    }

    async fn lease(&self) -> Result<Lease, Fault> {
        let _turn = self.turn.lock().await;
        let before = self.lease.get();
        if let Some(lease) = before.filter(Lease::is_valid) {
            return Ok(lease);
        }
        let since = Instant::now();
        let notices = match housekeeping::load(&self.js).await {
            Ok(housekeeping) if housekeeping.is_in_use() => Notices::Count(housekeeping.notices),
            Ok(_) => Notices::Never,
            Err(fault) if fault.is_about_one_record() => Notices::Unknown,
            Err(fault) => return Err(fault),
        };
        let known = before.map_or(Notices::Never, |lease| lease.notices);
        let is_news = notices != known || notices == Notices::Unknown;
        if is_news && !sabotage::is_on(Sabotage::MissNotices) {
            self.games.replace(Rc::new(Registry::new()));
        }
        let lease = Lease { since, notices };
        self.lease.set(Some(lease));
        Ok(lease)
    }
}

impl Lease {
    fn is_valid(&self) -> bool {
        self.since.elapsed() < LEASE
    }
}

//! A fresh referee decides the log again, and each book must have its decisions.
//!
//! Each game has a referee of its own, so that an idle game can be dropped from memory. That
//! referee first applies the lines that need no checking: those that were imported, are out of
//! scope, or have been checked before.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, MAX_MESSAGE_BYTES, RejectionCode, Stream};
use scoring_referee::{Change, Command, Event, Hold, Input, Message, StreamPosition};
use scoring_service::broker::bulk::{BulkReader, StreamRange};
use scoring_service::broker::mark;
use scoring_service::log;
use scoring_service::replay::records;

use super::context::AuditContext;
use super::game_replay::{CheckError, DIFFERS, GameReplay, PackedLine, ensure};

/// Idle games are dropped from memory while all games together have more lines than this.
const MAX_LINES_IN_MEMORY: usize = 300_000;

/// A game is idle once this many messages of the log have passed without one for it.
const IDLE_AFTER: u64 = 50_000;

/// One pass over the log. Records each game whose book is wrong in [`AuditContext::bad_books`].
pub struct BookCheck<'a, 'b> {
    audit: &'a AuditContext<'b>,
    /// The first sequence that is decided again.
    first: u64,
    /// The part of the log that has yet to be checked.
    rest: StreamRange,
    holds: Vec<(u64, Hold)>,
    in_memory: HashMap<GameId, Box<GameReplay>>,
    /// How many lines had been checked of each game that was dropped from memory.
    checked: BTreeMap<GameId, usize>,
    taken: u64,
}

fn game_to_check(input: &Input<'_>) -> Option<GameId> {
    match input {
        // This command sets the game aside in the running referee, and adds no line to the book.
        Input::Command(Command::Replay(_)) => None,
        // Behind a leaf node, a referee or an audit may not see which game an oversized guess
        // names.
        Input::Guess(payload) if payload.len() > MAX_MESSAGE_BYTES => None,
        _ => input.game(),
    }
}

impl<'a, 'b> BookCheck<'a, 'b> {
    pub async fn start(audit: &'a AuditContext<'b>) -> Result<Self> {
        let (js, snapshot, scope) = (audit.js, &audit.snapshot, &audit.request.scope);
        let mut rest = scope.part(js, snapshot, Stream::Guesses).await?;
        let first = (snapshot.imported_through + 1).max(*rest.sequences.start());
        rest.sequences = first..=snapshot.decided.sequence;
        Ok(Self {
            audit,
            first,
            rest,
            holds: log::holds_after(js, first - 1).await?,
            in_memory: HashMap::new(),
            checked: BTreeMap::new(),
            taken: 0,
        })
    }

    /// Checks the log's next message. Returns its outcome if it is a guess in a game and the book
    /// agrees.
    pub async fn take(&mut self, stored: &Stored) -> Result<Option<Event>> {
        if !self.rest.sequences.contains(&stored.sequence) {
            return Ok(None);
        }
        self.rest.sequences = stored.sequence + 1..=*self.rest.sequences.end();
        self.taken += 1;
        if self.taken.is_multiple_of(IDLE_AFTER) {
            self.drop_idle_games(stored.sequence);
        }
        let message = log::message(self.audit.js.names(), stored)?;
        match game_to_check(&message.input) {
            Some(id) if self.audit.snapshot.has_decided(message.at) => {
                self.check(&id, Some(&message)).await
            }
            _ => Ok(None),
        }
    }

    /// Checks the messages that were not passed to [`take`](Self::take), and then the rest of each
    /// book.
    pub async fn finish(mut self) -> Result<()> {
        let audit = self.audit;
        audit.begin_progress(&self.rest);
        let start = *self.rest.sequences.start();
        let mut messages = BulkReader::start(audit.js, &audit.dialer, self.rest.clone());
        while let Some(stored) = messages.next().await? {
            audit.progress.set_position(stored.sequence - start);
            self.take(&stored).await?;
        }
        for (id, game) in &self.in_memory {
            let settlement = game
                .games
                .get(id)
                .and_then(super::settlements::expected_settlement);
            // Unchecked lines could still change the settlement.
            if let Some(settlement) = settlement.filter(|_| game.next.is_none()) {
                audit
                    .replayed_settlements
                    .borrow_mut()
                    .insert(id.clone(), settlement);
            }
        }
        for id in self.games_in_scope() {
            self.check(&id, None).await?;
        }
        Ok(())
    }

    /// Checks a game's book up to and including `message`, or to its end if there is none.
    async fn check(&mut self, id: &GameId, message: Option<&Message<'_>>) -> Result<Option<Event>> {
        if !self.audit.request.scope.includes_game(id) || self.audit.has_bad_book(id) {
            return Ok(None);
        }
        // A forgotten game's messages are being erased, and its book begins after most of them.
        let is_forgotten = self.audit.snapshot.is_forgotten(id);
        if is_forgotten && message.is_some() {
            return Ok(None);
        }
        let cause = match self.try_check(id, message).await {
            Ok(outcome) => return Ok(outcome),
            Err(CheckError::Failed(error)) => return Err(error),
            Err(CheckError::BadBook(cause)) => cause,
        };
        // A game that was forgotten after the snapshot may have been erased while it was read.
        if is_forgotten || !self.audit.is_forgotten_now(id).await? {
            self.audit.bad_books.borrow_mut().insert(id.clone(), cause);
        }
        Ok(None)
    }

    async fn try_check(
        &mut self,
        id: &GameId,
        message: Option<&Message<'_>>,
    ) -> Result<Option<Event>, CheckError> {
        let (id, mut game) = match self.in_memory.remove_entry(id) {
            Some(found) => found,
            None => (id.clone(), Box::pin(self.open(id)).await?.into()),
        };
        while let Some((at, _)) = game.next
            && self.comes_before(at, message).await?
        {
            Box::pin(self.check_line_without_message(&mut game, at)).await?;
        }
        let Some(message) = message else {
            self.check_end(&id, &mut game)?;
            return Ok(None);
        };
        let outcome = game.decide(message, &self.holds)?;
        self.in_memory.insert(id, game);
        Ok(outcome)
    }

    async fn open(&self, id: &GameId) -> Result<GameReplay, CheckError> {
        let snapshot = &self.audit.snapshot;
        if snapshot.roster.set_aside.contains_key(id) {
            return Err(CheckError::BadBook(
                "the game is set aside; the referee's log says why",
            ));
        }
        let book = records::book_as::<PackedLine>(&snapshot.replica, id).await?;
        if book.is_damaged {
            return Err(CheckError::BadBook("the book is damaged"));
        }
        if book.readable.is_empty() && snapshot.created(id).is_some() {
            return Err(CheckError::BadBook("the game has no book"));
        }
        let mut trusted = self.checked.get(id).copied().unwrap_or(0);
        if snapshot.is_forgotten(id) {
            trusted = book.readable.len();
        } else if snapshot.imported_through > 0 {
            let import = records::import(&snapshot.replica, id).await?.readable;
            let start = book.readable.iter().take(import.len());
            if !start.map(PackedLine::unpack).eq(import.iter().cloned()) {
                return Err(CheckError::BadBook("the book is not what was imported"));
            }
            trusted = trusted.max(import.len());
        }
        let mut game = GameReplay::new(book.readable);
        (0..trusted).try_for_each(|_| game.follow())?;
        Ok(game)
    }

    /// Whether a book's line precedes `message`. A line with a higher sequence can still precede
    /// it, if the log has lost the line's message and reused the sequence.
    async fn comes_before(
        &self,
        line: StreamPosition,
        message: Option<&Message<'_>>,
    ) -> Result<bool> {
        let Some(&Message { at, .. }) = message else {
            return Ok(true);
        };
        Ok(line.sequence < at.sequence
            || line.stamp < at.stamp && !Box::pin(self.log_has(line)).await?)
    }

    async fn log_has(&self, at: StreamPosition) -> Result<bool> {
        let found = self.audit.js.get(Stream::Guesses, at.sequence).await?;
        Ok(found.is_some_and(|found| mark::position_of(&found) == at))
    }

    /// Checks the book's next line, which no message for this game has caused.
    async fn check_line_without_message(
        &self,
        game: &mut GameReplay,
        at: StreamPosition,
    ) -> Result<(), CheckError> {
        let change = match &game.next {
            Some((_, Event::Changed(_, change))) => Some(change),
            _ => None,
        };
        let is_trusted = match change {
            // A replay adds these where the log has lost messages. Neither makes a game pay.
            Some(Change::Held(_) | Change::Recalled(_)) => true,
            Some(Change::Rejected(rejection)) => rejection.code == RejectionCode::TooLarge,
            _ => false,
        };
        // A decision still counts after the log has lost its message.
        if is_trusted || at.sequence < self.first || !self.log_has(at).await? {
            return game.follow();
        }
        // Only a deadline lets another game's message act on this one.
        let (before, input) = (game.checked(), Input::Tick);
        game.decide(&Message { at, input }, &self.holds)?;
        ensure(game.checked() > before, DIFFERS)
    }

    fn check_end(&self, id: &GameId, game: &mut GameReplay) -> Result<(), CheckError> {
        let snapshot = &self.audit.snapshot;
        // A last tick shows whether the book lacks a deadline or a hold that is due by now.
        if snapshot.decided.sequence >= self.first && !snapshot.has_gone_back {
            let (at, input) = (snapshot.decided, Input::Tick);
            game.decide(&Message { at, input }, &self.holds)?;
        }
        let unsettled = snapshot.roster.unsettled.get(id);
        let replayed = game.games.roster().unsettled.get(id);
        let is_whole = unsettled.map(|it| it.changes) == replayed.map(|it| it.changes);
        ensure(is_whole, "the book is not whole")?;
        let is_listed = snapshot.created(id).is_some() || game.games.get(id).is_none();
        ensure(is_listed, "the catalogue of settled games lacks it")
    }

    fn drop_idle_games(&mut self, sequence: u64) {
        // Each entry counts as 8 more lines, as even an id with no book takes memory.
        let lines = self.in_memory.values().map(|game| game.length + 8);
        if lines.sum::<usize>() <= MAX_LINES_IN_MEMORY {
            return;
        }
        let is_idle =
            |_: &_, game: &mut Box<GameReplay>| game.decided.sequence + IDLE_AFTER < sequence;
        let idle = self.in_memory.extract_if(is_idle);
        let with_books = idle.filter(|(_, game)| game.length > 0);
        let checked = with_books.map(|(id, game)| (id, game.checked()));
        self.checked.extend(checked);
    }

    fn games_in_scope(&self) -> BTreeSet<GameId> {
        let (scope, snapshot) = (&self.audit.request.scope, &self.audit.snapshot);
        let mut ids = BTreeSet::from_iter(scope.settled_games(snapshot).map(|(id, _)| id));
        ids.extend(snapshot.roster.unsettled.keys());
        ids.extend(snapshot.roster.set_aside.keys());
        ids.extend(self.in_memory.keys().chain(self.checked.keys()));
        ids.into_iter().cloned().collect()
    }
}

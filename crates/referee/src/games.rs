//! All of a log's games, and the order in which one message acts on them.

use scoring_client::{GameId, Guess, Held, State};
use time::OffsetDateTime;

use crate::book::catch_panic;
use crate::cache::Cache;
use crate::roster::IndexedRoster;
use crate::{
    BrokenGame, CatalogueEntry, Command, Decision, Event, Game, Hold, Input, Message, Roster,
    SetAside, StreamPosition, rules,
};

/// Every game, as of some message of the log. By default all of them are in memory.
#[derive(Debug, Default)]
pub struct Games {
    indexed_roster: IndexedRoster,
    cache: Cache,
    holds: Vec<ExpectedHold>,
}

/// A hold whose message is further on in the log, but which takes effect at an earlier sequence.
#[derive(Debug)]
struct ExpectedHold {
    hold: Hold,
    /// The sequence of the hold's own message.
    sequence: u64,
    has_begun: bool,
}

/// The games that a message needs, and that have to be [loaded](Games::load) first.
#[derive(Debug, PartialEq, Eq)]
pub struct NotLoaded(pub Vec<GameId>);

impl Games {
    /// The games of a checkpoint, none of which is in memory yet.
    pub fn with_roster(roster: Roster) -> Self {
        Self {
            indexed_roster: IndexedRoster::new(roster),
            cache: Cache::partial(),
            holds: Vec::new(),
        }
    }

    /// Decides the log's next message, and applies what was decided. An error changes nothing.
    pub fn decide(&mut self, message: &Message<'_>) -> Result<Decision, NotLoaded> {
        let at = message.at;
        let guess = match &message.input {
            Input::Guess(payload) => Some(Guess::parse(payload)),
            _ => None,
        };
        let named = match &guess {
            Some(Ok(guess)) => guess.game().cloned(),
            Some(Err(rejection)) => rejection.game.clone(),
            None => message.input.game(),
        };
        self.check_loaded(named.as_ref(), at)?;

        // Nearly every message has one event.
        let events = Vec::with_capacity(1);
        let mut decision = Decision { at, events };
        // A replay resumes at a message boundary. So its game must be set aside before this
        // message's holds and deadlines can change it.
        let is_replay = matches!(message.input, Input::Command(Command::Replay(_)));
        if !is_replay {
            self.apply_holds_and_deadlines(&mut decision);
        }

        let rule = |game: Option<&Game>| match (guess, &message.input) {
            (Some(guess), _) => Some(rules::guess(game, guess, at)),
            (_, Input::Command(command)) => rules::command(game, command, at),
            _ => None,
        };
        match named {
            Some(id) => {
                if !self.step(&id, &mut decision, rule) {
                    self.push_roster_event(Event::Deferred(id.clone()), &mut decision);
                }
                self.hold_if_created_before_loss(&id, &mut decision);
            }
            None => decision.events.extend(rule(None)),
        }
        if is_replay {
            self.apply_holds_and_deadlines(&mut decision);
        }
        self.holds
            .retain(|expected| expected.sequence > at.sequence);
        Ok(decision)
    }

    /// Applies what has been decided elsewhere, or earlier. Each decision must come once, and in the
    /// log's order. A game whose event cannot follow those before it is dropped from memory.
    pub fn follow(&mut self, decision: &Decision) -> Result<(), BrokenGame> {
        let mut followed = Ok(());
        for event in &decision.events {
            if let Some(id) = event.book()
                && let Err(broken) = catch_panic(id, || self.apply(id, event, decision.at))
            {
                self.cache.remove(id);
                followed = followed.and(Err(broken));
            }
            self.update_roster(event, decision.at);
        }
        followed
    }

    /// Applies an event that comes from outside the log, as in an import, and then its
    /// consequences.
    pub fn impose(&mut self, id: &GameId, event: Event, at: StreamPosition) -> Decision {
        let events = Vec::new();
        let mut decision = Decision { at, events };
        self.step(id, &mut decision, |_| Some(event));
        decision
    }

    /// Replaces the expected holds with those that the log has after the sequence `decided`. Each
    /// comes with the sequence of its own message.
    pub fn expect(&mut self, holds: impl IntoIterator<Item = (u64, Hold)>, decided: u64) {
        let known = std::mem::take(&mut self.holds);
        let expected = |(sequence, hold): (u64, Hold)| {
            // A hold begins when the first message after `hold.after` is decided. If the messages
            // up to `decided` were lost, that has yet to happen, so a known hold keeps its state.
            let known = known
                .iter()
                .find(|known| known.sequence == sequence && known.hold == hold);
            ExpectedHold {
                has_begun: known.map_or(hold.after < decided, |known| known.has_begun),
                hold,
                sequence,
            }
        };
        self.holds = holds.into_iter().map(expected).collect();
    }

    /// The game with this id, if it is in memory.
    pub fn get(&self, id: &GameId) -> Option<&Game> {
        self.cache.get(id)
    }

    /// The games that are in memory, in no order.
    pub fn loaded(&self) -> impl Iterator<Item = &Game> {
        self.cache.all()
    }

    /// Whether a message for this id has to wait for its book to be read.
    pub fn must_load(&self, id: &GameId) -> bool {
        !self.cache.knows(id) && !self.roster().set_aside.contains_key(id)
    }

    /// Caches a game that was rebuilt from its book and its later events, or with `None` that there
    /// is no such game. Fails if the roster expects another number of changes.
    pub fn load(&mut self, id: &GameId, game: Option<Game>) -> Result<(), BrokenGame> {
        self.check_whole(id, game.as_ref())?;
        match game {
            Some(game) => self.cache.insert(game),
            None => self.cache.note_absent(id.clone()),
        }
        Ok(())
    }

    /// Fails if a game that was read from its book lacks changes, or has too many.
    pub fn check_whole(&self, id: &GameId, game: Option<&Game>) -> Result<(), BrokenGame> {
        let unsettled = game.filter(|game| game.state() != State::Settled);
        let expected = self.roster().unsettled.get(id).map(|game| game.changes);
        if unsettled.map(|game| game.changes) == expected {
            return Ok(());
        }
        Err(BrokenGame {
            game: id.clone(),
            cause: format!("the book of game {id} is not whole"),
        })
    }

    /// Drops idle games from memory, until the rest take no more than about `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.cache.shrink_to(bytes);
    }

    /// The games that are unsettled or set aside.
    pub fn roster(&self) -> &Roster {
        &self.indexed_roster.roster
    }

    /// The *listings*, or entries for the catalogue, of the games that have settled or been
    /// forgotten since the last call.
    pub fn take_listings(&mut self) -> Vec<CatalogueEntry> {
        std::mem::take(&mut self.indexed_roster.listings)
    }

    /// When the log needs a tick, unless another message comes by then.
    pub fn next_deadline(&self) -> Option<OffsetDateTime> {
        self.indexed_roster
            .deadlines
            .first()
            .map(|&(deadline, _)| deadline)
    }

    fn check_loaded(&self, named: Option<&GameId>, at: StreamPosition) -> Result<(), NotLoaded> {
        let deadlines = self.indexed_roster.deadlines.iter();
        let overdue = deadlines.take_while(|(deadline, _)| *deadline <= at.stamp);
        let is_holding = self.holds.iter().any(|hold| hold.begins_at(at));
        let held = is_holding.then(|| self.roster().unsettled.keys());
        let needed = named.into_iter().chain(overdue.map(|(_, id)| id));
        let needed = needed.chain(held.into_iter().flatten());
        let missing = Vec::from_iter(needed.filter(|id| self.must_load(id)).cloned());
        if missing.is_empty() {
            return Ok(());
        }
        Err(NotLoaded(missing))
    }

    /// Applies the holds and deadlines that are due at a message's sequence and stamp.
    fn apply_holds_and_deadlines(&mut self, decision: &mut Decision) {
        // An outage often spans a deadline, and that game must not pay before it is held.
        self.begin_holds(decision);
        self.pass_deadlines(decision);
    }

    fn begin_holds(&mut self, decision: &mut Decision) {
        let at = decision.at;
        while let Some(expected) = self.holds.iter_mut().find(|hold| hold.begins_at(at)) {
            expected.has_begun = true;
            let held = expected.hold.held.clone();
            for id in Vec::from_iter(self.roster().unsettled.keys().cloned()) {
                self.hold(&id, &held, decision);
            }
        }
    }

    fn hold_if_created_before_loss(&mut self, id: &GameId, decision: &mut Decision) {
        let stamp = Some(decision.at.stamp);
        let reaches = |it: &&ExpectedHold| it.has_begun && stamp <= it.hold.lost_at;
        if let Some(expected) = self.holds.iter().find(reaches)
            && self.get(id).is_some_and(|game| game.created == decision.at)
        {
            self.hold(id, &expected.hold.held.clone(), decision);
        }
    }

    fn hold(&mut self, id: &GameId, held: &Held, decision: &mut Decision) {
        let hold =
            |game: Option<&Game>| Some(Event::Changed(id.clone(), rules::hold(game?, held)?));
        self.step(id, decision, hold);
    }

    fn pass_deadlines(&mut self, decision: &mut Decision) {
        while let Some((deadline, id)) = self.indexed_roster.deadlines.first().cloned()
            && deadline <= decision.at.stamp
        {
            let ended = Event::Changed(id.clone(), rules::deadline_passed(decision.at));
            self.step(&id, decision, |_| Some(ended));
        }
    }

    /// Applies the event that a `rule` makes, and then each that follows from it. So one guess can
    /// start a game's clock, end the game and settle it.
    ///
    /// Returns false if the game is set aside. A failed assertion here sets it aside.
    fn step(
        &mut self,
        id: &GameId,
        decision: &mut Decision,
        rule: impl FnOnce(Option<&Game>) -> Option<Event>,
    ) -> bool {
        if self.roster().set_aside.contains_key(id) {
            return false;
        }
        let (at, earlier) = (decision.at, decision.events.len());
        let carry_out = || {
            let mut next = rule(self.get(id));
            while let Some(event) = next {
                next = self.apply(id, &event, at).and_then(|game| {
                    let change = rules::consequence(game, at)?;
                    Some(Event::Changed(id.clone(), change))
                });
                decision.events.push(event);
            }
        };
        if let Err(BrokenGame { cause, .. }) = catch_panic(id, carry_out) {
            decision.events.truncate(earlier);
            let aside = SetAside {
                from: at.sequence,
                cause,
                needs_new_book: false,
            };
            self.push_roster_event(Event::SetAside(id.clone(), aside), decision);
            return false;
        }
        for event in &decision.events[earlier..] {
            self.update_roster(event, at);
        }
        true
    }

    /// Adds an event that changes no game.
    fn push_roster_event(&mut self, event: Event, decision: &mut Decision) {
        self.update_roster(&event, decision.at);
        decision.events.push(event);
    }

    fn update_roster(&mut self, event: &Event, at: StreamPosition) {
        if let Event::SetAside(id, _) = event {
            self.cache.remove(id);
        }
        self.indexed_roster.note(event, at);
    }

    /// Returns the game if the event has changed it, and it is in memory.
    fn apply(&mut self, id: &GameId, event: &Event, at: StreamPosition) -> Option<&Game> {
        let Event::Changed(_, change) = event else {
            let is_twice = matches!(event, Event::Created(_)) && self.get(id).is_some();
            assert!(!is_twice, "game {id} is created twice");
            self.cache.insert(Game::begun_by(event, at)?);
            return self.get(id);
        };
        assert!(!self.cache.is_absent(id), "game {id} was never created");
        let game = self.cache.get_mut(id)?;
        game.apply(change, at);
        Some(game)
    }
}

impl ExpectedHold {
    fn begins_at(&self, at: StreamPosition) -> bool {
        !self.has_begun && self.hold.after < at.sequence
    }
}

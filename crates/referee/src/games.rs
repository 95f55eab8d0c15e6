//! All of a log's games, and the order in which one message acts on them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use scoring_client::{GameId, Held};
use time::OffsetDateTime;

use crate::{Decision, Event, Game, Input, Message, Position, rules};

/// Every game, as of some message of the log.
#[derive(Debug, Default)]
pub struct Games {
    by_id: HashMap<GameId, Game>,
    /// Those of the open games, earliest first. Equal ones go by id, so that every replay ends them
    /// in the same order.
    deadlines: BTreeSet<(OffsetDateTime, GameId)>,
}

impl Games {
    /// Decides the log's next message, and applies what was decided.
    ///
    /// # Panics
    ///
    /// Only for a bug in the rules. Part of the decision may then have been applied, so the games
    /// must be built again from earlier decisions.
    pub fn decide(&mut self, message: &Message<'_>) -> Decision {
        let at = message.at;
        let events = Vec::new();
        let mut decision = Decision { at, events };
        // An outage often spans a deadline, and that game must not pay before it is held.
        if let Input::Hold(held) = &message.input {
            for event in self.holds(held) {
                self.carry_out(event, &mut decision);
            }
        }
        while let Some(id) = self.overdue(at.stamp) {
            let ended = Event::Changed(id, rules::deadline_passed(at));
            self.carry_out(ended, &mut decision);
        }
        let event = match &message.input {
            Input::Guess(payload) => Some(rules::guess(self, payload, at)),
            Input::Command(command) => rules::command(self, command, at),
            Input::Hold(_) | Input::Tick => None,
        };
        if let Some(event) = event {
            self.carry_out(event, &mut decision);
        }
        decision
    }

    /// Applies what has been decided elsewhere, or earlier. Each decision must come once, and in the
    /// log's order.
    ///
    /// # Panics
    ///
    /// If an event cannot follow those before it, as when it would settle a game a second time.
    pub fn follow(&mut self, decision: &Decision) {
        for event in &decision.events {
            self.apply(event, decision.at);
        }
    }

    /// The game with this id.
    pub fn get(&self, id: &GameId) -> Option<&Game> {
        self.by_id.get(id)
    }

    /// When the log needs a tick, unless another message comes by then.
    pub fn next_deadline(&self) -> Option<OffsetDateTime> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    /// By id, so that every replay has them in the same order.
    fn holds(&self, held: &Held) -> Vec<Event> {
        let hold = |(id, game)| Some((id, rules::hold(game, held)?));
        let changes = BTreeMap::from_iter(self.by_id.iter().filter_map(hold));
        let event = |(id, change): (&GameId, _)| Event::Changed(id.clone(), change);
        changes.into_iter().map(event).collect()
    }

    fn overdue(&self, now: OffsetDateTime) -> Option<GameId> {
        let (deadline, id) = self.deadlines.first()?;
        (*deadline <= now).then(|| id.clone())
    }

    /// Applies an event, and then each that follows from it. So one guess can start a game's clock,
    /// end the game and settle it.
    fn carry_out(&mut self, event: Event, decision: &mut Decision) {
        let mut next = Some(event);
        while let Some(event) = next {
            next = self.apply(&event, decision.at).and_then(|game| {
                let change = rules::consequence(game, decision.at)?;
                Some(Event::Changed(game.id().clone(), change))
            });
            decision.events.push(event);
        }
    }

    /// Returns the game that the event has changed, if it has changed one.
    fn apply(&mut self, event: &Event, at: Position) -> Option<&Game> {
        let (game, old_deadline) = match event {
            Event::Created(setup) => {
                let id = &setup.settings.id;
                let Entry::Vacant(place) = self.by_id.entry(id.clone()) else {
                    panic!("game {id} is created twice");
                };
                (place.insert(Game::new((**setup).clone(), at)), None)
            }
            Event::Changed(id, change) => {
                let game = self.by_id.get_mut(id);
                let game = game.unwrap_or_else(|| panic!("game {id} was never created"));
                let old_deadline = game.deadline();
                game.apply(change, at);
                (game, old_deadline)
            }
            Event::SelfContained(_)
            | Event::Repeated(..)
            | Event::Rejected(_)
            | Event::Refused(_) => {
                return None;
            }
        };
        if game.deadline() != old_deadline {
            let key = |deadline| (deadline, game.id().clone());
            if let Some(old) = old_deadline {
                self.deadlines.remove(&key(old));
            }
            self.deadlines.extend(game.deadline().map(key));
        }
        Some(game)
    }
}

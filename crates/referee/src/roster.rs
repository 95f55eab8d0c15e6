//! The little that is always in memory: which games have yet to settle, and when each is due.
//!
//! The roster is derived from the events alone. So a worker keeps it up to date even for games that
//! it has not loaded.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use scoring_client::{GameId, Held, State};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::serde::timestamp::nanoseconds;

use crate::{Change, Event, SetAside, StreamPosition, stored};

/// The games that are unsettled or set aside.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Roster {
    /// Those that are open or held. Boxed, as a starting worker builds a large map faster that way.
    pub unsettled: BTreeMap<GameId, Box<Unsettled>>,
    /// Those that wait to be replayed, settled or not.
    pub set_aside: BTreeMap<GameId, SetAside>,
}

/// A roster as a checkpoint has it. With many games it is slow to unpack, and few readers need it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackedRoster {
    /// How many games are unsettled.
    pub unsettled_count: usize,
    /// The id and the [`Unsettled`] of each of those games, packed end to end.
    unsettled: Bytes,
    set_aside: BTreeMap<GameId, SetAside>,
}

impl From<&Roster> for PackedRoster {
    fn from(roster: &Roster) -> Self {
        let mut unsettled = Vec::new();
        for game in &roster.unsettled {
            stored::pack_line(&game, &mut unsettled);
        }
        Self {
            unsettled_count: roster.unsettled.len(),
            unsettled: unsettled.into(),
            set_aside: roster.set_aside.clone(),
        }
    }
}

impl From<&PackedRoster> for Roster {
    fn from(packed: &PackedRoster) -> Self {
        let mut from = postcard::Deserializer::from_bytes(&packed.unsettled);
        let next =
            |_| <(GameId, Box<Unsettled>)>::deserialize(&mut from).expect("its checksum was right");
        Self {
            unsettled: (0..packed.unsettled_count)
                .map(next)
                .collect::<BTreeMap<_, _>>(),
            set_aside: packed.set_aside.clone(),
        }
    }
}

/// A game that has yet to settle.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsettled {
    /// The command that created it.
    pub created: StreamPosition,
    /// When the game will end, if it is open and has a deadline.
    #[serde(with = "nanoseconds::option")]
    pub deadline: Option<OffsetDateTime>,
    /// The message that ended it.
    pub ended: Option<StreamPosition>,
    /// The code of its hold, unless that is only for review.
    pub hold: Option<String>,
    /// How many changes it has had.
    pub changes: u64,
}

/// A line of the catalogue of settled games.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogueEntry {
    /// The game.
    pub game: GameId,
    /// The command that created it.
    pub created: StreamPosition,
    /// The sequence of the message that ended the game. If that is not known, the sequence of `at`.
    pub ended: u64,
    /// The message that settled it, or had it forgotten.
    pub at: StreamPosition,
    /// Whether this line records that the game was forgotten, rather than that it settled.
    pub is_forgotten: bool,
}

impl Unsettled {
    /// Open or closing.
    pub fn state(&self) -> State {
        self.ended.map_or(State::Open, |_| State::Closing)
    }

    /// The code of its hold. A game that has ended and has no other hold must be held for review,
    /// or it would have settled.
    pub fn held(&self) -> Option<&str> {
        self.hold.as_deref().or(self.ended.map(|_| Held::REVIEW))
    }

    fn note(&mut self, change: &Change, at: StreamPosition) {
        self.changes += 1;
        match change {
            Change::ClockStarted(closes_at) => self.deadline = Some(*closes_at),
            Change::Held(held) => self.hold = Some(held.code.clone()),
            Change::Ended(_) => (self.ended, self.deadline) = (Some(at), None),
            _ => {}
        }
    }
}

/// A roster, with what it takes to find the next deadline quickly.
#[derive(Debug, Default)]
pub(crate) struct IndexedRoster {
    pub roster: Roster,
    /// Earliest first. Equal ones go by id, so that every replay ends them in the same order.
    pub deadlines: BTreeSet<(OffsetDateTime, GameId)>,
    /// The games that have settled or been forgotten, until `Games::take_listings` takes them.
    pub listings: Vec<CatalogueEntry>,
}

impl IndexedRoster {
    pub fn new(roster: Roster) -> Self {
        let games = roster.unsettled.iter();
        let in_play = games.filter(|(id, _)| !roster.set_aside.contains_key(id));
        let deadlines = in_play.filter_map(|(id, game)| Some((game.deadline?, id.clone())));
        Self {
            deadlines: deadlines.collect(),
            roster,
            listings: Vec::new(),
        }
    }

    pub fn note(&mut self, event: &Event, at: StreamPosition) {
        let id = match event {
            // Nearly every event is one of these, which move no deadline.
            Event::Changed(id, Change::Guessed(_) | Change::Rejected(_)) => {
                if let Some(game) = self.roster.unsettled.get_mut(id) {
                    game.changes += 1;
                }
                return;
            }
            Event::SetAside(id, _) | Event::Deferred(id) | Event::Resumed(id) => id,
            other => match other.book() {
                Some(id) => id,
                None => return,
            },
        };
        if let Some(old) = self.deadline(id) {
            self.deadlines.remove(&old);
        }
        self.change(id, event, at);
        self.deadlines.extend(self.deadline(id));
    }

    fn change(&mut self, id: &GameId, event: &Event, at: StreamPosition) {
        let Roster {
            unsettled,
            set_aside,
        } = &mut self.roster;
        let listing = |created, ended: Option<StreamPosition>, is_forgotten| CatalogueEntry {
            game: id.clone(),
            created,
            ended: ended.unwrap_or(at).sequence,
            at,
            is_forgotten,
        };
        match event {
            Event::Created(setup) => {
                let game = Unsettled {
                    created: at,
                    deadline: setup.settings.ends_at,
                    ended: None,
                    hold: None,
                    changes: 0,
                };
                unsettled.insert(id.clone(), Box::new(game));
            }
            Event::Changed(_, Change::Settled(_) | Change::Recalled(_)) => {
                let game = unsettled.remove(id);
                self.listings
                    .extend(game.map(|game| listing(game.created, game.ended, false)));
            }
            Event::Changed(_, change) => {
                if let Some(game) = unsettled.get_mut(id) {
                    game.note(change, at);
                }
            }
            Event::Forgotten(forgotten) => {
                self.listings.push(listing(forgotten.created, None, true))
            }
            Event::SetAside(_, aside) => drop(set_aside.insert(id.clone(), aside.clone())),
            // A log that has lost its tail reuses sequences, so this one may be before `from`.
            Event::Deferred(_) => {
                if let Some(aside) = set_aside.get_mut(id) {
                    aside.from = aside.from.min(at.sequence);
                }
            }
            Event::Resumed(_) => drop(set_aside.remove(id)),
            _ => {}
        }
    }

    fn deadline(&self, id: &GameId) -> Option<(OffsetDateTime, GameId)> {
        let deadline = self.roster.unsettled.get(id)?.deadline?;
        let is_in_play = !self.roster.set_aside.contains_key(id);
        is_in_play.then(|| (deadline, id.clone()))
    }
}

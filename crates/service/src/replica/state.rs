//! The games as of one batch of the journal, and what the books do not have of them yet.

use std::collections::BTreeMap;
use std::rc::Rc;

use rangemap::RangeInclusiveSet;
use scoring_client::GameId;
use scoring_referee::stored::{Batch, Head};
use scoring_referee::{Broken, Games, Line, Listing};

use crate::books::{Book, Saved};

pub struct State {
    pub games: Games,
    /// The last batch that has been applied.
    pub head: Head,
    /// The last message of the journal that has been read. It may be beyond the head.
    pub end: u64,
    /// The journal's batches that did not chain.
    pub passed_over: RangeInclusiveSet<u64>,
    /// The checkpoint that games are loaded from.
    pub base: Rc<Saved>,
    pub unbooked: Unbooked,
    /// This worker's term as the referee, unless anybody else has written since it last did.
    pub own_term: Option<u64>,
    /// False while the games may differ from the journal, as they do from a decision until its
    /// batch is confirmed. Whoever gets the lock and finds it false loads them afresh.
    pub is_sound: bool,
}

/// What has happened since the base. Each item has the journal's sequence of its batch.
#[derive(Default)]
pub struct Unbooked {
    heads: Vec<Head>,
    pub lines: BTreeMap<GameId, Vec<(u64, Line)>>,
    pub listings: Vec<(u64, Listing)>,
    /// How many lines there are in all.
    pub count: usize,
}

impl Unbooked {
    /// Whether a game's view may differ from the one that the books have.
    pub fn changes_view_of(&self, game: &GameId) -> bool {
        let mut lines = self.lines.get(game).into_iter().flatten();
        lines.any(|(_, (_, event))| event.changes_view())
    }
}

impl State {
    pub fn new(base: Saved) -> Self {
        let checkpoint = &base.checkpoint;
        Self {
            games: Games::with_roster(checkpoint.roster.clone()),
            head: checkpoint.head,
            end: checkpoint.head.sequence,
            passed_over: checkpoint.passed_over.iter().cloned().collect(),
            base: Rc::new(base),
            unbooked: Unbooked::default(),
            own_term: None,
            is_sound: true,
        }
    }

    /// Moves on to a batch that the games have had.
    pub fn advance(&mut self, head: Head, batch: &Batch) {
        (self.head, self.end) = (head, head.sequence);
        let unbooked = &mut self.unbooked;
        unbooked.heads.push(head);
        for decision in batch.entries.iter().map(|entry| &entry.decision) {
            for event in &decision.events {
                if let Some(game) = event.book() {
                    let lines = unbooked.lines.entry(game.clone()).or_default();
                    lines.push((head.sequence, (decision.at, event.clone())));
                    unbooked.count += 1;
                }
            }
        }
        let listings = self.games.take_listings().into_iter();
        unbooked
            .listings
            .extend(listings.map(|listing| (head.sequence, listing)));
    }

    /// Makes a checkpoint the base, if it is of a batch that this has had since the old base.
    pub fn adopt(&mut self, saved: Saved) -> bool {
        let head = saved.checkpoint.head;
        let unbooked = &mut self.unbooked;
        let is_on_the_way = head == self.base.checkpoint.head || unbooked.heads.contains(&head);
        if !is_on_the_way || saved.at.sequence <= self.base.at.sequence {
            return false;
        }
        unbooked.heads.retain(|it| it.sequence > head.sequence);
        unbooked.listings.retain(|it| it.0 > head.sequence);
        unbooked.lines.retain(|_, lines| {
            lines.retain(|it| it.0 > head.sequence);
            !lines.is_empty()
        });
        unbooked.count = unbooked.lines.values().map(Vec::len).sum();
        self.base = Rc::new(saved);
        true
    }

    /// Puts a game in memory, from a book that has been read up to the base.
    pub fn take_in(&mut self, mut book: Book) -> Result<(), Broken> {
        for (_, line) in self.unbooked.lines.get(&book.id).into_iter().flatten() {
            book.game.read(line);
        }
        self.games.load(&book.id, book.game.finish()?)
    }
}

//! The games as of one batch of the journal, and what the books do not have of them yet.

use std::rc::Rc;

use rangemap::RangeInclusiveSet;
use scoring_referee::stored::{JournalBatch, JournalHead};
use scoring_referee::{BrokenGame, Games};

use super::unbooked::Unbooked;
use crate::books::{Book, SavedCheckpoint};

pub struct ReplicaState {
    pub games: Games,
    /// The last batch that has been applied.
    pub head: JournalHead,
    /// The last message of the journal that has been read. It may be beyond the head.
    pub end: u64,
    /// The journal's batches that did not chain.
    pub passed_over: RangeInclusiveSet<u64>,
    /// The checkpoint that games are loaded from.
    pub base: Rc<SavedCheckpoint>,
    pub unbooked: Unbooked,
    /// This worker's term as the referee, unless anybody else has written since it last did.
    pub own_term: Option<u64>,
    /// False while the games may differ from the journal, as they do from a decision until its
    /// batch is confirmed. Whoever gets the lock and finds it false loads them afresh.
    pub is_sound: bool,
}

impl ReplicaState {
    pub fn new(base: SavedCheckpoint) -> Self {
        let checkpoint = &base.checkpoint;
        Self {
            games: Games::with_roster((&checkpoint.roster).into()),
            head: checkpoint.head,
            end: checkpoint.head.sequence,
            passed_over: checkpoint.passed_over.iter().cloned().collect(),
            base: Rc::new(base),
            unbooked: Unbooked::default(),
            own_term: None,
            is_sound: true,
        }
    }

    /// Records a batch that has been applied to the games.
    pub fn advance(&mut self, head: JournalHead, batch: &JournalBatch) {
        (self.head, self.end) = (head, head.sequence);
        self.unbooked.add(head, batch, self.games.take_listings());
    }

    /// Makes a newer checkpoint the base, if its batch is the old base's or has been applied since.
    pub fn adopt(&mut self, saved: Rc<SavedCheckpoint>) -> bool {
        let head = saved.checkpoint.head;
        let is_on_the_way = head == self.base.checkpoint.head || self.unbooked.has_batch(head);
        if !is_on_the_way || saved.at.sequence <= self.base.at.sequence {
            return false;
        }
        self.unbooked.drop_through(head.sequence);
        self.base = saved;
        true
    }

    /// Puts a game in memory, from a book that has been read up to the base.
    pub fn take_in(&mut self, mut book: Book) -> Result<(), BrokenGame> {
        for line in self.unbooked.lines_of(&book.id) {
            book.game.read(&line);
        }
        self.games.load(&book.id, book.game.finish()?)
    }
}

//! What one entry of the journal has for the outbox to do.

use std::collections::HashSet;

use scoring_client::jetstream::batch::Outgoing;
use scoring_client::{GameId, GuessId, Namespace, Rejection};
use scoring_referee::stored::JournalEntry;
use scoring_referee::{Change, Event, StreamPosition};

use super::subject_queues::QueuePlace;
use crate::broker::fault::BrokerFault;
use crate::broker::origin::OutcomeSource;
use crate::broker::write_once::{self, Write, WriteResult};
use crate::telemetry::trace::Span;

pub struct OutboxJob<'a> {
    pub entry: &'a JournalEntry,
    pub task: Task<'a>,
    pub source: OutcomeSource,
    pub span: Option<Span>,
    /// The result's place in its subject's queue, if writes to that subject have to take turns.
    pub place: Option<QueuePlace<'a>>,
    pub first_try: FirstTry,
}

/// How the first try at storing a result has ended, if one was made.
pub type FirstTry = Option<Result<WriteResult, BrokerFault>>;

/// A result's game, if it has one, and its guess's id.
pub type ResultKey<'a> = (Option<&'a GameId>, &'a GuessId);

/// What is to be done for an entry's guess.
pub enum Task<'a> {
    StoreResult(ResultKey<'a>, Write),
    StoreRejection(&'a Rejection),
    /// The result is not stored under its id, and only its game's book keeps it: the game is blind,
    /// or `--archive-after` is 0.
    OnlyInBook,
    /// The guess repeats one that has its outcome already.
    Repeat,
    /// The entry is a command or a tick, or has no outcome yet. It may still have settlements.
    NoGuess,
}

impl<'a> OutboxJob<'a> {
    /// `conflicts` are the guesses that already have a stored `id_conflict` rejection.
    pub fn new(
        entry: &'a JournalEntry,
        names: &Namespace,
        conflicts: &HashSet<StreamPosition>,
    ) -> Self {
        let at = entry.decision.at;
        let mut job = Self {
            entry,
            task: Task::NoGuess,
            source: at.into(),
            span: None,
            place: None,
            first_try: None,
        };
        let outcome = entry.decision.events.iter().find(|it| it.is_outcome());
        let (Some(journalled), Some(outcome)) = (&entry.source, outcome) else {
            return job;
        };
        job.source = OutcomeSource::journalled(at, journalled);
        job.span = Span::start(&mut job.source, names, journalled.bytes as usize);
        job.task = match outcome {
            Event::Changed(_, Change::Guessed(turn))
                if turn.is_blind || journalled.needs_no_subject =>
            {
                Task::OnlyInBook
            }
            Event::Changed(game, Change::Guessed(turn)) => {
                let write = Write::result(names, &turn.result(game));
                Task::StoreResult((Some(game), &turn.id), write)
            }
            Event::SelfContained(result) if !conflicts.contains(&at) => {
                Task::StoreResult((None, &result.id), Write::result(names, result))
            }
            other => other.rejection().map_or(Task::Repeat, Task::StoreRejection),
        };
        job
    }

    /// The write of its result, if it has one.
    pub fn result(&self) -> Option<&Write> {
        match &self.task {
            Task::StoreResult(_, write) => Some(write),
            _ => None,
        }
    }

    /// The message that stores the job's result. Panics if it has none.
    pub fn message(&self) -> Outgoing {
        write_once::conditional(self.result().expect("it has a result"), &self.source)
    }

    /// Whether finishing it takes an answer from the broker.
    pub fn needs_the_broker(&self) -> bool {
        let has_outcome_to_store = match self.task {
            Task::StoreResult(..) => !matches!(self.first_try, Some(Ok(WriteResult::Now))),
            Task::StoreRejection(_) => true,
            Task::OnlyInBook | Task::Repeat | Task::NoGuess => false,
        };
        has_outcome_to_store || !self.entry.settlements.is_empty()
    }
}

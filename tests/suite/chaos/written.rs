//! What has crossed the workers' links, as far as it shows whether an ack is early.
//!
//! A worker may acknowledge a batch that it has written nothing for, if it has found another's
//! writes. So a write counts whichever link it took, and for every guess with the same ids.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use scoring_referee::stored::JournalBatch;
use scoring_referee::{Change, Event};
use scoring_testbed::proxy::Frame;

/// Shared by all links.
#[derive(Clone, Default)]
pub struct Written(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// The guesses that an outcome has been sent for.
    sequences: HashSet<u64>,
    /// The subjects that one has been sent to.
    subjects: HashSet<String>,
}

impl Written {
    /// Says whether the outcome's guess had been written for before.
    pub fn note_write(&self, outcome: &Frame) -> bool {
        let mut seen = self.0.lock().unwrap();
        seen.subjects.insert(outcome.subject.clone());
        let sequence = outcome.header("Scoring-Sequence");
        sequence.is_some_and(|sequence| !seen.sequences.insert(sequence.parse().unwrap()))
    }

    /// Whether each result and rejection that a batch calls for has been sent.
    pub fn has_outcomes_of(&self, batch: &JournalBatch) -> bool {
        let seen = self.0.lock().unwrap();
        let is_sent = |event: &Event, sequence| {
            let result = match event {
                Event::SelfContained(result) => result,
                Event::Changed(game, Change::Guessed(turn)) if !turn.is_blind => &turn.result(game),
                _ => return event.rejection().is_none() || seen.sequences.contains(&sequence),
            };
            let game = result.game.as_ref().map_or("_", |game| game.as_str());
            let subject = format!("scoring.results.{game}.{}", result.id);
            seen.subjects.contains(&subject)
        };
        let acted_on = batch.entries.iter().filter(|entry| entry.source.is_some());
        let mut decisions = acted_on.map(|entry| &entry.decision);
        decisions.all(|it| it.events.iter().all(|event| is_sent(event, it.at.sequence)))
    }
}

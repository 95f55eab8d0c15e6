//! What has crossed the workers' links, as far as it shows whether an ack is early.
//!
//! A worker may acknowledge a guess that it has written nothing for, if it has found the result of
//! another copy. So a write counts for its own guess, and for every guess with the same ids.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use scoring_worker::local::proxy::Frame;
use serde_json::Value;

/// Shared by all links.
#[derive(Clone, Default)]
pub struct Written(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// The guesses that an outcome has been sent for.
    sequences: HashSet<u64>,
    /// The `<game>.<id>` of each result that has been sent.
    results: HashSet<String>,
    /// That of each guess which a worker has been given, by sequence.
    guesses: HashMap<u64, String>,
}

impl Written {
    /// Says whether the outcome's guess had been written for before.
    pub fn note_write(&self, outcome: &Frame) -> bool {
        let subject = &outcome.subject;
        let mut seen = self.0.lock().unwrap();
        let ids = subject
            .strip_prefix("scoring.results.")
            .or(subject.strip_prefix("scoring.sealed."));
        seen.results.extend(ids.map(str::to_owned));
        let sequence = outcome.header("Scoring-Sequence");
        sequence.is_some_and(|sequence| !seen.sequences.insert(sequence.parse().unwrap()))
    }

    /// `answer` is that to a get from the guess stream.
    pub fn note_get(&self, answer: &[u8]) {
        let message = &serde_json::from_slice::<Value>(answer).unwrap_or_default()["message"];
        if let (Some(sequence), Some(data)) = (message["seq"].as_u64(), message["data"].as_str()) {
            self.note_guess(sequence, &BASE64_STANDARD.decode(data).unwrap());
        }
    }

    pub fn note_guess(&self, sequence: u64, payload: &[u8]) {
        let guess: Value = serde_json::from_slice(payload).unwrap_or_default();
        let [game, id] = ["game", "id"].map(|field| guess[field].as_str().unwrap_or("_"));
        self.0
            .lock()
            .unwrap()
            .guesses
            .insert(sequence, format!("{game}.{id}"));
    }

    pub fn has_outcome_for(&self, sequence: u64) -> bool {
        let seen = self.0.lock().unwrap();
        let has_result = |ids| seen.results.contains(ids);
        seen.sequences.contains(&sequence) || seen.guesses.get(&sequence).is_some_and(has_result)
    }
}

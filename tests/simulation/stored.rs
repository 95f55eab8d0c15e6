//! Looks into the broker's streams, as no client can.

use std::collections::BTreeMap;

use scoring_client::{Namespace, Stream};
use scoring_referee::stored::{self, JournalBatch, JournalEntry};
use serde_json::Value;

use super::nats::link::World;
use crate::judge::evidence::Stored;
use crate::judge::replay;

/// With the messages that have expired or been removed, but not those that a power loss took.
pub fn all(world: &World, stream: Stream) -> Vec<Stored> {
    let names = Namespace::default();
    world.lock().server.contents(names.stream(stream))
}

/// The messages that a client can still read.
pub fn kept(world: &World, stream: Stream) -> Vec<Stored> {
    let mut messages = all(world, stream);
    messages.retain(|message| is_kept(world, stream, message));
    messages
}

pub fn is_kept(world: &World, stream: Stream, message: &Stored) -> bool {
    let names = Namespace::default();
    world
        .lock()
        .server
        .has(names.stream(stream), message.sequence)
}

/// With those that a power loss took, too. It is all that a reader may have been given.
pub fn ever(world: &World, stream: Stream) -> Vec<Stored> {
    let names = Namespace::default();
    world.lock().server.history(names.root(stream))
}

pub fn position(world: &World, stream: Stream) -> u64 {
    let names = Namespace::default();
    world.lock().server.position(names.stream(stream))
}

pub fn last(world: &World, stream: Stream, filter: &str) -> Option<Stored> {
    let names = Namespace::default();
    world.lock().server.last(names.stream(stream), filter)
}

pub fn settlement(world: &World, game: &str) -> Option<Stored> {
    last(
        world,
        Stream::Settlements,
        &format!("scoring.settled.{game}"),
    )
}

/// The game in the subject of an outcome, a settlement or a command.
pub fn game_of(message: &Stored) -> &str {
    message.subject.split('.').nth(2).unwrap()
}

/// The game that a message of the log names.
pub fn game_named_by(message: &Stored) -> Option<String> {
    if replay::input(message).is_some() {
        return Some(game_of(message).to_owned()).filter(|game| game != "_");
    }
    let guess: Value = serde_json::from_slice(&message.body).ok()?;
    guess["game"].as_str().map(str::to_owned)
}

/// Whether the message that an outcome answers is in `log`, which starts at sequence 1.
pub fn has_its_guess(outcome: &Stored, log: &[Stored]) -> bool {
    let guess = log.get(outcome.answers() as usize - 1);
    let stamp = guess.map(|guess| guess.time.unix_timestamp_nanos().to_string());
    stamp.as_deref() == outcome.header("Scoring-Stamp")
}

/// The entries in some messages of the journal. `broker/records.rs` has the layout of a message.
pub fn entries(journal: &[Stored]) -> Vec<JournalEntry> {
    let mut unfinished = BTreeMap::<u64, Vec<u8>>::new();
    let mut entries = Vec::new();
    for message in journal {
        let (prefix, share) = message.body.split_at(14);
        let previous = u64::from_be_bytes(prefix[2..10].try_into().unwrap());
        let mut record = unfinished.get(&previous).cloned().unwrap_or_default();
        record.extend(share);
        if prefix[1] == 1 {
            entries.extend(stored::unpack::<JournalBatch>(&record).unwrap().entries);
        } else {
            unfinished.insert(message.sequence, record);
        }
    }
    entries
}

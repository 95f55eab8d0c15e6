//! The runs in which games are archived.
//!
//! The judge sees every message that was ever stored, so a second result shows though the first has
//! been removed. What is left to check here is that nothing was removed which is not archived.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use scoring_client::{Namespace, Stream};
use serde_json::Value;

use super::faults::wait;
use super::nats::link::World;
use super::service::Service;
use super::stored::{self, game_of};
use crate::games::housekeeping;
use crate::judge::evidence::Stored;
use crate::broker::config::Period;
use crate::broker::mark;
use crate::model::segment::{self, Row};

/// How many old guesses are sent again at a time.
const REPEATS: usize = 12;

pub async fn turn_on(service: &Service) {
    let at_once = Period::of(Duration::from_millis(500));
    let set = housekeeping::update(&service.js, |it| it.archive_after = at_once);
    set.await.unwrap();
}

/// Returns as soon as a worker is about to remove subjects, or has done so.
pub async fn until_removal_begins(world: &World, service: &Service) {
    let has_begun = |id: &String| {
        let subjects = &stored::record(world, id)["archive"]["subjects"];
        subjects == "going" || subjects == "gone"
    };
    while !service.games.borrow().keys().any(has_begun) {
        wait(50).await;
    }
}

pub async fn until_all_are_cleared(world: &World, service: &Service) {
    let is_cleared = |id: &String| stored::record(world, id)["archive"]["subjects"] == "gone";
    while !service.games.borrow().keys().all(is_cleared) {
        wait(500).await;
    }
}

/// Sends some of the guesses again that have been sent before, each within about a second.
pub async fn repeat_guesses(service: &Service, mut random: Rng) {
    let sent: Vec<String> = service.confirmed.borrow().values().cloned().collect();
    let repeat = async |(guess, delay)| {
        wait(delay).await;
        service.publish(guess).await;
    };
    let chosen = random.choose_multiple(sent, REPEATS).into_iter();
    join_all(chosen.map(|guess| (guess, random.u64(..1000))).map(repeat)).await;
}

/// Every outcome that a stream has ever stored, and those that are left only in an archive, as a
/// power loss took them from the stream after they were packed.
pub fn outcomes(world: &World, stream: Stream) -> Vec<Stored> {
    let mut outcomes = stored::all(world, stream);
    let root = Namespace::default().root(stream).to_owned();
    // The time tells an archived outcome from a second one on its subject.
    let key = |outcome: &Stored| (outcome.subject.clone(), outcome.time);
    let in_stream: BTreeSet<_> = outcomes.iter().map(key).collect();
    let is_only_archived =
        |outcome: &Stored| outcome.subject.starts_with(&root) && !in_stream.contains(&key(outcome));
    outcomes.extend(archived(world).filter(is_only_archived));
    outcomes
}

/// How many messages have been removed, and a violation for each that no archive has.
pub fn check(world: &World) -> (usize, Vec<String>) {
    let archived: BTreeSet<_> = archived(world)
        .map(|message| (message.subject, message.body))
        .collect();
    let names = Namespace::default();
    let (mut removed, mut violations) = (0, Vec::new());
    for stream in [
        Stream::Results,
        Stream::Sealed,
        Stream::Rejected,
        Stream::Boards,
    ] {
        for message in stored::all(world, stream) {
            if world
                .lock()
                .server
                .has(names.stream(stream), message.sequence)
            {
                continue;
            }
            removed += 1;
            if !archived.contains(&(message.subject.clone(), message.body.clone())) {
                let (subject, game) = (&message.subject, game_of(&message));
                violations.push(format!(
                    "lost: {subject} is gone, and game {game} has not archived it"
                ));
            }
        }
    }
    (removed, violations)
}

/// The messages in all the games' archives.
fn archived(world: &World) -> impl Iterator<Item = Stored> + use<> {
    let settlements = stored::all(world, Stream::Settlements);
    let mut rows = Vec::new();
    for id in settlements.iter().map(game_of).collect::<BTreeSet<_>>() {
        let record = stored::record(world, id);
        let volumes = record["archive"]["volumes"].as_array();
        for volume in volumes.into_iter().flatten() {
            rows.extend(read_volume(world, id, volume));
        }
    }
    rows.into_iter().map(as_evidence)
}

fn read_volume(world: &World, game: &str, volume: &Value) -> Vec<Row> {
    let name = volume["name"].as_str().unwrap();
    let mut rows = Vec::new();
    for number in 0..volume["segments"].as_u64().unwrap() {
        // A simulated game is so small that each segment has one part.
        let subject = format!("scoring.boards.{game}.archive.{name}.{number}.0");
        let part = world.lock().server.last("SCORING_BOARDS", &subject);
        let unpacked = part.and_then(|part| segment::unpack(&part.body));
        rows.extend(unpacked.into_iter().flatten());
    }
    rows
}

/// An archive does not keep a message's sequence.
fn as_evidence(row: Row) -> Stored {
    let headers = row.guess.map(|guess| {
        let (sequence, stamp) = (guess.sequence, guess.stamp.unwrap());
        format!("Scoring-Sequence: {sequence}\nScoring-Stamp: {stamp}")
    });
    Stored {
        subject: row.subject,
        sequence: 0,
        time: mark::time_of(row.stamp),
        headers: headers.unwrap_or_default(),
        body: row.body.into(),
    }
}

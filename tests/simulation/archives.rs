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
use crate::model::config::Period;
use crate::model::segment;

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

/// How many messages have been removed, and a violation for each that no archive has.
pub fn check(world: &World, service: &Service) -> (usize, Vec<String>) {
    let mut archived = BTreeSet::new();
    for id in service.games.borrow().keys() {
        let record = stored::record(world, id);
        for volume in record["archive"]["volumes"]
            .as_array()
            .into_iter()
            .flatten()
        {
            archived.extend(read_volume(world, id, volume));
        }
    }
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

/// Each message's subject and body.
fn read_volume(world: &World, game: &str, volume: &Value) -> Vec<(String, Vec<u8>)> {
    let name = volume["name"].as_str().unwrap();
    let mut messages = Vec::new();
    for number in 0..volume["segments"].as_u64().unwrap() {
        // A simulated game is so small that each segment has one part.
        let subject = format!("scoring.boards.{game}.archive.{name}.{number}.0");
        let part = world.lock().server.last("SCORING_BOARDS", &subject);
        let rows = part.and_then(|part| segment::unpack(&part.body));
        messages.extend(
            rows.into_iter()
                .flatten()
                .map(|row| (row.subject, row.body.into())),
        );
    }
    messages
}

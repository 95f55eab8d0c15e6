//! The runs in which the journal is trimmed, and games are archived and forgotten.
//!
//! The judge sees every message that was removed too. What is left to check here is that nothing
//! goes too early or in the wrong order, and that all of it does go.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use scoring_client::Stream;
use scoring_referee::Command;

use super::faults::wait;
use super::nats::cluster::NODE_SKEW;
use super::nats::link::World;
use super::nats::messages::{Millis, clock};
use super::service::Service;
use super::stored::{self, game_named_by, game_of};
use crate::chores::settings::{self, ArchiveAfter};
use crate::judge::evidence::Stored;
use crate::judge::replay::{self, Replay};

/// It stands for the real ten minutes. No simulated power loss goes back as far.
pub const ON_DISK_AFTER: Millis = 5000;

/// How many old guesses are sent again at a time.
const REPEATS: usize = 12;

pub async fn turn_on(service: &Service) {
    let archive_after = ArchiveAfter(Some(Duration::from_millis(500)));
    let saved = settings::save(&service.js, archive_after).await;
    saved.unwrap();
}

/// Does what `worker game forget` does, to about half of the games that have settled.
pub async fn forget_some(world: &World, service: &Service, random: &mut Rng) {
    for settlement in stored::all(world, Stream::Settlements) {
        if random.bool() {
            let game = game_of(&settlement).parse().unwrap();
            service.append(Command::Forget(game)).await;
        }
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

/// Names a message that the chores have yet to remove, once every game has settled. The games
/// that are `excused` have had messages that the log does not show.
pub fn still_to_remove(world: &World, excused: &BTreeSet<String>) -> Option<String> {
    let is_judged = |game: &str| !excused.contains(game);
    let mut due = Vec::new();
    for stream in [Stream::Results, Stream::Rejected] {
        // An outcome of a later guess stays, and so may a copy that a slow worker stores again.
        let mut seen = BTreeSet::new();
        let is_due = |outcome: &Stored| {
            let settlement = stored::settlement(world, game_of(outcome));
            is_judged(game_of(outcome))
                && settlement.is_some_and(|it| outcome.answers() <= it.answers())
                && seen.insert(outcome.subject.clone())
        };
        let outcomes = stored::all(world, stream).into_iter().filter(is_due);
        due.extend(outcomes.map(|outcome| (stream, outcome)));
    }
    let log = stored::all(world, Stream::Guesses);
    let games = Replay::of(&log).games;
    for message in log {
        let game = game_named_by(&message).filter(|game| is_judged(game));
        let Some(game) = game.and_then(|game| games.get(&game)) else {
            continue;
        };
        if game.start <= message.sequence && Some(message.sequence) < game.forgotten_at {
            due.push((Stream::Guesses, message));
        }
    }
    let first_batch = stored::all(world, Stream::Journal).swap_remove(0);
    due.push((Stream::Journal, first_batch));

    let is_kept = |(stream, message): &(Stream, Stored)| stored::is_kept(world, *stream, message);
    let (_, message) = due.into_iter().find(is_kept)?;
    Some(format!(
        "message {} on {}",
        message.sequence, message.subject
    ))
}

/// How many messages the workers have removed, and a violation for each that went too early.
pub fn check_removals(world: &World, on_disk_after: Millis) -> (usize, Vec<String>) {
    let mut removals = world.lock().server.removals();
    removals.retain(|(message, _)| message.subject != "scoring.books.room");
    let mut violations = Vec::new();
    let mut uncreated = BTreeSet::new();
    for (message, at) in &removals {
        let name = format!("message {} on {}", message.sequence, message.subject);
        if message.time > clock(at.saturating_sub(on_disk_after), 3 * NODE_SKEW) {
            violations.push(format!("lost: {name} was removed before it was on disk"));
        }
        let is_in_log = ["scoring.guesses", "scoring.commands"]
            .iter()
            .any(|root| message.subject.starts_with(root));
        if !is_in_log {
            continue;
        }
        let game = game_named_by(message);
        if replay::input(message).is_some_and(|input| !input["command"]["create"].is_null()) {
            uncreated.insert(game);
        } else if !uncreated.contains(&game) {
            violations.push(format!(
                "lost: {name} was erased before its game's creation"
            ));
        }
    }
    (removals.len(), violations)
}

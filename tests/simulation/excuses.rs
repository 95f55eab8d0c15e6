//! What a story has put beyond judging, and what the judge must read differently because of it.

use std::collections::{BTreeMap, BTreeSet};

use scoring_client::Stream;
use serde_json::Value;
use time::OffsetDateTime;

use super::lost_log::LostLog;
use super::stored::{self, game_of};
use super::stories::{Stage, Story};
use crate::judge::checker::Excused;
use crate::judge::evidence::{Evidence, Stored};
use crate::judge::replay::{self, Replay};

/// Takes out of the evidence what was lost or removed. `unread` are the sequences that expired
/// before they were decided.
pub fn for_removals(
    stage: &Stage<'_>,
    evidence: &mut Evidence,
    lost: &LostLog,
    unread: &BTreeSet<u64>,
) -> Excused {
    let log = &evidence.guesses;
    for (stream, outcomes) in [
        (Stream::Results, &mut evidence.results),
        (Stream::Rejected, &mut evidence.rejections),
    ] {
        outcomes.retain(|outcome| lost.messages.is_empty() || stored::has_its_guess(outcome, log));
        // Once a subject has expired or been purged, nothing refuses a second copy.
        let mut removed = BTreeSet::new();
        outcomes.retain(|outcome| {
            let is_second = removed.contains(&outcome.subject);
            if !stored::is_kept(stage.world, stream, outcome) {
                removed.insert(outcome.subject.clone());
            }
            !is_second
        });
    }

    let mut unsure = contested_ids(stage);
    unsure.extend(lost.messages.iter().filter_map(self_contained_id));
    let is_unsure =
        |guess: &&Stored| self_contained_id(guess).is_some_and(|id| unsure.contains(&id));
    let guesses = log.iter().filter(is_unsure).map(|it| it.sequence).collect();

    // A hold acts before its turn, so it may have done so though it was never read.
    let is_hold = |it: &Stored| it.subject == "scoring.commands._.hold";
    let was_read = |message: &Stored| !unread.contains(&message.sequence) || is_hold(message);
    evidence.guesses.retain(was_read);
    // But only a message that has its turn can pass a deadline.
    for hold in &mut evidence.guesses {
        if unread.contains(&hold.sequence) {
            hold.time = OffsetDateTime::UNIX_EPOCH;
        }
    }
    evidence.confirmed.retain(|at, _| !unread.contains(at));
    Excused {
        guesses,
        ..Excused::default()
    }
}

/// Leaves out the games that are not a function of the log as it now is.
pub fn for_games(excused: &mut Excused, evidence: &Evidence, replay: &Replay, lost: &LostLog) {
    excused.games.clone_from(&lost.beyond_the_log);
    // A hold may reach back to before a game's end. Its stored settlement then stands.
    for message in evidence
        .guesses
        .iter()
        .filter(|_| !lost.messages.is_empty())
    {
        let is_recall = replay::input(message).is_some_and(|it| !it["command"]["recall"].is_null());
        let game = is_recall.then(|| game_of(message));
        let held = game.filter(|id| replay.games.get(*id).is_some_and(|game| game.is_held));
        excused.games.extend(held.map(str::to_owned));
    }
}

/// The ids whose result was lost or expired, and then went to another self-contained guess. Only
/// that result said which of the two had won.
fn contested_ids(stage: &Stage<'_>) -> BTreeSet<String> {
    let mut contested = BTreeSet::new();
    if stage.world.lock().power_losses == 0 && stage.plot.story != Story::Expiry {
        return contested;
    }
    let mut firsts = BTreeMap::new();
    for result in stored::ever(stage.world, Stream::Results) {
        if let Some(id) = result.subject.strip_prefix("scoring.results._.")
            && *firsts.entry(id.to_owned()).or_insert(result.body.clone()) != result.body
        {
            contested.insert(id.to_owned());
        }
    }
    contested
}

fn self_contained_id(message: &Stored) -> Option<String> {
    let guess: Value = serde_json::from_slice(&message.body).ok()?;
    let id = guess["id"].as_str().filter(|_| guess["game"].is_null());
    id.map(str::to_owned)
}

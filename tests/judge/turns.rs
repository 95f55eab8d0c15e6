//! Finds where a game ends, and which of its turns were paid for.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use time::{Duration, OffsetDateTime};

use super::deal::Dealt;
use super::evidence::Evidence;

/// A copy of a guess whose result stands.
pub struct Turn {
    pub sequence: u64,
    pub time: OffsetDateTime,
    pub result: Value,
}

impl Turn {
    pub fn player(&self) -> &str {
        self.result["player"].as_str().unwrap()
    }
}

pub struct Course<'a> {
    pub end: u64,
    pub ended_by: &'static str,
    /// Those of disqualified players too.
    pub paid_for: Vec<&'a Turn>,
    pub has_too_few_players: bool,
}

/// `turns` are in stream order. The `settlement` is believed only where a race leaves a choice.
pub fn course<'a>(
    evidence: &Evidence,
    game: &Dealt,
    turns: &'a [Turn],
    settlement: &Value,
) -> Course<'a> {
    let mut paid_for = within_attempts(game, turns);
    let quorum = quorum(game, &paid_for);

    let duration = game
        .number("duration")
        .map(|it| Duration::seconds(it as i64));
    let time_is_up = quorum
        .zip(duration)
        .map(|(turn, duration)| turn.time + duration);
    let deadline = time_is_up.into_iter().chain(game.ends_at()).min();
    let (mut end, mut ended_by) = close_or_deadline(evidence, game, deadline, settlement);

    let would_end_at = |turn: &&Turn| {
        if turn.result["total"] != 600 || game.definition["type"] == "blind" {
            return None;
        }
        let quorum = quorum?.sequence;
        if !game.disqualified.contains(turn.player()) {
            return Some(turn.sequence.max(quorum));
        }
        // Any copy of it may have ended the game before the player was disqualified. That end stays.
        let is_copy = |other: &&Turn| other.result["id"] == turn.result["id"];
        let copies = turns.iter().filter(is_copy);
        copies
            .map(|copy| copy.sequence.max(quorum))
            .find(|&at| settlement["end_sequence"] == at && settlement["ended_by"] == "solved")
    };
    if let Some(solved) = paid_for
        .iter()
        .filter_map(would_end_at)
        .min()
        .filter(|&at| at <= end)
    {
        (end, ended_by) = (solved, "solved");
    }
    paid_for.retain(|turn| turn.sequence <= end);
    let has_quorum = quorum.is_some_and(|turn| turn.sequence <= end);
    Course {
        end,
        ended_by,
        paid_for,
        has_too_few_players: game.number("min_players").is_some() && !has_quorum,
    }
}

/// The earliest copy of each guess, for as long as its player has attempts left.
fn within_attempts<'a>(game: &Dealt, turns: &'a [Turn]) -> Vec<&'a Turn> {
    let mut ids = HashSet::new();
    let mut attempts = HashMap::new();
    let is_allowed = |turn: &&'a Turn| {
        let used = attempts.entry(turn.player()).or_insert(0);
        *used += 1;
        *used <= game.number("max_attempts").unwrap_or(u64::MAX)
    };
    let earliest_copies = turns
        .iter()
        .filter(|turn| ids.insert(turn.result["id"].as_str()));
    earliest_copies.filter(is_allowed).collect()
}

/// The turn that brings the last player that the game needs.
fn quorum<'a>(game: &Dealt, turns: &[&'a Turn]) -> Option<&'a Turn> {
    let mut players = HashSet::new();
    let mut first_turns = turns.iter().filter(|turn| players.insert(turn.player()));
    first_turns
        .nth(game.number("min_players").unwrap_or(1) as usize - 1)
        .copied()
}

/// Where the game ends if nobody solves it, and by what.
///
/// A close lands somewhere between its request and its reply, and so may or may not come before a
/// deadline. Within those bounds the settlement's word is taken.
fn close_or_deadline(
    evidence: &Evidence,
    game: &Dealt,
    ends_at: Option<OffsetDateTime>,
    settlement: &Value,
) -> (u64, &'static str) {
    let deadline = ends_at.map(|ends_at| {
        let since_start = evidence
            .guesses
            .iter()
            .skip_while(|guess| guess.sequence <= game.start);
        let in_time = since_start.take_while(|guess| guess.time < ends_at);
        in_time.last().map_or(game.start, |guess| guess.sequence)
    });
    let Some((earliest, latest)) = game.closed_between else {
        return (
            deadline.expect("a game is closed or has a deadline"),
            "deadline",
        );
    };
    let claimed = settlement["end_sequence"].as_u64().unwrap();
    let close = claimed.clamp(earliest, latest.max(earliest));
    let is_closed_late = game.closed_at >= ends_at;
    match deadline {
        Some(deadline) if deadline < close || is_closed_late => (deadline, "deadline"),
        Some(deadline) if deadline == close && settlement["ended_by"] == "deadline" => {
            (deadline, "deadline")
        }
        _ => (close, "close"),
    }
}

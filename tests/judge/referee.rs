//! Plays a game again, serially and with no faults, and compares its board and settlement with the
//! workers'.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::deal::Dealt;
use super::evidence::Evidence;
use super::turns::{self, Turn};

struct Player<'a> {
    name: &'a Value,
    score: Option<i64>,
    /// The sequence of the guess that reached the score, or else of the first guess.
    reached: u64,
    attempts: i64,
}

/// Says how the game differs from its replay, if it does. `turns` are in stream order. With no
/// `board`, only the settlement is judged.
pub fn judge(
    evidence: &Evidence,
    game: &Dealt,
    turns: &[Turn],
    board: Option<&Value>,
) -> Option<String> {
    let subject = format!("scoring.settled.{}", game.id());
    let Some(settlement) = evidence
        .settlements
        .iter()
        .find(|stored| stored.subject == subject)
    else {
        return Some("has no settlement".to_owned());
    };
    let settlement = settlement.json();
    let kind = game.definition["type"].as_str().unwrap_or("classic");

    let course = turns::course(evidence, game, turns, &settlement);
    let mut counted = course.paid_for.clone();
    counted.retain(|turn| !game.disqualified.contains(turn.player()));
    let players = rank(&counted);

    let from_guesses = game.number("pool_per_guess").unwrap_or(0) * course.paid_for.len() as u64;
    let pool = game.number("pool").unwrap() + game.funds.values().sum::<u64>() + from_guesses;
    // A cancel also succeeds on a game that is void already.
    let void = match (game.is_cancelled, course.has_too_few_players) {
        (true, true) if settlement["void"] == "too_few_players" => Some("too_few_players"),
        (true, _) => Some("cancelled"),
        (false, true) => Some("too_few_players"),
        (false, false) => None,
    };
    let mut amounts = divide(pool, kind, &game.definition["weights"], &players);
    if void.is_some() {
        amounts.clear();
    }

    let mut rows = Vec::new();
    let mut payouts = Vec::new();
    for (at, player) in players.iter().enumerate() {
        let amount = amounts.get(at).unwrap_or(&0);
        let mut row = json!({
            "rank": at + 1, "player": player.name, "score": player.score, "amount": amount,
        });
        if at < amounts.len() {
            payouts.push(row.clone());
        } else if kind == "golden" && void.is_none() {
            row["clips"] = json!(player.score.unwrap() / 10);
        }
        row["attempts"] = json!(player.attempts);
        rows.push(row);
    }
    let unpaid = if amounts.is_empty() { pool } else { 0 };
    let secret = (kind == "blind").then_some(&game.definition["secret"]);

    let commitment = secret.map(|secret| commitment(secret, &settlement["reveal"]["nonce"]));

    let disqualified = Some(&game.disqualified).filter(|players| !players.is_empty());
    let comparisons = [
        ("end", &settlement["end_sequence"], json!(course.end)),
        ("ended_by", &settlement["ended_by"], json!(course.ended_by)),
        ("pool", &settlement["pool"], json!(pool)),
        (
            "metadata",
            &settlement["metadata"],
            game.definition["metadata"].clone(),
        ),
        ("payouts", &settlement["payouts"], json!(payouts)),
        ("unpaid", &settlement["unpaid"], json!(unpaid)),
        ("players", &settlement["players"], json!(players.len())),
        ("void", &settlement["void"], json!(void)),
        (
            "disqualified",
            &settlement["disqualified"],
            json!(disqualified),
        ),
        ("incomplete", &settlement["incomplete"], Value::Null),
        ("secret", &settlement["reveal"]["secret"], json!(secret)),
        (
            "commitment",
            &settlement["reveal"]["commitment"],
            json!(commitment),
        ),
    ];
    let difference = comparisons
        .into_iter()
        .chain(board.map(|board| ("board", &board["rows"], json!(rows))))
        .find(|(_, actual, expected)| *actual != expected);
    match difference {
        Some((what, actual, expected)) => Some(format!("has {what} {actual}, not {expected}")),
        None => wrong_entry(evidence.final_entries.get(game.id())?, &counted),
    }
}

/// Says which entry was given out as final and is wrong, if one is.
fn wrong_entry(entries: &[Value], counted: &[&Turn]) -> Option<String> {
    let ids: HashSet<_> = counted.iter().map(|turn| &turn.result["id"]).collect();
    let is_wrong = |entry: &&Value| entry["counted"] != ids.contains(&entry["id"]);
    Some(format!(
        "has had a wrong final entry {}",
        entries.iter().find(is_wrong)?
    ))
}

fn rank<'a>(turns: &[&'a Turn]) -> Vec<Player<'a>> {
    let mut players = Vec::<Player<'_>>::new();
    for Turn {
        sequence, result, ..
    } in turns
    {
        let name = &result["player"];
        if players.iter().all(|player| player.name != name) {
            players.push(Player {
                name,
                score: None,
                reached: *sequence,
                attempts: 0,
            });
        }
        let player = players
            .iter_mut()
            .find(|player| player.name == name)
            .unwrap();
        player.attempts += 1;
        let turns_to_solve = (result["solved"] == true).then_some(-player.attempts);
        let score = result["total"].as_i64().or(turns_to_solve);
        if score > player.score {
            player.score = score;
            player.reached = *sequence;
        }
    }
    players.sort_by_key(|player| (Reverse(player.score), player.reached));
    players
}

/// What each paid rank gets.
fn divide(pool: u64, kind: &str, weights: &Value, players: &[Player<'_>]) -> Vec<u64> {
    let is_best = |player: &&Player<'_>| player.score.is_some() && player.score == players[0].score;
    let mut weights: Vec<u64> = match (kind, weights) {
        ("classic", _) => vec![1; players.iter().filter(is_best).count()],
        (_, Value::Null) => vec![40, 25, 15, 12, 8],
        (_, own) => serde_json::from_value(own.clone()).unwrap(),
    };
    weights.truncate(players.len());
    let sum: u64 = weights.iter().sum();
    let mut amounts: Vec<u64> = weights.iter().map(|weight| pool * weight / sum).collect();
    if let [first, others @ ..] = &mut amounts[..] {
        *first = pool - others.iter().sum::<u64>();
    }
    amounts
}

fn commitment(secret: &Value, nonce: &Value) -> String {
    let parts = secret.as_array().unwrap().iter().chain([nonce]);
    let parts: Vec<&str> = parts
        .map(|part| part.as_str().unwrap_or_default())
        .collect();
    hex::encode(Sha256::digest(parts.join("\x1e")))
}

//! Works out a replayed game's board and settlement, and compares them with the workers'.

use std::cmp::Reverse;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::game::Game;

struct Player<'a> {
    name: &'a str,
    score: Option<i64>,
    /// The sequence of the guess that reached the score, or else of the first guess.
    reached: u64,
    attempts: i64,
}

/// Says how the `settlement` or the final `board` differs from the replay's, if one does.
pub fn difference(game: &Game, settlement: &Value, board: &Value) -> Option<String> {
    let Some((end, ended_by)) = game.end.filter(|_| game.is_settled) else {
        return Some("has a settlement, and nothing in the log settles it".to_owned());
    };
    let (pool, void) = (game.pool(), game.void());
    let players = rank(game);
    let amounts = divide(game, &players);

    let mut rows = Vec::new();
    let mut payouts = Vec::new();
    for (at, player) in players.iter().enumerate() {
        let amount = amounts.get(at).unwrap_or(&0);
        let mut row = json!({
            "rank": at + 1, "player": player.name, "score": player.score, "amount": amount,
        });
        if at < amounts.len() {
            payouts.push(row.clone());
        } else if has_clips(game) {
            row["clips"] = json!(player.score.unwrap() / 10);
        }
        row["attempts"] = json!(player.attempts);
        rows.push(row);
    }
    let unpaid = if amounts.is_empty() { pool } else { 0 };
    let secret = game
        .reveals_its_secret()
        .then(|| as_texts(&game.definition["secret"]));
    let commitment = secret
        .as_ref()
        .map(|secret| commitment(secret, &game.nonce));
    let disqualified = Some(&game.disqualified).filter(|players| !players.is_empty());

    let expected = [
        ("/end_sequence", json!(end)),
        ("/ended_by", json!(ended_by)),
        ("/pool", json!(pool)),
        ("/metadata", game.definition["metadata"].clone()),
        ("/payouts", json!(payouts)),
        ("/unpaid", json!(unpaid)),
        ("/players", json!(players.len())),
        ("/transfer_count", json!(transfers(game).len())),
        ("/void", json!(void)),
        ("/disqualified", json!(disqualified)),
        ("/incomplete", json!(game.is_held.then_some(true))),
        ("/reveal/secret", json!(secret)),
        ("/reveal/nonce", json!(secret.as_ref().map(|_| &game.nonce))),
        ("/reveal/commitment", json!(commitment)),
    ];
    let with_actual = |(field, expected): (&'static str, Value)| {
        let actual = settlement.pointer(field).unwrap_or(&Value::Null);
        (&field[1..], actual, expected)
    };
    let (what, actual, expected) = expected
        .into_iter()
        .map(with_actual)
        .chain([("board", &board["rows"], json!(rows))])
        .find(|(_, actual, expected)| *actual != expected)?;
    Some(format!("has {what} {actual}, not {expected}"))
}

/// All that a settled game owes, in no particular order and without the keys.
pub fn transfers(game: &Game) -> Vec<Value> {
    if game.void().is_some() {
        let fee = game.number("fee").unwrap_or(0);
        let refund = |(player, guesses)| json!({"kind": "refund", "player": player, "amount": fee * guesses, "guesses": guesses});
        return game.attempts.iter().map(refund).collect();
    }
    let players = rank(game);
    let amounts = divide(game, &players);
    let mut owed = Vec::new();
    for (at, player) in players.iter().enumerate() {
        let (kind, amount) = match amounts.get(at) {
            Some(&prize) => ("prize", prize),
            None if has_clips(game) => ("clips", player.score.unwrap() as u64 / 10),
            None => break,
        };
        if amount > 0 {
            owed.push(json!({"kind": kind, "player": player.name, "amount": amount}));
        }
    }
    owed
}

fn has_clips(game: &Game) -> bool {
    let is_golden_room =
        game.definition["type"] == "golden" && game.definition["rules"] != "distance-wordle";
    is_golden_room && game.void().is_none()
}

/// Whether an entry that was given out as final agrees with the replay.
pub fn is_right(game: &Game, entry: &Value) -> bool {
    let Some(turn) = entry["id"].as_str().and_then(|id| game.turn(id)) else {
        return false;
    };
    let result: Value = serde_json::from_str(&turn.result).unwrap();
    let has_score = |field| entry["result"][field] == result[field];
    let may_be_sealed = game.is_blind() && entry["result"].is_null();
    entry["sequence"] == turn.sequence
        && entry["player"] == turn.player
        && entry["charged"] == turn.is_played
        && entry["counted"] == game.counts(turn)
        && (may_be_sealed || ["total", "feedback", "solved"].into_iter().all(has_score))
}

fn rank(game: &Game) -> Vec<Player<'_>> {
    let mut players = Vec::<Player<'_>>::new();
    for turn in game.turns.iter().filter(|turn| game.counts(turn)) {
        let name = turn.player.as_str();
        if players.iter().all(|player| player.name != name) {
            players.push(Player {
                name,
                score: None,
                reached: turn.sequence,
                attempts: 0,
            });
        }
        let player = players.iter_mut().find(|it| it.name == name).unwrap();
        player.attempts += 1;
        let score = turn.total.or(turn.is_solved.then_some(-player.attempts));
        if score > player.score {
            player.score = score;
            player.reached = turn.sequence;
        }
    }
    players.sort_by_key(|player| (Reverse(player.score), player.reached));
    players
}

/// What each paid rank gets.
fn divide(game: &Game, players: &[Player<'_>]) -> Vec<u64> {
    let (pool, definition) = (game.pool(), &game.definition);
    let least = definition["min_score"].as_i64().unwrap_or(i64::MIN);
    let may_win = |player: &&Player<'_>| player.score >= Some(least) && game.void().is_none();
    let players = Vec::from_iter(players.iter().filter(may_win));
    let is_best = |player: &&&Player<'_>| player.score == players[0].score;
    let mut weights: Vec<u64> = match &definition["weights"] {
        _ if definition["type"] == "classic" => vec![1; players.iter().filter(is_best).count()],
        Value::Null => vec![40, 25, 15, 12, 8],
        own => serde_json::from_value(own.clone()).unwrap(),
    };
    weights.truncate(players.len());
    let sum: u64 = weights.iter().sum();
    let mut amounts: Vec<u64> = weights.iter().map(|weight| pool * weight / sum).collect();
    if let [first, others @ ..] = &mut amounts[..] {
        *first = pool - others.iter().sum::<u64>();
    }
    amounts
}

fn as_texts(code: &Value) -> Vec<String> {
    let text = |part: &Value| part.as_str().map_or(part.to_string(), str::to_owned);
    code.as_array().unwrap().iter().map(text).collect()
}

fn commitment(secret: &[String], nonce: &Value) -> String {
    let text = format!(
        "{}\x1e{}",
        secret.join("\x1e"),
        nonce.as_str().unwrap_or_default()
    );
    hex::encode(Sha256::digest(text))
}

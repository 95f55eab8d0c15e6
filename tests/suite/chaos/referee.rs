//! Plays each game again, serially and with no faults, and compares boards and settlements with the
//! workers'.

use std::collections::HashSet;

use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::dealer::Dealt;
use crate::support::{Bus, Stored};

/// A copy of a guess whose result stands.
pub struct Turn {
    pub sequence: u64,
    pub result: Value,
}

struct Player<'a> {
    name: &'a Value,
    score: Option<i64>,
    reached: u64,
    attempts: i64,
}

/// `turns` are in stream order, and `guesses` is the whole guess stream.
pub async fn judge(bus: &Bus, game: &Dealt, turns: &[Turn], guesses: &[Stored]) -> Option<String> {
    let (definition, id) = (&game.definition, game.definition["id"].as_str().unwrap());
    let kind = definition["type"].as_str().unwrap_or("classic");
    let settlement = bus.settlement(id).await;
    let claimed = settlement["end_sequence"].as_u64().unwrap();

    // A close lands somewhere between its request and its reply, so the workers' word is taken
    // within those bounds.
    let (mut end, mut ended_by) = match game.closed_between {
        Some((earliest, latest)) => (claimed.clamp(earliest, latest.max(earliest)), "close"),
        None => {
            let ends_at =
                OffsetDateTime::parse(definition["ends_at"].as_str().unwrap(), &Rfc3339).unwrap();
            let in_time = guesses
                .iter()
                .skip_while(|guess| guess.sequence <= game.start)
                .take_while(|guess| guess.time < ends_at);
            (
                in_time.last().map_or(game.start, |guess| guess.sequence),
                "deadline",
            )
        }
    };
    let perfect = turns
        .iter()
        .find(|turn| turn.result["total"] == 600 && turn.sequence <= end && kind != "blind");
    if let Some(turn) = perfect {
        (end, ended_by) = (turn.sequence, "solved");
    }

    let players = rank(turns.iter().take_while(|turn| turn.sequence <= end));
    let pool = definition["pool"].as_u64().unwrap();
    let weights: Vec<u64> = match kind {
        "classic" => players
            .iter()
            .filter(|player| player.score.is_some() && player.score == players[0].score)
            .map(|_| 1)
            .collect(),
        _ => [40, 25, 15, 12, 8]
            .into_iter()
            .take(players.len())
            .collect(),
    };
    let mut amounts: Vec<u64> = weights
        .iter()
        .map(|weight| pool * weight / weights.iter().sum::<u64>())
        .collect();
    let rest: u64 = amounts.iter().skip(1).sum();
    amounts
        .iter_mut()
        .take(1)
        .for_each(|first| *first = pool - rest);

    let (mut rows, mut payouts) = (Vec::new(), Vec::new());
    for (at, player) in players.iter().enumerate() {
        let mut row = json!({"rank": at + 1, "player": player.name, "score": player.score, "amount": amounts.get(at).unwrap_or(&0)});
        if at < amounts.len() {
            payouts.push(row.clone());
        } else if kind == "golden" {
            row["clips"] = json!(player.score.unwrap() / 10);
        }
        row["attempts"] = json!(player.attempts);
        rows.push(row);
    }
    let board = bus.ask("board", json!({"game": id})).await;
    let secret = if kind == "blind" {
        &definition["secret"]
    } else {
        &Value::Null
    };
    let expected = json!([
        end,
        ended_by,
        if amounts.is_empty() { pool } else { 0 },
        payouts,
        rows,
        secret
    ]);
    let actual = json!([
        claimed,
        settlement["ended_by"],
        settlement["unpaid"],
        settlement["payouts"],
        board["rows"],
        settlement["reveal"]["secret"]
    ]);
    (actual != expected).then(|| format!("wrong: game {id} has {actual}, not {expected}"))
}

fn rank<'a>(turns: impl Iterator<Item = &'a Turn>) -> Vec<Player<'a>> {
    let (mut players, mut ids) = (Vec::<Player<'_>>::new(), HashSet::new());
    for Turn { sequence, result } in turns.filter(|turn| ids.insert(turn.result["id"].as_str())) {
        let name = &result["player"];
        let at = players
            .iter()
            .position(|player| player.name == name)
            .unwrap_or_else(|| {
                players.push(Player {
                    name,
                    score: None,
                    reached: *sequence,
                    attempts: 0,
                });
                players.len() - 1
            });
        let player = &mut players[at];
        player.attempts += 1;
        let score = result["total"]
            .as_i64()
            .or((result["solved"] == true).then_some(-player.attempts));
        if score > player.score {
            (player.score, player.reached) = (score, *sequence);
        }
    }
    players.sort_by_key(|player| (std::cmp::Reverse(player.score), player.reached));
    players
}

//! The rules, written a second time from the manual. It shares no code with the product, and knows
//! only the clean forms that the load sends.

use serde_json::Value;

use super::deal::{Dealt, Games};
use super::evidence::Stored;

pub enum Expected {
    /// The result's subject and its exact bytes.
    Result {
        subject: String,
        body: String,
    },
    Rejection(&'static str),
}

pub fn expect(stored: &Stored, games: &Games) -> Expected {
    let Ok(message) = serde_json::from_slice::<Value>(&stored.body) else {
        return Expected::Rejection("malformed");
    };
    let (id, game) = (message["id"].as_str().unwrap(), message["game"].as_str());
    let has_started = |game: &&Dealt| {
        game.start < stored.sequence && game.time("starts_at").is_none_or(|at| at <= stored.time)
    };
    let rules = match game.map(|id| games.get(id).filter(has_started)) {
        None => &message,
        Some(Some(game)) => &game.definition,
        Some(None) => return Expected::Rejection("unknown_game"),
    };
    let (secret, guess) = (
        rules["secret"].as_array().unwrap(),
        message["guess"].as_array().unwrap(),
    );
    if guess.len() != secret.len() {
        return Expected::Rejection("invalid_guess");
    }
    let score = if secret[0].is_string() {
        codemojex(secret, guess)
    } else {
        distance_wordle(secret, guess)
    };
    let whose = game.map_or(String::new(), |game| {
        format!(r#""game":"{game}","player":{},"#, message["player"])
    });
    let root = if rules["type"] == "blind" {
        "sealed"
    } else {
        "results"
    };
    let subject = format!("scoring.{root}.{}.{id}", game.unwrap_or("_"));
    Expected::Result {
        subject,
        body: format!(r#"{{"id":"{id}",{whose}{score}}}"#),
    }
}

fn codemojex(secret: &[Value], guess: &[Value]) -> String {
    const STATUSES: [&str; 6] = ["EXACT", "ADJACENT", "NEAR", "NEAR", "FAR", "MAX"];

    let mut total = 0;
    let mut positions = Vec::new();
    for (at, symbol) in guess.iter().enumerate() {
        let home = secret.iter().position(|other| other == symbol);
        let (distance, points, status) = match home.map(|home| home.abs_diff(at)) {
            Some(gap) => (gap.to_string(), 100 - 20 * gap, STATUSES[gap]),
            None => ("null".to_owned(), 0, "MISS"),
        };
        total += points;
        positions.push(format!(
            r#"{{"symbol":{symbol},"distance":{distance},"points":{points},"status":"{status}"}}"#
        ));
    }
    let percentage = (total as f64 / 6.0).round();
    let solved = secret == guess;
    let positions = positions.join(",");
    let sums = format!(r#""total":{total},"max":600,"percentage":{percentage}"#);
    format!(r#""rules":"codemojex",{sums},"solved":{solved},"positions":[{positions}]"#)
}

fn distance_wordle(secret: &[Value], guess: &[Value]) -> String {
    let mut unused: Vec<usize> = (0..secret.len())
        .filter(|&at| secret[at] != guess[at])
        .collect();
    let mut feedback = vec![0; secret.len()];
    for at in unused.clone() {
        let slot = unused.iter().position(|&home| secret[home] == guess[at]);
        feedback[at] = slot.map_or(secret.len(), |slot| unused.remove(slot).abs_diff(at));
    }
    let (solved, guess, feedback) = (secret == guess, Value::from(guess), Value::from(feedback));
    format!(r#""rules":"distance-wordle","guess":{guess},"feedback":{feedback},"solved":{solved}"#)
}

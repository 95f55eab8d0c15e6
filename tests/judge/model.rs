//! The two games' scores, written a second time from the manual. It knows only the clean forms that
//! the load sends.

use serde_json::Value;

/// The exact body of a guess's result, or `None` if the guess does not fit the secret.
pub fn result(message: &Value, secret: &Value) -> Option<String> {
    let (secret, guess) = (secret.as_array()?, message["guess"].as_array()?);
    if guess.len() != secret.len() {
        return None;
    }
    let score = if secret[0].is_string() {
        codemojex(secret, guess)
    } else {
        distance_wordle(secret, guess)
    };
    let whose = message["game"].as_str().map_or(String::new(), |game| {
        format!(r#""game":"{game}","player":{},"#, message["player"])
    });
    Some(format!(r#"{{"id":{},{whose}{score}}}"#, message["id"]))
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

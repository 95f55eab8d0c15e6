//! Writes guesses of both rule sets, self-contained and in games, among them retries, reused ids
//! and bad ones.

use fastrand::Rng;
use serde_json::{Value, json};

use super::dealer::Games;

const REMEMBERED: usize = 200;

pub struct Writer {
    random: Rng,
    recent: Vec<Value>,
    written: u64,
}

impl Writer {
    pub fn new(random: Rng) -> Self {
        Self {
            random,
            recent: Vec::new(),
            written: 0,
        }
    }

    pub fn next(&mut self, games: &Games) -> String {
        self.written += 1;
        // Half of the repeats follow at once, which is how a later copy comes to be scored first.
        let earlier = if self.random.bool() {
            self.recent.last()
        } else {
            self.random.choice(&self.recent)
        }
        .cloned();
        let message = match (self.random.u8(..100), earlier) {
            (0..10, Some(earlier)) => earlier,
            (10..14, Some(mut earlier)) => {
                self.random
                    .shuffle(earlier["guess"].as_array_mut().unwrap());
                earlier
            }
            (14..15, _) => return format!("junk {}", self.written),
            (15..17, _) => {
                let mut short = self.fresh(games);
                short["guess"].as_array_mut().unwrap().pop();
                short
            }
            _ => self.fresh(games),
        };
        if self.recent.len() == REMEMBERED {
            self.recent.swap_remove(self.random.usize(..REMEMBERED));
        }
        self.recent.push(message.clone());
        message.to_string()
    }

    fn fresh(&mut self, games: &Games) -> Value {
        let (id, random) = (format!("g{}", self.written), &mut self.random);
        let mut symbols = ["A", "B", "C", "D", "E", "F", "G", "H"];
        random.shuffle(&mut symbols);
        // The last few games include ones that have just ended.
        let game = games
            .values()
            .rev()
            .nth(random.usize(..6))
            .map(|game| &game.definition);
        let mut message = match game {
            Some(game) => {
                json!({"id": id, "game": game["id"], "player": format!("p{}", random.u8(..8))})
            }
            None if random.bool() => json!({"id": id, "secret": symbols[..6]}),
            None => {
                json!({"id": id, "rules": "distance-wordle", "number_values": 4, "secret": ([(); 4].map(|()| random.u8(..4)))})
            }
        };
        let secret = game.unwrap_or(&message)["secret"]
            .as_array()
            .unwrap()
            .clone();
        let is_perfect = random.u8(..60) == 0;
        let mut position = |secret: &Value| match secret {
            _ if is_perfect => secret.clone(),
            Value::String(_) => json!(random.choice(symbols)),
            _ => json!(random.u8(..4)),
        };
        message["guess"] = secret.iter().map(&mut position).collect();
        message
    }
}

//! Writes guesses of both rule sets, self-contained and in games, among them retries, reused ids
//! and bad ones.

use fastrand::Rng;
use serde_json::{Value, json};

use super::deal::Games;

/// How many earlier guesses a retry or a reused id is chosen from.
const REMEMBERED: usize = 200;

/// A guess goes to one of so many of the newest games, which include some that have just ended.
const NEWEST_GAMES: usize = 6;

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

    /// While there are few games, many guesses are self-contained.
    pub fn next(&mut self, games: &Games) -> String {
        let game = games.values().rev().nth(self.random.usize(..NEWEST_GAMES));
        self.next_for(game.map(|game| &game.definition))
    }

    /// A guess in the game with this definition, or a self-contained one. Or else a repeat of any
    /// earlier guess.
    pub fn next_for(&mut self, game: Option<&Value>) -> String {
        self.written += 1;
        // Half of the repeats follow at once, which is how a later copy comes to be scored first.
        let earlier = match self.random.bool() {
            true => self.recent.last().cloned(),
            false => self.random.choice(&self.recent).cloned(),
        };
        let percentile = self.random.u8(..100);
        let message = match (percentile, earlier) {
            (0..10, Some(retry)) => retry,
            (10..14, Some(mut reused_id)) => {
                self.random
                    .shuffle(reused_id["guess"].as_array_mut().unwrap());
                reused_id
            }
            (14..15, _) => return format!("junk {}", self.written),
            (15..17, _) => {
                let mut too_short = self.fresh(game);
                too_short["guess"].as_array_mut().unwrap().pop();
                too_short
            }
            _ => self.fresh(game),
        };
        if self.recent.len() == REMEMBERED {
            self.recent.swap_remove(self.random.usize(..REMEMBERED));
        }
        self.recent.push(message.clone());
        message.to_string()
    }

    fn fresh(&mut self, game: Option<&Value>) -> Value {
        let id = format!("g{}", self.written);
        let random = &mut self.random;
        let mut symbols = ["A", "B", "C", "D", "E", "F", "G", "H"];
        random.shuffle(&mut symbols);
        let mut message = match game {
            Some(game) => {
                let player = format!("p{}", random.u8(..8));
                json!({"id": id, "game": game["id"], "player": player})
            }
            None if random.bool() => json!({"id": id, "secret": symbols[..6]}),
            None => {
                let secret = [(); 4].map(|()| random.u8(..4));
                json!({"id": id, "rules": "distance-wordle", "number_values": 4, "secret": secret})
            }
        };
        let secret = game.unwrap_or(&message)["secret"]
            .as_array()
            .unwrap()
            .clone();
        let is_perfect = random.u8(..60) == 0;
        let guess_at = |secret: &Value| match secret {
            _ if is_perfect => secret.clone(),
            Value::String(_) => json!(random.choice(symbols)),
            _ => json!(random.u8(..4)),
        };
        message["guess"] = secret.iter().map(guess_at).collect();
        message
    }
}

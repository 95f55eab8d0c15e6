//! One game's rules, written a second time from the manual.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;
use time::{Duration, OffsetDateTime};

use super::evidence::Stored;
use super::{deal, model};

/// The first valid copy of a guess.
pub struct Turn {
    pub sequence: u64,
    pub player: String,
    /// Its result's body.
    pub result: String,
    /// `None` in Distance Wordle.
    pub total: Option<i64>,
    pub is_solved: bool,
    /// Whether it came before the game's end.
    pub is_played: bool,
}

#[derive(Default)]
pub struct Game {
    /// Its settings and its secret.
    pub definition: Value,
    pub nonce: Value,
    /// The sequence of the command that created it.
    pub start: u64,
    /// In the log's order.
    pub turns: Vec<Turn>,
    pub funds: BTreeMap<String, u64>,
    pub disqualified: BTreeSet<String>,
    /// The sequence of each close and cancel.
    pub closes: Vec<u64>,
    /// The last sequence that counts, and `ended_by`.
    pub end: Option<(u64, &'static str)>,
    /// Whether it was unsettled at a loss or a restore.
    pub is_held: bool,
    pub is_settled: bool,
    /// The sequence of the command that had it forgotten.
    pub forgotten_at: Option<u64>,
    /// Where each id is in `turns`.
    ids: HashMap<String, usize>,
    /// How many guesses each player has played, the disqualified too.
    pub attempts: HashMap<String, u64>,
    /// The players who have played a 600.
    perfect: BTreeSet<String>,
    deadline: Option<OffsetDateTime>,
    is_cancelled: bool,
}

impl Game {
    pub fn new(definition: Value, nonce: Value, create: &Stored) -> Self {
        let mut game = Self {
            deadline: deal::time(&definition["ends_at"]),
            definition,
            nonce,
            start: create.sequence,
            ..Self::default()
        };
        if game.deadline.is_some_and(|it| it <= create.time) {
            game.end_at(create.sequence, "deadline");
        }
        game
    }

    /// Comes before each message of the log, whichever game that is for.
    pub fn pass_deadline(&mut self, message: &Stored) {
        if self.deadline.is_some_and(|it| it <= message.time) {
            self.end_at(message.sequence - 1, "deadline");
        }
    }

    /// Returns the body of the result to store, if there is one, or the code of the rejection.
    pub fn guess(
        &mut self,
        guess: &Value,
        message: &Stored,
    ) -> Result<Option<String>, &'static str> {
        let (id, player) = (text(&guess["id"]), text(&guess["player"]));
        let starts_at = deal::time(&self.definition["starts_at"]);
        let is_early = starts_at.is_some_and(|start| message.time < start);
        if self.forgotten_at.is_some() || is_early && self.turn(&id).is_none() {
            return Err("unknown_game");
        }
        let result = model::result(guess, &self.definition["secret"]).ok_or("invalid_guess")?;
        match self.turn(&id) {
            Some(first) if first.result == result => return Ok(None),
            Some(_) => return Err("id_conflict"),
            None => {}
        }
        let is_played = self.end.is_none();
        let used = self.attempts.get(&player).copied().unwrap_or(0);
        let is_wordle = self.definition["rules"] == "distance-wordle";
        let has_solved = || {
            self.turns
                .iter()
                .any(|it| it.player == player && it.is_solved)
        };
        if is_played && (Some(used) == self.number("max_attempts") || is_wordle && has_solved()) {
            return Err("no_attempts_left");
        }

        let score: Value = serde_json::from_str(&result).unwrap();
        let turn = Turn {
            sequence: message.sequence,
            player,
            result: result.clone(),
            total: score["total"].as_i64(),
            is_solved: score["solved"] == true,
            is_played,
        };
        if is_played {
            self.play(&turn, message);
        }
        self.ids.insert(id, self.turns.len());
        self.turns.push(turn);
        Ok((!self.is_blind()).then_some(result))
    }

    fn play(&mut self, turn: &Turn, message: &Stored) {
        let had_quorum = self.has_quorum();
        *self.attempts.entry(turn.player.clone()).or_default() += 1;
        if turn.total == Some(600) && !self.is_blind() {
            self.perfect.insert(turn.player.clone());
        }
        if !self.has_quorum() {
            return;
        }
        if !had_quorum && let Some(seconds) = self.number("duration") {
            let time_is_up = message.time + Duration::seconds(seconds as i64);
            self.deadline = self.deadline.into_iter().chain([time_is_up]).min();
        }
        if !self.perfect.is_subset(&self.disqualified) {
            self.end_at(message.sequence, "solved");
        }
    }

    /// A command that is refused, or that has been carried out before, changes nothing.
    pub fn command(&mut self, name: &str, request: &Value, message: &Stored) {
        if matches!(name, "close" | "cancel") {
            self.closes.push(message.sequence);
        }
        match name {
            "forget" if self.is_settled => {
                self.forgotten_at.get_or_insert(message.sequence);
            }
            _ if self.is_settled => {}
            "fund" if self.end.is_none() => {
                let amount = request["amount"].as_u64().unwrap();
                self.funds.entry(text(&request["id"])).or_insert(amount);
            }
            "hold" => self.is_held = true,
            "close" => self.end_at(message.sequence, "close"),
            "cancel" => {
                self.end_at(message.sequence, "close");
                (self.is_cancelled, self.is_settled) = (true, true);
            }
            "disqualify" => drop(self.disqualified.insert(text(&request["player"]))),
            "settle" if self.end.is_some() => {
                self.is_settled = !self.is_held || request["force"] == true;
            }
            _ => {}
        }
    }

    /// An end never moves.
    fn end_at(&mut self, sequence: u64, by: &'static str) {
        if self.end.is_none() {
            self.end = Some((sequence, by));
            self.is_settled = !self.is_held && self.definition["review"] != true;
        }
    }

    pub fn turn(&self, id: &str) -> Option<&Turn> {
        Some(&self.turns[*self.ids.get(id)?])
    }

    pub fn counts(&self, turn: &Turn) -> bool {
        turn.is_played && !self.disqualified.contains(&turn.player)
    }

    pub fn is_blind(&self) -> bool {
        self.definition["type"] == "blind"
    }

    pub fn reveals_its_secret(&self) -> bool {
        self.is_blind() || self.definition["reveal"] == true
    }

    pub fn pool(&self) -> u64 {
        let played: u64 = self.attempts.values().sum();
        let from_guesses = self.number("pool_per_guess").unwrap_or(0) * played;
        self.number("pool").unwrap() + self.funds.values().sum::<u64>() + from_guesses
    }

    /// Why it pays nobody, once it has settled.
    pub fn void(&self) -> Option<&'static str> {
        let has_too_few = self.number("min_players").is_some() && !self.has_quorum();
        let too_few = has_too_few.then_some("too_few_players");
        self.is_cancelled.then_some("cancelled").or(too_few)
    }

    fn has_quorum(&self) -> bool {
        self.attempts.len() as u64 >= self.number("min_players").unwrap_or(1)
    }

    pub fn number(&self, setting: &str) -> Option<u64> {
        self.definition[setting].as_u64()
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

//! Reads the log from its start, one message at a time, and notes what each guess deserves.

use std::collections::BTreeMap;

use serde_json::Value;
use time::OffsetDateTime;

use super::deal;
use super::evidence::Stored;
use super::game::Game;
use super::model;

/// What the streams must hold for one guess.
#[derive(Debug)]
pub enum Deserved {
    /// The result's subject and its exact bytes.
    Result {
        subject: String,
        body: String,
    },
    Rejection(&'static str),
    /// It repeats an earlier guess in its game, or its game is blind.
    Nothing,
}

#[derive(Default)]
pub struct Replay {
    /// Each guess's game and outcome, by sequence.
    pub guesses: BTreeMap<u64, (Option<String>, Deserved)>,
    pub games: BTreeMap<String, Game>,
    /// The ids of the games that have yet to settle.
    unsettled: Vec<String>,
}

/// Keeps games from paying after a loss. It acts at an earlier place than its own.
struct Hold {
    sequence: u64,
    after: u64,
    lost_at: Option<OffsetDateTime>,
}

impl Replay {
    pub fn of(log: &[Stored]) -> Self {
        let holds = Vec::from_iter(log.iter().filter_map(Hold::read));
        let mut replay = Self::default();
        let mut previous = 0;
        for message in log {
            let begins = |hold: &Hold| (previous..message.sequence).contains(&hold.after);
            let Self {
                games, unsettled, ..
            } = &mut replay;
            unsettled.retain(|id| !games[id].is_settled);
            for id in unsettled {
                let game = games.get_mut(id).unwrap();
                game.is_held |= holds.iter().any(begins);
                game.pass_deadline(message);
            }
            match input(message) {
                Some(input) => replay.command(&input["command"], message, &holds),
                None => replay.guess(message),
            }
            previous = message.sequence;
        }
        replay
    }

    fn guess(&mut self, message: &Stored) {
        let guess: Value = serde_json::from_slice(&message.body).unwrap_or_default();
        let game = guess["game"].as_str();
        let outcome = match game.map(|id| self.games.get_mut(id)) {
            _ if guess.is_null() => Err("malformed"),
            None => model::result(&guess, &guess["secret"])
                .map(Some)
                .ok_or("invalid_guess"),
            Some(None) => Err("unknown_game"),
            Some(Some(game)) => game.guess(&guess, message),
        };
        let deserved = match outcome {
            Ok(Some(body)) => {
                let id = guess["id"].as_str().unwrap();
                let subject = format!("scoring.results.{}.{id}", game.unwrap_or("_"));
                Deserved::Result { subject, body }
            }
            Ok(None) => Deserved::Nothing,
            Err(code) => Deserved::Rejection(code),
        };
        let game = game.map(str::to_owned);
        self.guesses.insert(message.sequence, (game, deserved));
    }

    /// A command is an object with one field, which names it. A tick has none.
    fn command(&mut self, command: &Value, message: &Stored, holds: &[Hold]) {
        let Some((name, request)) = command.as_object().and_then(|it| it.iter().next()) else {
            return;
        };
        if name == "create" {
            return self.create(request, message, holds);
        }
        let id = message.subject.rsplit('.').next().unwrap();
        if let Some(game) = self.games.get_mut(id) {
            game.command(name, request, message);
        }
    }

    fn create(&mut self, request: &Value, message: &Stored, holds: &[Hold]) {
        let (asked, drawn) = (&request[0], &request[1]);
        let id = asked["settings"]["id"].as_str().unwrap();
        if self.games.contains_key(id) {
            return;
        }
        let mut definition = asked["settings"].clone();
        definition["secret"] = match &asked["secret"] {
            Value::Null => drawn["secret"].clone(),
            given => given.clone(),
        };
        definition["reveal"] = asked["reveal"]
            .as_bool()
            .unwrap_or(asked["secret"].is_null())
            .into();
        let may_have_lost_guesses = |hold: &Hold| {
            let is_between = hold.after < message.sequence && message.sequence < hold.sequence;
            is_between && Some(message.time) <= hold.lost_at
        };
        let mut game = Game::new(definition, drawn["nonce"].clone(), message);
        game.is_held = !game.is_settled && holds.iter().any(may_have_lost_guesses);
        self.games.insert(id.to_owned(), game);
        self.unsettled.push(id.to_owned());
    }
}

impl Hold {
    fn read(message: &Stored) -> Option<Self> {
        let hold = &input(message)?["hold"];
        Some(Self {
            sequence: message.sequence,
            after: hold["after"].as_u64()?,
            lost_at: deal::time(&hold["lost_at"]),
        })
    }
}

/// What a worker has appended, or `None` for a guess.
pub fn input(message: &Stored) -> Option<Value> {
    let is_command = message.subject.starts_with("scoring.commands.");
    is_command.then(|| message.json()["input"].take())
}

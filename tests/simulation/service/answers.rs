//! What the service has been told, which is held to the replay once the run is over.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::judge::checker::Excused;
use crate::judge::evidence::Evidence;
use crate::judge::replay::{Deserved, Replay};

#[derive(Default)]
pub struct Answers {
    /// Each `guess` call's body, with its reply.
    pub calls: RefCell<Vec<(String, Value)>>,
    /// The boards that said that their game had settled.
    pub final_boards: RefCell<Vec<Value>>,
    /// The entries that said that they were final, by game.
    pub final_entries: RefCell<BTreeMap<String, Vec<Value>>>,
    /// How many guesses each game's history has at the end.
    totals: RefCell<BTreeMap<String, Value>>,
}

impl Answers {
    pub fn note_entries(&self, game: &str, entries: &Value) {
        let entries = entries.as_array().into_iter().flatten();
        let mut noted = self.final_entries.borrow_mut();
        let of_game = noted.entry(game.to_owned()).or_default();
        of_game.extend(entries.filter(|entry| entry["final"] == true).cloned());
    }

    /// Of a game that gets no more guesses.
    pub fn note_history(&self, game: &str, history: &Value) {
        self.note_entries(game, &history["guesses"]);
        let total = history["total"].clone();
        self.totals.borrow_mut().insert(game.to_owned(), total);
    }

    /// No answer binds a log that has gone back.
    pub fn clear(&self) {
        self.calls.take();
        self.final_boards.take();
        self.final_entries.take();
    }

    pub fn check(&self, evidence: &Evidence, replay: &Replay, excused: &Excused) -> Vec<String> {
        let mut wrong = Vec::new();
        for (guess, reply) in self.calls.take() {
            let copies = evidence
                .guesses
                .iter()
                .filter(|it| it.body == guess.as_bytes());
            let mut deserved = copies.map(|copy| (copy.sequence, &replay.guesses[&copy.sequence]));
            let explains = |(sequence, (game, deserved)): (u64, &(Option<String>, Deserved))| {
                let code = reply["error"]["code"].as_str();
                excused.guesses.contains(&sequence)
                    || game
                        .as_ref()
                        .is_some_and(|game| excused.games.contains(game))
                    || match deserved {
                        Deserved::Rejection(deserved) => code == Some(deserved),
                        _ => code.is_none() || game.is_none() && code == Some("id_conflict"),
                    }
            };
            if !deserved.any(explains) {
                wrong.push(format!("{guess} got {reply}"));
            }
        }
        for board in self.final_boards.take() {
            let game = board["game"].as_str().unwrap();
            if board != evidence.boards[game] && !excused.games.contains(game) {
                wrong.push(format!("a final board changed from {board}"));
            }
        }
        for (id, total) in self.totals.take() {
            let game = replay.games.get(&id).filter(|it| it.forgotten_at.is_none());
            let played = game.filter(|_| !excused.games.contains(&id));
            if let Some(turns) = played.map(|it| it.turns.len()).filter(|&it| total != it) {
                wrong.push(format!("game {id} has {total} guesses, not {turns}"));
            }
        }
        let as_violation = |what| format!("wrong: {what}");
        wrong.into_iter().map(as_violation).collect()
    }
}

//! Holds what the streams contain to the guarantees.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::evidence::{Evidence, Stored};
use super::model::{self, Expected};
use super::referee;
use super::turns::Turn;

/// Each violation starts with its kind: `lost`, `doubled`, `wrong`, `orphaned` or `mispaid`.
pub fn check(evidence: &Evidence) -> Vec<String> {
    check_except(evidence, &Excused::default())
}

/// What a power loss or an expiry has put beyond judging.
#[derive(Default)]
pub struct Excused {
    /// By sequence.
    pub guesses: BTreeSet<u64>,
    pub games: BTreeSet<String>,
    /// Games that have no final board, and are judged by their settlements alone.
    pub boards: BTreeSet<String>,
}

pub fn check_except(evidence: &Evidence, excused: &Excused) -> Vec<String> {
    assert!(!evidence.confirmed.is_empty(), "nothing was published");
    let mut checker = Checker {
        evidence,
        results: BTreeMap::new(),
        unclaimed_results: BTreeMap::new(),
        unclaimed_rejections: BTreeMap::new(),
        turns: BTreeMap::new(),
        violations: Vec::new(),
    };
    checker.check_confirmed_guesses_are_kept();
    checker.index_results();
    checker.index_rejections();
    // Copies whose confirmation was lost are stored too, and are held to the same standard.
    for guess in &evidence.guesses {
        if excused.guesses.contains(&guess.sequence) {
            checker.unclaimed_rejections.remove(&guess.sequence);
        } else {
            checker.check_outcome(guess);
        }
    }
    checker.check_nothing_else_is_stored();
    checker.check_games(excused);
    checker.violations
}

pub fn count(violations: &[String], kind: &str) -> usize {
    violations
        .iter()
        .filter(|violation| violation.starts_with(kind))
        .count()
}

struct Checker<'a> {
    evidence: &'a Evidence,
    /// By subject.
    results: BTreeMap<&'a str, &'a Stored>,
    /// The results that have yet to be matched to the guess that they name, by subject.
    unclaimed_results: BTreeMap<&'a str, u64>,
    /// The codes of the rejections that have yet to be matched, by their guess's sequence.
    unclaimed_rejections: BTreeMap<u64, String>,
    /// By game.
    turns: BTreeMap<String, Vec<Turn>>,
    violations: Vec<String>,
}

impl Checker<'_> {
    fn report(&mut self, kind: &str, what: String) {
        self.violations.push(format!("{kind}: {what}"));
    }

    fn check_confirmed_guesses_are_kept(&mut self) {
        for (&sequence, payload) in &self.evidence.confirmed {
            let kept = self.evidence.guess(sequence);
            if kept.is_none_or(|kept| kept.body != payload.as_bytes()) {
                self.report(
                    "lost",
                    format!("the broker confirmed guess {sequence} and does not have it"),
                );
            }
        }
    }

    fn index_results(&mut self) {
        for result in &self.evidence.results {
            self.unclaimed_results
                .insert(&result.subject, result.answers());
            if self.results.insert(&result.subject, result).is_some() {
                self.report("doubled", format!("{} has a second result", result.subject));
            }
        }
    }

    fn index_rejections(&mut self) {
        for rejection in &self.evidence.rejections {
            let sequence = rejection.answers();
            if !describes(rejection, self.evidence.guess(sequence)) {
                self.report(
                    "wrong",
                    format!("{} does not describe guess {sequence}", rejection.subject),
                );
            }
            let code = rejection.json()["code"].as_str().unwrap().to_owned();
            if self.unclaimed_rejections.insert(sequence, code).is_some() {
                self.report(
                    "doubled",
                    format!("guess {sequence} has a second rejection"),
                );
            }
        }
    }

    fn check_outcome(&mut self, guess: &Stored) {
        let sequence = guess.sequence;
        let deserved = match model::expect(guess, &self.evidence.games) {
            Expected::Rejection(code) => Some(code),
            Expected::Result { subject, body } => match self.results.get(&*subject) {
                None => return self.report("lost", format!("guess {sequence} has no result")),
                // Either of two guesses under one id may win, and the other is then a conflict.
                Some(result) if result.body != body.as_bytes() => Some("id_conflict"),
                Some(&result) => {
                    self.claim(result, guess);
                    None
                }
            },
        };
        let rejection = self.unclaimed_rejections.remove(&sequence);
        match (deserved, rejection.as_deref()) {
            (deserved, got) if deserved == got => {}
            (Some(code), None) => self.report("lost", format!("guess {sequence} has no {code}")),
            (deserved, got) => self.report(
                "wrong",
                format!("guess {sequence} got {got:?}, not {deserved:?}"),
            ),
        }
    }

    /// `guess` is one of the copies that `result` is right for.
    fn claim(&mut self, result: &Stored, guess: &Stored) {
        let (sequence, time) = (guess.sequence, guess.time);
        if result.answers() == sequence {
            self.unclaimed_results.remove(&*result.subject);
        }
        let mut result = result.json();
        // The soak has a million of these in memory, and the referee needs only the total.
        result.as_object_mut().unwrap().remove("positions");
        if let Some(game) = result["game"].as_str() {
            let turns = self.turns.entry(game.to_owned()).or_default();
            turns.push(Turn {
                sequence,
                time,
                result,
            });
        }
    }

    fn check_nothing_else_is_stored(&mut self) {
        for (subject, sequence) in std::mem::take(&mut self.unclaimed_results) {
            self.report("orphaned", format!("{subject} is not guess {sequence}'s"));
        }
        for sequence in std::mem::take(&mut self.unclaimed_rejections).into_keys() {
            self.report(
                "orphaned",
                format!("there is no guess {sequence} to reject"),
            );
        }
    }

    fn check_games(&mut self, excused: &Excused) {
        assert!(
            !self.turns.is_empty() || !excused.games.is_empty(),
            "no game was played"
        );
        let Evidence {
            games, settlements, ..
        } = self.evidence;
        for (id, game) in games.iter().filter(|(id, _)| !excused.games.contains(*id)) {
            let turns = self.turns.get(id).map_or(&[][..], Vec::as_slice);
            let board = (!excused.boards.contains(id)).then(|| &self.evidence.boards[id]);
            if let Some(difference) = referee::judge(self.evidence, game, turns, board) {
                self.report("mispaid", format!("game {id} {difference}"));
            }
        }
        if settlements.len() > games.len() {
            let (games, settlements) = (games.len(), settlements.len());
            self.report(
                "doubled",
                format!("{games} games have {settlements} settlements"),
            );
        }
    }
}

/// Whether a rejection is filed under its guess's ids, and repeats them and its sequence.
fn describes(rejection: &Stored, guess: Option<&Stored>) -> bool {
    let guess: Value = guess
        .and_then(|guess| serde_json::from_slice(&guess.body).ok())
        .unwrap_or_default();
    let game = guess["game"].as_str().unwrap_or("_");
    let id = guess["id"].as_str().unwrap_or("_");
    let body = rejection.json();
    rejection
        .subject
        .starts_with(&format!("scoring.rejected.{game}.{id}."))
        && body["sequence"] == rejection.answers()
        && body["game"] == guess["game"]
        && body["id"] == guess["id"]
}

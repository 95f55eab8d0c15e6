//! Holds what the streams contain to the guarantees.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::evidence::{Evidence, Stored};
use super::replay::{Deserved, Replay};
use super::{requests, settlement};

/// Each violation starts with its kind: `lost`, `doubled`, `wrong`, `orphaned` or `mispaid`.
pub fn check(evidence: &Evidence) -> Vec<String> {
    check_except(evidence, &Excused::default())
}

/// What has been removed from the streams, on purpose or by a loss.
#[derive(Default)]
pub struct Excused {
    /// Guesses whose outcomes are not judged, by sequence.
    pub guesses: BTreeSet<u64>,
    /// Games of which the log has lost a message. Nothing of them is judged.
    pub games: BTreeSet<String>,
    /// Games whose results and rejections may be gone. Those that are there must be right.
    pub archived: BTreeSet<String>,
}

pub fn check_except(evidence: &Evidence, excused: &Excused) -> Vec<String> {
    assert!(!evidence.confirmed.is_empty(), "nothing was published");
    let replay = Replay::of(&evidence.guesses);
    let mut checker = Checker {
        evidence,
        excused,
        results: BTreeMap::new(),
        unclaimed_results: BTreeMap::new(),
        unclaimed_rejections: BTreeMap::new(),
        violations: Vec::new(),
    };
    checker.check_confirmed_guesses_are_kept();
    checker.index_results();
    checker.index_rejections();
    // Copies whose confirmation was lost are stored too, and are held to the same standard.
    for (&sequence, (game, deserved)) in &replay.guesses {
        checker.check_outcome(sequence, game.as_deref(), deserved);
    }
    checker.check_nothing_else_is_stored();
    checker.check_games(&replay);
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
    excused: &'a Excused,
    /// By subject.
    results: BTreeMap<&'a str, &'a Stored>,
    /// The results that have yet to be matched to the guess that they name, by subject.
    unclaimed_results: BTreeMap<&'a str, u64>,
    /// The codes of the rejections that have yet to be matched, by their guess's sequence.
    unclaimed_rejections: BTreeMap<u64, String>,
    violations: Vec<String>,
}

impl<'a> Checker<'a> {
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

    fn check_outcome(&mut self, sequence: u64, game: Option<&str>, deserved: &Deserved) {
        let rejection = self.unclaimed_rejections.remove(&sequence);
        let is_in = |games: &BTreeSet<String>| game.is_some_and(|game| games.contains(game));
        if self.excused.guesses.contains(&sequence) || is_in(&self.excused.games) {
            return;
        }
        let may_be_gone = is_in(&self.excused.archived);
        let code = match deserved {
            Deserved::Nothing => None,
            Deserved::Rejection(code) => Some(*code),
            Deserved::Result { subject, body } => match self.results.get(&**subject) {
                None if may_be_gone => None,
                None => return self.report("lost", format!("guess {sequence} has no result")),
                Some(result) if result.body == body.as_bytes() => {
                    if result.answers() == sequence {
                        self.unclaimed_results.remove(&**subject);
                    }
                    None
                }
                // Of two self-contained guesses under one id, the result stored first stands.
                Some(_) if game.is_none() => Some("id_conflict"),
                Some(_) => return self.report("wrong", format!("{subject} is not {body}")),
            },
        };
        match (code, rejection.as_deref()) {
            (deserved, got) if deserved == got => {}
            (Some(_), None) if may_be_gone => {}
            (Some(code), None) => self.report("lost", format!("guess {sequence} has no {code}")),
            (deserved, got) => self.report(
                "wrong",
                format!("guess {sequence} got {got:?}, not {deserved:?}"),
            ),
        }
    }

    /// This also finds a result that names a later copy, or that gives a blind game away.
    fn check_nothing_else_is_stored(&mut self) {
        for (subject, sequence) in std::mem::take(&mut self.unclaimed_results) {
            let game = subject.split('.').nth(2).unwrap();
            if !self.excused.games.contains(game) && !self.excused.guesses.contains(&sequence) {
                self.report("orphaned", format!("{subject} is not guess {sequence}'s"));
            }
        }
        for sequence in std::mem::take(&mut self.unclaimed_rejections).into_keys() {
            self.report(
                "orphaned",
                format!("there is no guess {sequence} to reject"),
            );
        }
    }

    fn check_games(&mut self, replay: &Replay) {
        let Evidence {
            games,
            boards,
            final_entries,
            ..
        } = self.evidence;
        let is_played = replay.games.values().any(|game| !game.turns.is_empty());
        assert!(
            is_played || !self.excused.games.is_empty(),
            "no game was played"
        );
        let settlements = self.index_settlements(replay);
        for (id, dealt) in games {
            if self.excused.games.contains(id) {
                continue;
            }
            let Some(game) = replay.games.get(id) else {
                self.report("lost", format!("the log does not create game {id}"));
                continue;
            };
            if let Some(request) = requests::not_borne_out(dealt, game) {
                self.report("lost", format!("in game {id}, the log lacks {request}"));
            }
            let difference = match settlements.get(&**id) {
                Some(stored) => settlement::difference(game, &stored.json(), &boards[id]),
                None => Some("has no settlement".to_owned()),
            };
            if let Some(difference) = difference {
                self.report("mispaid", format!("game {id} {difference}"));
            }
            let mut entries = final_entries.get(id).into_iter().flatten();
            if let Some(entry) = entries.find(|entry| !settlement::is_right(game, entry)) {
                self.report("mispaid", format!("game {id} had a wrong entry {entry}"));
            }
        }
    }

    /// By game.
    fn index_settlements(&mut self, replay: &Replay) -> BTreeMap<&'a str, &'a Stored> {
        let mut settlements = BTreeMap::new();
        for stored in &self.evidence.settlements {
            let id = stored.subject.rsplit('.').next().unwrap();
            if settlements.insert(id, stored).is_some() {
                self.report("doubled", format!("game {id} has a second settlement"));
            }
            if !replay.games.contains_key(id) && !self.excused.games.contains(id) {
                self.report("orphaned", format!("there is no game {id} to settle"));
            }
        }
        settlements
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

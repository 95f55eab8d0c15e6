//! Works an exported game out again from its secret and its guesses, and names what differs.
//!
//! It goes through the same scoring, fold and payout as the workers do.

use std::collections::HashSet;

use scoring::fold::Play;
use scoring_client::{
    Attempt, Definition, EndedBy, Game, GameType, Guess, GuessId, NotCounted, Reading, Row,
    RuleSet, Scored, Settlement, State, to_json,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::entry;
use super::export::{self, Head};
use super::final_result::FinalResult;
use super::record::{self, Record};
use super::registered::Registered;
use super::standings::{self, Standings};
use super::{mark, rewind};

/// A settlement leaves payouts to the board only if they do not fit in a message. So many bytes do.
const SHORTEST_CUT_LIST: usize = 8 << 10;

/// Something that an export says, and that does not follow from the rest of it.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// Such as `guess g7` or `settlement`.
    pub part: String,
    pub field: String,
    pub stated: Value,
    pub worked_out: Value,
}

pub struct Verifier {
    head: Head,
    record: Record,
    game: Registered,
    standings: Standings,
    claims: Vec<Claim>,
    ids: HashSet<GuessId>,
    rows: Vec<Row>,
    /// Whether anybody had the secret by the end, even a player who is disqualified.
    was_solved: bool,
    differences: Differences,
}

/// What an export says of one guess. The fold can judge that only once it has them all.
struct Claim {
    id: GuessId,
    place: u64,
    counted: bool,
    reason: Option<NotCounted>,
}

#[derive(Default)]
struct Differences(Vec<Difference>);

impl Verifier {
    /// Fails, with the reason, if there is nothing to work from.
    pub fn new(head: Head) -> Result<Self, String> {
        if head.format > export::FORMAT {
            return Err(format!(
                "it has format {}, from a later release",
                head.format
            ));
        }
        check_definition(&head)?;
        let record = Record::from_export(&head).ok_or("its game has not ended")?;
        let game = Registered::new(&record)
            .map_err(|problem| format!("its secret does not suit its rules: {problem}"))?;
        Ok(Self {
            standings: Standings::new(&record),
            claims: Vec::new(),
            ids: HashSet::new(),
            rows: Vec::new(),
            was_solved: false,
            differences: Differences::default(),
            head,
            record,
            game,
        })
    }

    pub fn add_guess(&mut self, guess: &Attempt) {
        let part = format!("guess {}", guess.id);
        if !self.ids.insert(guess.id.clone()) {
            self.differences.note(&part, "times in the game", 2, 1);
            return;
        }
        let Some(result) = self.score(guess) else {
            self.differences
                .note(&part, "guess", &guess.guess, "not valid in this game");
            return;
        };
        self.differences
            .compare(&part, "result", &guess.result, &result);
        self.check_time(&part, guess);
        let Some((player, earned)) = standings::read_result(&result.body()) else {
            return;
        };
        let place = self.place_of(guess);
        self.check_place(&part, place);
        let is_within_end = self
            .record
            .end_place()
            .is_some_and(|end| place <= end.sequence);
        self.was_solved |= is_within_end && result.score.solved();
        self.standings.count(Play {
            serial: self.claims.len() as u64,
            place,
            stamp: guess.at.map(mark::stamp_at),
            player,
            earned,
        });
        self.claims.push(Claim {
            id: guess.id.clone(),
            place,
            counted: guess.counted,
            reason: guess.reason,
        });
    }

    pub fn add_row(&mut self, row: Row) {
        self.rows.push(row);
    }

    pub fn finish(mut self, settlement: &Settlement) -> Vec<Difference> {
        // An end stays when a player whose guess brought it about is disqualified afterwards.
        let game = &self.head.game;
        let may_have_stayed = self.was_solved && !game.disqualified.is_empty();
        if let Some(end) = self.record.end.as_mut().filter(|_| may_have_stayed) {
            end.by = game.ended_by.unwrap_or(end.by);
        }
        self.standings.catch_up(&self.record);
        let due = FinalResult::of(&self.record, &self.standings);
        let due = due.expect("a record from an export has an end");
        self.check_claims();
        self.check_game(&due.settlement);
        for rank in 0..self.rows.len().max(due.rows.len()) {
            let part = format!("board row {}", rank + 1);
            self.differences
                .compare(&part, "", &self.rows.get(rank), &due.rows.get(rank));
        }
        let may_be_cut = to_json(&due.settlement.payouts).len() > SHORTEST_CUT_LIST;
        if !(may_be_cut && record::is_same(settlement, &due.settlement)) {
            self.differences
                .compare("settlement", "", settlement, &due.settlement);
        }
        self.differences.0
    }

    /// The first release read a few guesses otherwise, and its results stand.
    fn score(&self, guess: &Attempt) -> Option<Scored> {
        let game = self.record.id();
        let message =
            json!({"id": guess.id, "game": game, "player": guess.player, "guess": guess.guess});
        let message = to_json(&message);
        let score = |reading| {
            let guess = Guess::parse_as(&message, reading).ok()?;
            guess.score(Some(self.game.rules(reading))).ok()
        };
        let current = score(Reading::Current);
        if current == guess.result {
            return current;
        }
        let as_stated = |result: &Scored| guess.result.as_ref() == Some(result);
        score(Reading::Verbatim).filter(as_stated).or(current)
    }

    fn place_of(&self, guess: &Attempt) -> u64 {
        let stamp = guess.at.map_or(0, mark::stamp_at);
        rewind::place(&self.record.rewinds, guess.sequence, stamp)
    }

    fn check_place(&mut self, part: &str, place: u64) {
        if self
            .claims
            .last()
            .is_some_and(|before| before.place >= place)
        {
            self.differences
                .note(part, "after the guess before it", true, false);
        }
        // A game that has lost something may have results from before it was created again.
        if place <= self.record.start() && !self.record.rulings.incomplete {
            self.differences.note(part, "after the start", true, false);
        }
    }

    /// The end is a sequence, so this sees to it that it falls where the deadline does.
    fn check_time(&mut self, part: &str, guess: &Attempt) {
        let (Some(at), Some(deadline), Some(end)) =
            (guess.at, self.record.deadline(), self.record.end)
        else {
            return;
        };
        let (is_in_time, is_within_end) = (at < deadline, guess.sequence <= end.sequence);
        let may_end_early = end.by != EndedBy::Deadline || self.record.rulings.incomplete;
        let is_explained = !self.record.rewinds.is_empty() || is_in_time && may_end_early;
        if is_in_time != is_within_end && !is_explained {
            self.differences
                .note(part, "before the end", is_within_end, is_in_time);
        }
    }

    fn check_claims(&mut self) {
        for (serial, claim) in (0..).zip(&self.claims) {
            let Some((_, verdict)) = self.standings.fold().find(serial, claim.place) else {
                continue;
            };
            let reason = entry::reason(verdict);
            let stated = json!({"counted": claim.counted, "reason": claim.reason});
            let due = json!({"counted": reason.is_none(), "reason": reason});
            self.differences
                .compare(&format!("guess {}", claim.id), "", &stated, &due);
        }
    }

    fn check_game(&mut self, settlement: &Settlement) {
        let mut due: Game = self.head.game.clone();
        due.reveal = self.record.reveal();
        due.commitment = due.reveal.as_ref().map(|it| it.commitment.clone());
        if due.settings.kind == GameType::Blind && due.commitment.is_none() {
            self.differences
                .note("game", "has its commitment", false, true);
        }
        due.state = State::Settled;
        due.end_sequence = Some(settlement.end_sequence);
        due.ended_by = Some(settlement.ended_by);
        due.void = settlement.void;
        if self.record.rewinds.is_empty() && !self.record.rulings.incomplete {
            due.closes_at = self.standings.closes_at(&self.record);
        }
        self.differences.compare("game", "", &self.head.game, &due);
        self.differences
            .compare("game", "guesses", &self.head.guesses, &self.ids.len());
    }
}

/// The fold relies on the limits that every game is created within.
fn check_definition(head: &Head) -> Result<(), String> {
    let mut definition = json!(head.game.settings);
    let pool = head
        .game
        .settings
        .pool
        .saturating_add(head.game.funded.unwrap_or(0));
    definition["pool"] = pool.into();
    // The secret and the keyboard are judged apart, as the first release read some otherwise.
    if head.game.settings.rules == RuleSet::Codemojex {
        definition["secret"] = "ABCDEF".into();
        definition["keyboard"] = Value::Null;
    }
    // The first release also took an unset time for a deadline.
    if head
        .game
        .settings
        .ends_at
        .is_some_and(|at| at.year() < 2000)
    {
        definition["ends_at"] = Value::Null;
    }
    let parsed = Definition::parse(&to_json(&definition));
    parsed
        .map(drop)
        .map_err(|problem| format!("its game is not valid: {problem}"))
}

impl Differences {
    fn note(&mut self, part: &str, field: &str, stated: impl Serialize, due: impl Serialize) {
        self.0.push(Difference {
            part: part.to_owned(),
            field: field.to_owned(),
            stated: json!(stated),
            worked_out: json!(due),
        });
    }

    fn compare(&mut self, part: &str, field: &str, stated: &impl Serialize, due: &impl Serialize) {
        self.compare_values(part, field, &json!(stated), &json!(due));
    }

    /// Goes into objects and lists, to name the very values that differ.
    fn compare_values(&mut self, part: &str, field: &str, stated: &Value, due: &Value) {
        let within = |name: &str| match field {
            "" => name.to_owned(),
            _ => format!("{field}.{name}"),
        };
        match (stated, due) {
            _ if stated == due => {}
            (Value::Object(ours), Value::Object(theirs)) => {
                let only_due = theirs.keys().filter(|name| !ours.contains_key(*name));
                for name in ours.keys().chain(only_due) {
                    self.compare_values(part, &within(name), &stated[name], &due[name]);
                }
            }
            (Value::Array(ours), Value::Array(theirs)) => {
                for at in 0..ours.len().max(theirs.len()) {
                    self.compare_values(part, &within(&at.to_string()), &stated[at], &due[at]);
                }
            }
            _ => self.note(part, field, stated, due),
        }
    }
}

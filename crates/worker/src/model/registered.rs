//! What the pipeline keeps of a game.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use scoring_client::{GameId, Player, Reading, Rejection, Rules, Scored, Stream};

use super::archive::Archive;
use super::mark;
use super::record::Record;

/// How many players of a gathering game are remembered. Any other is flagged with each guess.
const REMEMBERED_PLAYERS: usize = 64;

/// What scoring a guess needs to know of its game.
pub struct Registered {
    pub id: GameId,
    rules: Rules,
    /// Only a game that the first release stored with invisible characters has these.
    verbatim_rules: Option<Box<Rules>>,
    /// Where its results go.
    pub stream: Stream,
    pub archive: Option<Archive>,
    start: u64,
    starts_at: Option<i64>,
    has_limits: bool,
    min_players: u64,
    /// The stamp from which guesses are late, as far as that is known.
    deadline: Cell<Option<i64>>,
    /// Whether a perfect guess could still end the game.
    awaits_solution: Cell<bool>,
    /// While the game is gathering, the players who have had a guess flagged by this worker.
    gathered: RefCell<Option<HashSet<Player>>>,
}

/// What a guess has to do to its game's record before it is acknowledged.
#[derive(Debug, PartialEq)]
pub enum Duty {
    End,
    /// It may end the game or start its clock. See [`course`](super::course).
    Flag,
}

impl Registered {
    pub fn new(record: &Record) -> Result<Self, Rejection> {
        let rules = record.rules()?;
        let verbatim_rules = record.verbatim_rules().ok().filter(|other| *other != rules);
        Ok(Self {
            id: record.id().clone(),
            rules,
            verbatim_rules: verbatim_rules.map(Box::new),
            stream: record.stream(),
            archive: record.archive.clone(),
            start: record.start(),
            starts_at: record.settings.starts_at.map(mark::stamp_at),
            has_limits: record.has_limits(),
            min_players: record.settings.min_players.unwrap_or(1),
            deadline: Cell::new(record.deadline().map(mark::stamp_at)),
            awaits_solution: Cell::new(record.ends_when_solved() && record.end.is_none()),
            gathered: RefCell::new(record.is_gathering().then(HashSet::new)),
        })
    }

    pub fn rules(&self, reading: Reading) -> &Rules {
        match &self.verbatim_rules {
            Some(rules) if reading == Reading::Verbatim => rules,
            _ => &self.rules,
        }
    }

    /// Whether even an ordinary guess may score otherwise in another reading.
    pub fn depends_on_reading(&self) -> bool {
        self.verbatim_rules.is_some()
    }

    /// Whether the game existed when the message at `sequence` was stored.
    pub fn existed_at(&self, sequence: u64) -> bool {
        sequence > self.start
    }

    /// If it has been forgotten, the guess stream's position at the time.
    pub fn forgotten_through(&self) -> Option<u64> {
        self.archive.as_ref()?.forgotten_through
    }

    pub fn was_forgotten_before(&self, sequence: u64) -> bool {
        self.forgotten_through().is_some_and(|last| last < sequence)
    }

    /// Whether its `starts_at` had come when a message got this stamp.
    pub fn had_started_at(&self, stamp: i64) -> bool {
        self.starts_at.is_none_or(|starts_at| stamp >= starts_at)
    }

    pub fn duty(&self, result: &Scored, stamp: i64) -> Option<Duty> {
        let may_end = result.score.solved() && self.awaits_solution.get();
        if !self.has_limits {
            return may_end.then_some(Duty::End);
        }
        // The settler is ending the game, and each flag would make it start again.
        if self
            .deadline
            .get()
            .is_some_and(|deadline| stamp >= deadline)
        {
            return None;
        }
        let is_newcomer = match (&*self.gathered.borrow(), &result.player) {
            (Some(gathered), Some(player)) => !gathered.contains(player),
            _ => false,
        };
        (may_end || is_newcomer).then_some(Duty::Flag)
    }

    /// Notes that a guess's flag is stored. Once enough players have one, the look that these ask
    /// for will find the quorum.
    pub fn note_flagged(&self, result: &Scored) {
        let mut gathered = self.gathered.borrow_mut();
        if let Some(players) = gathered.as_mut().filter(|it| it.len() < REMEMBERED_PLAYERS) {
            players.extend(result.player.clone());
        }
        gathered.take_if(|players| players.len() as u64 >= self.min_players);
    }

    /// Drops the duties that the game has outgrown. `record` is `None` if the game was deleted.
    pub fn heed(&self, record: Option<&Record>) {
        let deadline = record.and_then(Record::deadline);
        self.deadline.set(deadline.map(mark::stamp_at));
        if record.is_none_or(|record| record.end.is_some()) {
            self.awaits_solution.set(false);
        }
        if record.is_none_or(|record| !record.is_gathering()) {
            self.gathered.take();
        }
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::EndedBy;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::examples::{START, game, result, second, written};
    use crate::model::record::End;

    #[test]
    fn a_message_at_or_before_a_games_start_has_no_game() {
        let game = Registered::new(&game(json!({}))).unwrap();
        let existed = [START - 1, START, START + 1].map(|sequence| game.existed_at(sequence));
        assert_eq!(existed, [false, false, true]);
    }

    #[test]
    fn a_game_has_started_at_the_very_stamp_of_its_starts_at() {
        let game = Registered::new(&game(json!({"starts_at": written(second(5))}))).unwrap();
        let stamp = mark::stamp_at(second(5));
        assert!(game.had_started_at(stamp) && !game.had_started_at(stamp - 1));
    }

    #[test]
    fn a_perfect_guess_ends_an_open_game_or_is_flagged_where_it_may_not_count() {
        let duty = |record: &Record| {
            let perfect = result(record, "ada", "ABCDEF");
            Registered::new(record).unwrap().duty(&perfect, 0)
        };
        let mut classic = game(json!({}));
        assert_eq!(duty(&classic), Some(Duty::End));
        assert_eq!(duty(&game(json!({"max_attempts": 3}))), Some(Duty::Flag));
        assert_eq!(duty(&game(json!({"type": "blind"}))), None);
        let by = EndedBy::Close;
        classic.end = Some(End { sequence: 20, by });
        assert_eq!(duty(&classic), None);
    }

    #[test]
    fn a_guess_is_flagged_only_if_it_was_stamped_before_the_deadline() {
        let record = game(json!({"max_attempts": 1, "ends_at": written(second(5))}));
        let perfect = result(&record, "ada", "ABCDEF");
        let game = Registered::new(&record).unwrap();
        let deadline = mark::stamp_at(second(5));
        assert_eq!(game.duty(&perfect, deadline - 1), Some(Duty::Flag));
        assert_eq!(game.duty(&perfect, deadline), None);
    }

    #[test]
    fn each_player_is_flagged_once_until_there_are_enough() {
        let flagged = |settings: Value| {
            let record = game(settings);
            let game = Registered::new(&record).unwrap();
            ["ada", "ada", "bob", "cy"].map(|player| {
                let result = result(&record, player, "BACDEF");
                let duty = game.duty(&result, 0);
                duty.map(|_| game.note_flagged(&result)).is_some()
            })
        };
        assert_eq!(
            flagged(json!({"min_players": 2})),
            [true, false, true, false]
        );
        assert_eq!(flagged(json!({"duration": 9})), [true, false, false, false]);
        assert_eq!(
            flagged(json!({"min_players": 2, "type": "blind"})),
            [false; 4]
        );
    }
}

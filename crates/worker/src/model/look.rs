//! What the settler's look at a game's fold does to its [course](super::course).

use super::record::{End, Record};
use super::rewind;
use super::standings::Standings;
use scoring_client::EndedBy;

/// What a fold has shown for certain. A guess beyond the proof is left for a later look, as an
/// unscored one may come before it.
pub struct Look {
    proved_through: u64,
    quorum: Option<Quorum>,
    /// As a [place](rewind).
    solved_at: Option<u64>,
}

#[derive(Clone, Copy)]
struct Quorum {
    stamp: Option<i64>,
}

impl Look {
    /// `standings` have the result of every guess up to the sequence `proved_through`.
    pub fn at(record: &Record, standings: &Standings, proved_through: u64) -> Self {
        let last_proved = rewind::place_after(record.rewinds.len(), proved_through);
        let fold = standings.fold();
        let quorum = fold.quorum().filter(|guess| guess.place <= last_proved);
        Self {
            proved_through,
            quorum: quorum.map(|guess| Quorum { stamp: guess.stamp }),
            solved_at: fold.solved_at().filter(|&place| place <= last_proved),
        }
    }

    /// Whether the game turns out to have a clock running that its record does not know of.
    pub fn starts_clock_of(&self, record: &Record) -> bool {
        record.awaits_clock() && self.quorum.is_some()
    }

    pub fn apply_to(&self, record: &mut Record) {
        if let Some(quorum) = self.quorum {
            record.reach_quorum(quorum.stamp);
        }
        if let Some(sequence) = self.solved_at
            && record.end.is_none()
        {
            let by = EndedBy::Solved;
            record.end_at_place(End { sequence, by });
        }
        record.course.note_look(self.proved_through);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::examples::{Turn, game, second, written};

    /// The game after a look, with all of `turns` scored and the proof at `proved_through`.
    fn after_look(settings: Value, turns: &[Turn], proved_through: u64) -> Record {
        let mut record = game(settings);
        let standings = Standings::after(&record, turns);
        Look::at(&record, &standings, proved_through).apply_to(&mut record);
        record
    }

    const TURNS: [Turn; 3] = [
        (11, "ada", "ABCDEF"),
        (12, "ada", "BACDEF"),
        (14, "bob", "BACDEF"),
    ];

    #[test]
    fn the_clock_starts_with_the_quorum_once_no_earlier_guess_can_turn_up() {
        let room = json!({"type": "blind", "min_players": 2, "duration": 60});
        assert_eq!(after_look(room.clone(), &TURNS, 13).deadline(), None);
        assert_eq!(after_look(room, &TURNS, 14).deadline(), Some(second(74)));
    }

    #[test]
    fn the_clock_stops_at_ends_at_if_that_is_sooner() {
        let room = json!({"type": "blind", "duration": 60, "ends_at": written(second(30))});
        let view = after_look(room, &TURNS, 14).view();
        assert_eq!(view.closes_at, Some(second(30)));
    }

    #[test]
    fn a_perfect_guess_ends_the_game_with_the_last_player_that_it_needs() {
        let room = json!({"min_players": 2});
        assert_eq!(after_look(room.clone(), &TURNS, 13).end, None);
        let view = after_look(room, &TURNS, 14).view();
        assert_eq!(
            (view.end_sequence, view.ended_by),
            (Some(14), Some(EndedBy::Solved))
        );
    }

    #[test]
    fn a_perfect_guess_past_the_attempts_or_the_time_ends_nothing() {
        let turns = [(11, "ada", "BACDEF"), (19, "ada", "ABCDEF")];
        for room in [json!({"max_attempts": 1}), json!({"duration": 8})] {
            assert_eq!(after_look(room, &turns, 99).end, None);
        }
        assert!(after_look(json!({"duration": 9}), &turns, 99).end.is_some());
    }
}

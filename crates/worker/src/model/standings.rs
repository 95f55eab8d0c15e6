//! A game's board, folded from its stored results. Nothing is written per guess for a board, so
//! nothing can be counted twice.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use scoring::fold::Earned;
use scoring::fold::{Fold, Play};
use scoring_client::{EndedBy, Player, Row, Void};
use serde::Deserialize;
use time::OffsetDateTime;

use super::record::{End, Record};

/// Results are stored a little out of order, and the fold steps back for each that is late. Given
/// this many at a time, it steps back once for them all.
const BATCH: usize = 4096;

/// So many guesses take as much memory as a row: in the fold, and while they wait for it.
const GUESSES_PER_ROW: usize = 5;
const WAITING_PER_ROW: usize = 3;

pub struct Standings {
    fold: Fold<Player>,
    waiting: Vec<Play<Player>>,
    /// The end in the game's record, as a [place](super::rewind).
    recorded_end: Option<End>,
}

impl Standings {
    pub fn new(record: &Record) -> Self {
        Self {
            fold: Fold::new(record.terms()),
            waiting: Vec::new(),
            recorded_end: record.end_place(),
        }
    }

    /// Counts a result. It may not show before the next [`catch_up`](Self::catch_up).
    pub fn count(&mut self, play: Play<Player>) {
        self.waiting.push(play);
        if self.waiting.len() == BATCH {
            self.fold.add(self.waiting.drain(..));
        }
    }

    /// Moves guesses to the places of their earlier copies.
    pub fn correct(&mut self, earlier_copies: Vec<Play<Player>>) {
        self.fold.add_earlier_copies(earlier_copies);
    }

    /// Folds in all that has been counted, by the game's record as it is now.
    pub fn catch_up(&mut self, record: &Record) {
        self.fold.set_terms(record.terms());
        self.fold.add(std::mem::take(&mut self.waiting));
        self.recorded_end = record.end_place();
    }

    pub fn fold(&self) -> &Fold<Player> {
        &self.fold
    }

    /// The earliest end that is known so far, as a [place](super::rewind). A perfect guess may have
    /// come before the one in the record.
    pub fn end(&self) -> Option<End> {
        let by = EndedBy::Solved;
        let solved = self.fold.solved_at().map(|sequence| End { sequence, by });
        solved.or(self.recorded_end)
    }

    /// Why the game would pay nobody if it were decided now.
    pub fn void(&self, record: &Record) -> Option<Void> {
        let has_too_few = self.fold.players_needed() > 0;
        let unless_cancelled = has_too_few.then_some(Void::TooFewPlayers);
        record.rulings.void.or(unless_cancelled)
    }

    /// When a game with a `duration` ends, if the guesses so far have started its clock.
    pub fn closes_at(&self, record: &Record) -> Option<OffsetDateTime> {
        record.closing_time(self.fold.quorum()?.stamp?)
    }

    /// The pool so far.
    pub fn pool(&self, record: &Record) -> u64 {
        self.fold.pool(record.staked())
    }

    /// The memory that it takes, in rows.
    pub fn weight(&self) -> usize {
        self.fold.players()
            + self.fold.guesses(None) / GUESSES_PER_ROW
            + self.waiting.len() / WAITING_PER_ROW
    }

    /// The rows after the first `skip`.
    pub fn rows_from(&self, skip: usize) -> impl Iterator<Item = Row> {
        let ranks = skip as u64 + 1..;
        ranks
            .zip(self.fold.rows_from(skip))
            .map(|(rank, row)| Row::new(rank, row.player.clone(), row.score, row.attempts))
    }
}

/// How many of the games that are due should share one reading of all the results. `spans` says for
/// each how many guesses the stream has taken since its start, and is sorted.
///
/// For a game that is read alone, the server goes through its whole span and sends only the game's
/// own results. A shared reading sends everything, but only once.
pub fn how_many_to_read_together(spans: &[u64]) -> usize {
    // Each cost is in results sent.
    const TO_BEGIN_TOGETHER: i64 = 600;
    const TO_BEGIN_ALONE: i64 = 400;
    const SKIPPED_FOR_ONE_SENT: i64 = 32;

    let mut cost_alone = 0;
    let (mut best_count, mut best_saving) = (0, 0);
    for (count, &span) in (1..).zip(spans) {
        cost_alone += TO_BEGIN_ALONE + span as i64 / SKIPPED_FOR_ONE_SENT;
        let saving = cost_alone - (TO_BEGIN_TOGETHER + span as i64);
        if saving > best_saving {
            (best_count, best_saving) = (count, saving);
        }
    }
    best_count
}

/// How many of a board's `players` rows to skip, so that a page of `length` rows has a player in
/// its middle. `above` is how many rows are above that player's. Near either end of the board the
/// page stays full, and the player is off centre.
pub fn skip_to_centre(above: usize, length: usize, players: usize) -> usize {
    let last_full_page = players.saturating_sub(length);
    above.saturating_sub(length / 2).min(last_full_page)
}

/// Reads what a fold needs from a result's body: who guessed, and what they earned.
pub fn read_result(body: &[u8]) -> Option<(Player, Earned)> {
    let brief = match Brief::from_head(body) {
        Some(brief) => brief,
        None => serde_json::from_slice(body).ok()?,
    };
    let earned = match brief.total {
        Some(total) => Earned::Total(total),
        None => Earned::Turn {
            solved: brief.solved,
        },
    };
    Some((brief.player, earned))
}

#[derive(Deserialize)]
struct Brief {
    player: Player,
    total: Option<u16>,
    solved: bool,
}

impl Brief {
    /// A short cut for Codemojex. Four fifths of its result are the positions, which a board does
    /// not need. They come last, so this parses only what is before them.
    fn from_head(body: &[u8]) -> Option<Self> {
        static POSITIONS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#","positions":"#));
        let head = [&body[..POSITIONS.find(body)?], b"}"].concat();
        let brief: Self = serde_json::from_slice(&head).ok()?;
        brief.total.is_some().then_some(brief)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::examples::{Turn, game, result, second, wordle};
    use scoring_service::broker::mark;

    /// Its result's sequence is `serial`.
    fn play(record: &Record, serial: u64, (place, player, code): Turn) -> Play<Player> {
        let (player, earned) = read_result(&result(record, player, code).body()).unwrap();
        Play {
            serial,
            place,
            stamp: Some(mark::stamp_at(second(place as i64))),
            player,
            earned,
        }
    }

    impl Standings {
        /// The standings after these turns, which were scored in this order.
        pub fn after(record: &Record, turns: &[Turn]) -> Self {
            let mut standings = Self::new(record);
            for (serial, &turn) in (1..).zip(turns) {
                standings.count(play(record, serial, turn));
            }
            standings.catch_up(record);
            standings
        }
    }

    /// Each row's rank, player, score and attempts.
    fn rows(standings: &Standings) -> Vec<String> {
        let line = |row: Row| {
            format!(
                "{} {} {} {}",
                row.rank,
                row.player,
                json!(row.score),
                row.attempts
            )
        };
        standings.rows_from(0).map(line).collect()
    }

    fn closed_at(sequence: u64, mut record: Record) -> Record {
        record.end = Some(End {
            sequence,
            by: EndedBy::Close,
        });
        record
    }

    #[test]
    fn a_row_has_the_best_total_and_every_attempt() {
        let turns = [
            (11, "ada", "BACDEF"),
            (12, "bob", "XBCDEF"),
            (13, "ada", "AAAAAA"),
        ];
        let standings = Standings::after(&game(json!({})), &turns);
        assert_eq!(rows(&standings), ["1 ada 560 2", "2 bob 500 1"]);
        assert_eq!(standings.rows_from(1).next().unwrap().rank, 2);
    }

    #[test]
    fn of_equal_scores_the_one_that_is_first_in_the_stream_ranks_first() {
        let turns = [(12, "ada", "BACDEF"), (11, "bob", "BACDEF")];
        assert_eq!(
            rows(&Standings::after(&game(json!({})), &turns)),
            ["1 bob 560 1", "2 ada 560 1"]
        );
    }

    #[test]
    fn distance_wordle_scores_minus_the_turns_and_ranks_the_unsolved_last() {
        let turns = [
            (11, "cy", "0,0"),
            (12, "ada", "3,1"),
            (13, "ada", "1,3"),
            (14, "bob", "1,3"),
        ];
        assert_eq!(
            rows(&Standings::after(&wordle(), &turns)),
            ["1 bob -1 1", "2 ada -2 2", "3 cy null 1"]
        );
    }

    #[test]
    fn a_guess_up_to_the_end_counts_however_late_it_is_scored_and_a_later_one_never() {
        let turns = [(21, "bob", "ABCDEF"), (20, "ada", "BACDEF")];
        let record = closed_at(20, game(json!({})));
        let standings = Standings::after(&record, &turns);
        assert_eq!(rows(&standings), ["1 ada 560 1"]);
        assert_eq!(standings.end(), record.end);
    }

    #[test]
    fn the_first_perfect_guess_ends_the_game_even_from_the_backlog_of_a_close() {
        let turns = [
            (14, "cy", "ABCDEF"),
            (13, "bob", "BACDEF"),
            (12, "ada", "ABCDEF"),
        ];
        let standings = Standings::after(&closed_at(20, game(json!({"type": "golden"}))), &turns);
        assert_eq!(rows(&standings), ["1 ada 600 1"]);
        assert_eq!(
            standings.end(),
            Some(End {
                sequence: 12,
                by: EndedBy::Solved
            })
        );
    }

    #[test]
    fn a_perfect_guess_just_at_a_close_ends_the_game_as_solved() {
        let standings = Standings::after(&closed_at(20, game(json!({}))), &[(20, "ada", "ABCDEF")]);
        assert_eq!(standings.end().unwrap().by, EndedBy::Solved);
    }

    #[test]
    fn a_perfect_guess_does_not_end_a_blind_game() {
        let turns = [(11, "ada", "ABCDEF"), (12, "bob", "BACDEF")];
        let standings = Standings::after(&game(json!({"type": "blind"})), &turns);
        assert_eq!(rows(&standings), ["1 ada 600 1", "2 bob 560 1"]);
        assert_eq!(standings.end(), None);
    }

    #[test]
    fn an_end_never_moves_to_a_later_place() {
        let mut standings = Standings::after(&game(json!({})), &[(12, "ada", "ABCDEF")]);
        standings.catch_up(&closed_at(20, game(json!({}))));
        assert_eq!(standings.end().unwrap().sequence, 12);
    }

    #[test]
    fn a_guess_has_the_place_of_its_earliest_copy() {
        let record = closed_at(20, game(json!({})));
        let mut standings =
            Standings::after(&record, &[(15, "bob", "BACDEF"), (25, "ada", "BACDEF")]);
        standings.correct(vec![play(&record, 2, (11, "ada", "BACDEF"))]);
        assert_eq!(rows(&standings), ["1 ada 560 1", "2 bob 560 1"]);
    }

    #[test]
    fn a_page_around_a_player_is_centred_as_far_as_the_board_allows() {
        let skips = [0, 2, 3, 10, 19].map(|above| skip_to_centre(above, 5, 20));
        assert_eq!(skips, [0, 0, 1, 8, 15]);
        assert_eq!(skip_to_centre(2, 5, 3), 0);
    }

    #[test]
    fn many_games_share_a_reading_and_one_that_is_far_older_is_read_alone() {
        assert_eq!(how_many_to_read_together(&[10]), 0);
        assert_eq!(how_many_to_read_together(&[1_000_000; 5]), 0);
        assert_eq!(how_many_to_read_together(&[1_000_000; 1000]), 1000);
        assert_eq!(how_many_to_read_together(&[50, 50, 50, 1_000_000]), 3);
    }

    #[test]
    fn the_results_that_workers_write_take_the_short_cut() {
        let body = result(&game(json!({})), "ada", "BACDEF").body();
        assert_eq!(Brief::from_head(&body).unwrap().total, Some(560));
    }

    #[test]
    fn a_result_is_read_in_any_order_of_its_fields_and_junk_is_not() {
        let body = br#"{"player":"ada","solved":false,"positions":[],"total":560}"#;
        assert_eq!(read_result(body).unwrap().1, Earned::Total(560));
        assert_eq!(read_result(b"junk"), None);
    }
}

//! What a game pays: its final board and its settlement, and the messages that store them.
//!
//! These depend on nothing but the record and the board. So whoever takes over from a dead worker
//! writes the same bytes, and the broker refuses the repeats.

use scoring::payout;
use scoring_client::{
    GameType, Namespace, Payout, Row, Settings, Settlement, Stream, Void, to_json,
};
use sha2::{Digest, Sha256};

use super::mark::Mark;
use super::outcome::Write;
use super::record::{self, Decided, End, Record};
use super::rewind;
use super::standings::Standings;

/// The size of one page of a final board. It does not depend on the server, so all workers cut the
/// same pages.
const PAGE_BYTES: usize = 32 << 10;

const MAX_SETTLEMENT_BYTES: usize = 512 << 10;

/// Marks a settlement that was written into its game's record first. If that record then lacks it,
/// the bucket has gone back. Release 5ff5f3d stores the settlement first, and sends no such header.
pub const DECIDED_HEADER: &str = "Scoring-Decided";

/// What a settlement's payouts leave free for its other fields and its headers.
const SPARE_BYTES: usize = 4 << 10;

/// How much of a game's record its payouts may take.
const DECIDED_PAYOUT_BYTES: usize = 8 << 10;

const COMMA: usize = 1;

pub struct FinalResult {
    pub rows: Vec<Row>,
    /// With all of its payouts, however many there are.
    pub settlement: Settlement,
}

impl FinalResult {
    /// `None` if the game has not ended.
    pub fn of(record: &Record, standings: &Standings) -> Option<Self> {
        let rows = standings.rows_from(0).collect();
        let (pool, void) = (standings.pool(record), standings.void(record));
        Some(Self::new(record, standings.end()?, rows, pool, void))
    }

    /// What a game that is decided pays on these `rows`, which are its whole board from rank 1.
    pub fn as_decided(record: &Record, rows: Vec<Row>) -> Option<Self> {
        let (pool, void) = (record.final_pool(), record.rulings.void);
        Some(Self::new(record, record.end?, rows, pool, void))
    }

    fn new(record: &Record, end: End, mut rows: Vec<Row>, pool: u64, void: Option<Void>) -> Self {
        let settings = &record.settings;
        let rulings = &record.rulings;
        let amounts = amounts(settings, pool, void, &rows);
        let (paid, others) = rows.split_at_mut(amounts.len());
        for (row, &amount) in paid.iter_mut().zip(&amounts) {
            row.amount = Some(amount);
        }
        for row in others {
            row.amount = Some(0);
            if settings.kind == GameType::Golden && void.is_none() {
                row.clips = row.score.map(payout::clips);
            }
        }
        let mut settlement = Settlement::new(settings, end.by, rewind::sequence_at(end.sequence));
        settlement.payouts = paid.iter().map(Payout::of).collect();
        settlement.pool = pool;
        settlement.unpaid = pool - amounts.iter().sum::<u64>();
        settlement.players = rows.len() as u64;
        settlement.reveal = record.reveal();
        settlement.void = void;
        settlement.disqualified = rulings.disqualified.keys().cloned().collect();
        // A hold can be lifted after the decision, which must not change for that.
        settlement.incomplete = match &record.decided {
            Some(decided) => decided.settlement.incomplete,
            None => rulings.incomplete,
        };
        Self { rows, settlement }
    }

    /// The final board, in pages that are named after their first rank. It is stored because
    /// results may expire, and it may not.
    pub fn pages(&self, names: &Namespace) -> impl Iterator<Item = Write> {
        let root = final_board_root(names, &self.settlement.game);
        let mut rest = &self.rows[..];
        std::iter::from_fn(move || {
            let page;
            (page, rest) = rest.split_at(how_many_fit(rest, PAGE_BYTES));
            let first_rank = page.first()?.rank;
            Some(Write {
                stream: Stream::Boards,
                subject: format!("{root}.{first_rank}").into(),
                body: to_json(&page),
            })
        })
    }

    /// The settlement, with as many payouts as fit in a message of `max_payload` bytes.
    pub fn message(&self, names: &Namespace, max_payload: usize) -> Write {
        let others = SPARE_BYTES + self.disqualified_bytes() + self.metadata_bytes();
        let room = max_payload.min(MAX_SETTLEMENT_BYTES).saturating_sub(others);
        settlement_message(names, &self.settlement_within(room))
    }

    /// What the game's record keeps of this.
    pub fn decided(&self) -> Decided {
        Decided {
            settlement: self.settlement_within(DECIDED_PAYOUT_BYTES),
            board: digest(&self.rows),
        }
    }

    /// Whether this is what a game has already paid or promised, as far as its record and its
    /// `stored` settlement can tell.
    pub fn agrees_with(&self, record: &Record, stored: Option<&Settlement>) -> bool {
        let is_as_decided = |decided: &Decided| *decided == self.decided();
        record.players == self.settlement.players
            && record.decided.as_ref().is_none_or(is_as_decided)
            && stored.is_none_or(|stored| record::is_same(stored, &self.settlement))
    }

    fn disqualified_bytes(&self) -> usize {
        let players = self.settlement.disqualified.iter();
        players.map(|player| to_json(player).len() + COMMA).sum()
    }

    fn metadata_bytes(&self) -> usize {
        let metadata = self.settlement.metadata.as_ref();
        metadata.map_or(0, |metadata| to_json(metadata).len())
    }

    fn settlement_within(&self, room: usize) -> Settlement {
        let mut settlement = self.settlement.clone();
        let fitting = how_many_fit(&settlement.payouts, room);
        settlement.more = fitting < settlement.payouts.len();
        settlement.payouts.truncate(fitting);
        settlement
    }
}

/// What each of the first rows is paid. `rows` are from rank 1.
pub fn amounts(settings: &Settings, pool: u64, void: Option<Void>, rows: &[Row]) -> Vec<u64> {
    match settings.kind {
        _ if void.is_some() => Vec::new(),
        GameType::Classic => payout::to_the_best(pool, rows.iter().map(|row| row.score)),
        _ => payout::by_weights(pool, &settings.weights, rows.len()),
    }
}

pub fn digest(rows: &[Row]) -> String {
    hex::encode(Sha256::digest(to_json(&rows)))
}

/// What goes in the headers of a settlement and of its board.
pub fn end_mark(settlement: &Settlement) -> Mark {
    Mark {
        sequence: settlement.end_sequence,
        stamp: None,
    }
}

pub fn settlement_message(names: &Namespace, settlement: &Settlement) -> Write {
    Write {
        stream: Stream::Settlements,
        subject: names.settled(&settlement.game).into(),
        body: to_json(settlement),
    }
}

/// What the subjects of a game's final board start with.
pub fn final_board_root(names: &Namespace, game: &scoring_client::GameId) -> String {
    format!("{}.{game}.final", names.root(Stream::Boards))
}

/// How many of the first items fit in `room` bytes of a JSON array.
fn how_many_fit(items: &[impl serde::Serialize], room: usize) -> usize {
    let mut used = 0;
    for (count, item) in items.iter().enumerate() {
        used += to_json(item).len() + COMMA;
        if used > room {
            return count;
        }
    }
    items.len()
}

#[cfg(test)]
mod tests {
    use scoring_client::EndedBy;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::examples::{game, wordle};

    /// A game that was closed with these scores on its board. The players are `p1`, `p2` and so on.
    fn settle(record: &Record, scores: Value) -> FinalResult {
        let row = |(rank, score): (u64, &Value)| {
            let row =
                json!({"rank": rank, "player": format!("p{rank}"), "score": score, "attempts": 1});
            serde_json::from_value(row).unwrap()
        };
        let rows = (1..).zip(scores.as_array().unwrap()).map(row).collect();
        FinalResult::new(
            record,
            End {
                sequence: 20,
                by: EndedBy::Close,
            },
            rows,
            record.staked(),
            record.rulings.void,
        )
    }

    fn amounts(result: &FinalResult) -> Vec<u64> {
        result
            .settlement
            .payouts
            .iter()
            .map(|payout| payout.amount)
            .collect()
    }

    #[test]
    fn a_classic_game_pays_the_best_score() {
        let result = settle(&game(json!({})), json!([560, 500]));
        let settlement = json!({
            "game": "G", "type": "classic", "ended_by": "close", "end_sequence": 20,
            "players": 2, "pool": 1000, "unpaid": 0,
            "payouts": [{"rank": 1, "player": "p1", "score": 560, "amount": 1000}],
        });
        assert_eq!(json!(result.settlement), settlement);
        assert_eq!(
            (result.rows[1].amount, result.rows[1].clips),
            (Some(0), None)
        );
    }

    #[test]
    fn equal_best_scores_share_and_rank_1_gets_the_remainder() {
        let result = settle(&game(json!({})), json!([560, 560, 560, 500]));
        assert_eq!(amounts(&result), [334, 333, 333]);
    }

    #[test]
    fn distance_wordle_pays_only_players_who_solved() {
        assert_eq!(amounts(&settle(&wordle(), json!([-2, null]))), [1000]);
        let unsolved = settle(&wordle(), json!([null, null]));
        assert_eq!(
            (amounts(&unsolved), unsolved.settlement.unpaid),
            (vec![], 1000)
        );
    }

    #[test]
    fn with_nobody_to_pay_the_pool_is_unpaid() {
        for kind in ["classic", "golden", "blind"] {
            let result = settle(&game(json!({"type": kind})), json!([]));
            assert_eq!((amounts(&result), result.settlement.unpaid), (vec![], 1000));
            assert_eq!(result.pages(&Namespace::default()).count(), 0);
        }
    }

    #[test]
    fn a_golden_game_pays_by_weight_and_gives_the_others_clips() {
        let scores = json!([560, 560, 500, 480, 460, 419]);
        let result = settle(&game(json!({"type": "golden"})), scores);
        assert_eq!(amounts(&result), [400, 250, 150, 120, 80]);
        assert_eq!(
            (result.rows[4].amount, result.rows[4].clips),
            (Some(80), None)
        );
        assert_eq!(
            (result.rows[5].amount, result.rows[5].clips),
            (Some(0), Some(41))
        );
    }

    #[test]
    fn the_weights_in_use_share_the_whole_pool() {
        let result = settle(&game(json!({"type": "golden"})), json!([560, 500]));
        assert_eq!(amounts(&result), [616, 384]);
    }

    #[test]
    fn a_blind_game_pays_by_its_own_weights_and_reveals_its_secret() {
        let record = game(json!({"type": "blind", "weights": [3, 1]}));
        let result = settle(&record, json!([560, 500, 400]));
        assert_eq!(amounts(&result), [750, 250]);
        assert_eq!(result.rows[2].clips, None);
        assert_eq!(result.settlement.reveal.unwrap().secret.concat(), "ABCDEF");
    }

    #[test]
    fn a_void_game_keeps_its_rows_and_pays_nothing() {
        let mut record = game(json!({"type": "golden", "weights": [1]}));
        record.rulings.void = Some(scoring_client::Void::Cancelled);
        let result = settle(&record, json!([560, 500]));
        assert_eq!((amounts(&result), result.settlement.unpaid), (vec![], 1000));
        assert_eq!(json!(result.settlement)["void"], "cancelled");
        let owed = result.rows.iter().map(|row| (row.amount, row.clips));
        assert_eq!(owed.collect::<Vec<_>>(), [(Some(0), None); 2]);
    }

    #[test]
    fn funds_and_counted_guesses_are_paid_out_unless_too_few_players_came() {
        let paid = |min_players| {
            let room = json!({"min_players": min_players, "max_attempts": 1, "pool_per_guess": 7});
            let mut record = game(room);
            record.funds.insert("a".parse().unwrap(), 500);
            let by = EndedBy::Close;
            record.end = Some(End { sequence: 20, by });
            let turns = [
                (11, "ada", "BACDEF"),
                (12, "ada", "XBCDEF"),
                (13, "bob", "XBCDEF"),
            ];
            let result = FinalResult::of(&record, &Standings::after(&record, &turns)).unwrap();

            record.decide(result.decided());
            let again = FinalResult::as_decided(&record, result.rows.clone()).unwrap();
            assert_eq!(again.settlement, result.settlement);
            let Settlement { unpaid, void, .. } = result.settlement;
            (amounts(&result), unpaid, void)
        };
        assert_eq!(paid(2), (vec![1514], 0, None));
        assert_eq!(paid(3), (vec![], 1514, Some(Void::TooFewPlayers)));
    }

    #[test]
    fn only_the_board_that_was_decided_agrees_with_the_record() {
        let mut record = game(json!({}));
        let decided = settle(&record, json!(vec![560; 300]));
        record.players = 300;
        assert!(decided.decided().settlement.more);
        let mut other = settle(&record, json!(vec![560; 300]));
        other.rows[299].attempts += 1;
        assert!(other.agrees_with(&record, Some(&decided.decided().settlement)));
        other.settlement.payouts[0].amount += 1;
        assert!(!other.agrees_with(&record, Some(&decided.settlement)));

        other.settlement = decided.settlement.clone();
        record.decided = Some(decided.decided());
        assert!(decided.agrees_with(&record, None));
        assert!(!other.agrees_with(&record, None));
    }

    #[test]
    fn payouts_that_do_not_fit_are_left_to_the_final_board() {
        let names = Namespace::default();
        let stored = |players, max_payload| {
            let result = settle(&game(json!({})), json!(vec![560; players]));
            let message = result.message(&names, max_payload);
            assert_eq!(message.subject.as_str(), "scoring.settled.G");
            assert!(message.body.len() <= max_payload);
            let settlement: Settlement = serde_json::from_slice(&message.body).unwrap();
            (settlement.payouts.len(), settlement.more)
        };
        assert_eq!(stored(2, 8 << 10), (2, false));
        assert_eq!(stored(200, 8 << 10), (82, true));
        assert_eq!(stored(20_000, 8 << 20), (9674, true));
    }

    /// A board that an earlier release stored in part is completed page by page.
    #[test]
    fn a_final_board_is_cut_into_the_same_pages_for_ever() {
        let result = settle(&game(json!({})), json!(vec![560; 1200]));
        let mut rows = Vec::new();
        let mut subjects = Vec::new();
        for page in result.pages(&Namespace::default()) {
            rows.extend(serde_json::from_slice::<Vec<Row>>(&page.body).unwrap());
            subjects.push(page.subject.to_string());
        }
        assert_eq!(rows, result.rows);
        let expected = [1, 508, 1011].map(|rank| format!("scoring.boards.G.final.{rank}"));
        assert_eq!(subjects, expected);
    }

    #[test]
    fn an_item_that_fills_the_room_exactly_fits() {
        assert_eq!(how_many_fit(&[10, 20, 30], 6), 2);
        assert_eq!(how_many_fit(&[10, 20, 30], 5), 1);
    }
}

//! `scoring::board`.

use std::fmt::Debug;
use std::hash::Hash;

use scoring::board::{Board, Earned, Play, Row};

use crate::pins::{AutoTraits, Data, all_fields, implements};

/// Has only the traits that a board asks of a player.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Player(&'static str);

implements!(Earned: Data + Copy);
// A program may match these with no wildcard.
const _: fn(Earned) -> (u16, bool) = |earned| match earned {
    Earned::Total(total) => (total, false),
    Earned::Turn { solved } => (0, solved),
};

implements!(Play<String>: Data);
all_fields!(Play<Player> { player: Player, place: u64, earned: Earned });

implements!(Row<'static, String>: Data);
all_fields!(Row<'static, Player> { player: &'static Player, score: Option<i64>, attempts: u64 });

implements!(Board<String>: AutoTraits + Debug);
const _: fn(Option<u64>) -> Board<Player> = Board::new;
const _: fn(&mut Board<Player>, u64, Play<Player>) = Board::record;
const _: fn(&mut Board<Player>, u64) = Board::seen_through;
const _: fn(&mut Board<Player>, u64, Play<Player>) = Board::correct;
const _: fn(&mut Board<Player>, u64) -> bool = Board::end_at;
const _: fn(&Board<Player>) -> Option<u64> = Board::first_perfect;
const _: fn(&Board<Player>, &Player) -> Option<usize> = Board::rows_above;
const _: fn(&Board<Player>) -> usize = Board::players;
const _: fn(&Board<Player>) -> usize = Board::turns;

/// Also pins that the rows can be held across an `await` in a spawned task.
fn names<'a>(rows: impl Iterator<Item = Row<'a, Player>> + Send) -> Vec<&'static str> {
    rows.map(|row| row.player.0).collect()
}

pub fn check() {
    let perfect = |name, place| Play {
        player: Player(name),
        place,
        earned: Earned::Total(600),
    };
    let mut board = Board::new(None);
    board.record(1, perfect("bob", 5));
    board.record(2, perfect("ada", 8));
    assert_eq!(names(Board::rows(&board)), ["bob", "ada"]);

    board.correct(8, perfect("ada", 3));
    assert_eq!(names(Board::rows_from(&board, 1_usize)), ["bob"]);
    assert_eq!(board.first_perfect(), Some(3));
    assert!(board.end_at(8));
}

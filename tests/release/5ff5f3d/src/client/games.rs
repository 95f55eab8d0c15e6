//! What the API shows of a game: its view, board, histories and settlement.

use std::fmt::Display;

use anyhow::Result;
use scoring_client::{
    Attempt, Board, Code, Definition, EndedBy, Game, GameId, GameList, GameType, GuessId, History,
    Payout, Player, Reveal, Row, Scored, Settings, Settlement, State,
};

use crate::pins::{Wire, assert_words, fields, implements};

implements!(State: Wire + Copy + Display);
implements!(EndedBy: Wire + Copy + Display);

implements!(Game: Wire);
fields!(Game {
    settings: Settings,
    state: State,
    start_sequence: u64,
    commitment: Option<String>,
    reveal: Option<Reveal>,
});
const _: fn(Settings, State, u64) -> Game = Game::new;

implements!(GameList: Wire + Default);
fields!(GameList { games: Vec<Game> });

implements!(Reveal: Wire + Default);
fields!(Reveal { secret: Vec<String>, nonce: String, commitment: String });
const _: fn(&Reveal, &str) -> bool = Reveal::verifies;

implements!(Row: Wire);
fields!(Row {
    rank: u64,
    player: Player,
    score: Option<i64>,
    attempts: u64,
    amount: Option<u64>,
    clips: Option<u64>,
});
const _: fn(u64, scoring::board::Row<'_, Player>) -> Row = Row::new;

implements!(Board: Wire);
fields!(Board { game: GameId, state: State, players: u64, rows: Vec<Row> });
const _: fn(GameId, State, u64, Vec<Row>) -> Board = Board::new;

implements!(Attempt: Wire);
fields!(Attempt {
    id: GuessId,
    sequence: u64,
    counted: bool,
    guess: Code,
    result: Option<Scored>,
});
const _: fn(Scored, u64, bool) -> Attempt = Attempt::new;

implements!(History: Wire);
fields!(History { game: GameId, player: Player, guesses: Vec<Attempt> });
const _: fn(GameId, Player, Vec<Attempt>) -> History = History::new;

implements!(Payout: Wire);
fields!(Payout {
    rank: u64,
    player: Player,
    score: i64,
    amount: u64
});
const _: fn(&Row) -> Payout = Payout::of;

implements!(Settlement: Wire);
fields!(Settlement {
    game: GameId,
    kind: GameType,
    ended_by: EndedBy,
    end_sequence: u64,
    players: u64,
    pool: u64,
    unpaid: u64,
    payouts: Vec<Payout>,
    more: bool,
    incomplete: bool,
    reveal: Option<Reveal>,
});
const _: fn(&Settings, EndedBy, u64) -> Settlement = Settlement::new;

pub fn check() -> Result<()> {
    assert_words! {
        State::Open => "open",
        State::Closing => "closing",
        State::Settled => "settled",
        EndedBy::Close => "close",
        EndedBy::Deadline => "deadline",
        EndedBy::Solved => "solved",
    }

    let settings = Definition::parse(br#"{"id": "G", "secret": "ABCDEF", "pool": 9}"#)?.settings;
    let settlement = Settlement::new(&settings, EndedBy::Close, 41);
    assert_eq!((settlement.unpaid, settlement.end_sequence), (9, 41));

    let ranked = scoring::board::Row {
        player: &"ada".parse()?,
        score: Some(560),
        attempts: 2,
    };
    let payout = Payout::of(&Row::new(1, ranked));
    assert_eq!((payout.rank, payout.score, payout.amount), (1, 560, 0));
    Ok(())
}

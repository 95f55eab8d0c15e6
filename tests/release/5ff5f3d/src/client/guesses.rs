//! Writing a guess, and reading one.

use anyhow::Result;
use bytes::Bytes;
use scoring_client::{
    Code, GameId, Guess, GuessId, MAX_MESSAGE_BYTES, NewGuess, Player, Rejection, RuleSet, Rules,
    Scored, to_json,
};
use serde_json::json;

use crate::pins::{AutoTraits, Wire, Written, fields, implements};

const _: usize = MAX_MESSAGE_BYTES;
const _: fn(&NewGuess) -> Bytes = to_json;

implements!(Code: Wire + for<'a> From<&'a str> + From<Vec<String>> + From<Vec<u64>>);
// A program may match these with no wildcard.
const _: fn(Code) -> (Vec<String>, Vec<u64>) = |code| match code {
    Code::Symbols(symbols) => (symbols, Vec::new()),
    Code::Values(values) => (Vec::new(), values),
    Code::Text(text) => (vec![text], Vec::new()),
};

implements!(NewGuess: Written);
fields!(NewGuess {
    id: GuessId,
    game: Option<GameId>,
    player: Option<Player>,
    rules: Option<RuleSet>,
    code_size: Option<u16>,
    number_values: Option<u64>,
    allow_repetition: Option<bool>,
    secret: Option<Code>,
    guess: Code,
});
const _: fn(GuessId, Code) -> NewGuess = NewGuess::new;
const _: fn(GuessId, Code, Vec<String>) -> NewGuess = NewGuess::codemojex;
const _: fn(GuessId, u64, Code, Vec<u64>) -> NewGuess = NewGuess::distance_wordle;
const _: fn(GuessId, GameId, Player, Code) -> NewGuess = NewGuess::in_game;

type AnyGuess = Guess<'static>;
implements!(Guess<'static>: AutoTraits);
const _: fn(&'static [u8]) -> Result<AnyGuess, Rejection> = Guess::parse;
const _: fn(&AnyGuess) -> &GuessId = Guess::id;
const _: fn(&AnyGuess) -> Option<&GameId> = Guess::game;
const _: fn(&AnyGuess, Option<&Rules>) -> Result<Scored, Rejection> = Guess::score;

pub fn check() -> Result<()> {
    assert_eq!(MAX_MESSAGE_BYTES, 64 * 1024);
    let in_game = NewGuess::in_game("g".parse()?, "G".parse()?, "ada".parse()?, "BACDEF");
    assert_eq!(
        json!(in_game),
        json!({"id": "g", "game": "G", "player": "ada", "guess": "BACDEF"})
    );

    let wordle = NewGuess::distance_wordle("g".parse()?, 6, "1,3,5,4", vec![1, 4, 3, 0]);
    let payload = to_json(&wordle);
    let result = Guess::parse(&payload)?.score(None)?;
    assert_eq!(json!(result)["feedback"], json!([0, 2, 1, 4]));
    Ok(())
}

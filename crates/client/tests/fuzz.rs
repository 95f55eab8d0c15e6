//! Fuzzes the parser with seeded mutations of good messages. `PROPTEST_CASES` and
//! `PROPTEST_RNG_SEED` go further.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use scoring_client::{Guess, Reading, Rejection, RejectionCode, Scored, to_json};

/// The seeds have no id. A mutation could move part of the secret into one, and as rejections may
/// quote ids, that would look like a leak.
const SEEDS: &[&str] = &[
    r#""secret":["QZ1","QZ2","QZ3","QZ4","QZ5","QZ6"],"guess":["🍌","❤️","e\u0301","A","B","C"],"player":7}"#,
    r#""rules":"codemojex","secret":"QZ1 QZ2 QZ3 QZ4 QZ5 QZ6","guess":"🍎🇫🇷1️⃣👨‍👩‍👧AB","x":{"y":[null]}}"#,
    r#""rules":"distance-wordle","numberValues":99999999,"secret":[7654321,7654322],"guess":"1,2.0"}"#,
    r#""rules":"distance-wordle","number_values":"9","code_size":2,"allow_repetition":false,"secret":"7654321 1","guess":[1,2]}"#,
];

const SCRAPS: &[&str] = &[
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    " ",
    "null",
    "true",
    "-",
    "0",
    ".5",
    "e999999999999",
    "\\ud83d",
    "\\u0000",
    "\u{feff}",
    "\u{fe0f}",
    "\u{200d}",
    "\u{200b}",
    "\u{1f3f4}\u{e0067}\u{e007f}",
    "\"secret\":",
    "\"guess\":",
    "\"rules\":",
    "\"QZ1\":1,\"QZ1\":1,",
    "18446744073709551616",
];

#[derive(Debug, Clone)]
enum Mutation {
    Insert(Index, &'static str),
    Byte(Index, u8),
    Cut(Index, usize),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    prop_oneof![
        (any::<Index>(), select(SCRAPS)).prop_map(|(at, scrap)| Mutation::Insert(at, scrap)),
        any::<(Index, u8)>().prop_map(|(at, byte)| Mutation::Byte(at, byte)),
        (any::<Index>(), 1..12_usize).prop_map(|(at, length)| Mutation::Cut(at, length)),
    ]
}

fn score(message: &[u8]) -> Result<Scored, Rejection> {
    Guess::parse(message)?.score(None)
}

fn seeded() -> Config {
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    let rng_seed = if config.rng_seed == RngSeed::Random {
        RngSeed::Fixed(1)
    } else {
        config.rng_seed
    };
    Config {
        rng_seed,
        cases: config.cases.max(20_000),
        ..config
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_input_panics_or_gets_a_secret_into_an_error(seed in select(SEEDS), mutations in prop::collection::vec(mutation(), 0..4)) {
        let mut tail = seed.as_bytes().to_vec();
        for mutation in mutations {
            let size = tail.len();
            match mutation {
                Mutation::Insert(at, scrap) => drop(tail.splice(at.index(size)..at.index(size), scrap.bytes())),
                Mutation::Byte(at, byte) => tail[at.index(size)] = byte,
                Mutation::Cut(at, length) => drop(tail.drain(at.index(size)..size.min(at.index(size) + length))),
            }
        }
        let message = [br#"{"id":"g","#, &tail[..]].concat();
        // A worker looks for an earlier release's outcome only if told that there may be one.
        if let Ok(guess) = Guess::parse(&message)
            && let (outcome, false) = guess.score_with_note(None)
        {
            let verbatim = Guess::parse_as(&message, Reading::Verbatim);
            let verbatim = verbatim.and_then(|guess| guess.score(None));
            prop_assert_eq!(outcome, verbatim);
        }
        match score(&message) {
            Ok(result) => {
                prop_assert_eq!(result.body(), to_json(&result));
                let mut entry = scoring_client::Attempt::new(result.clone(), 7, true);
                prop_assert_eq!(entry.clone().into_body(), to_json(&entry));
                entry.result = None;
                prop_assert_eq!(entry.clone().into_body(), to_json(&entry));
                prop_assert_eq!(serde_json::from_slice::<Scored>(&result.body()).unwrap(), result);
            }
            Err(rejection) => prop_assert!(!rejection.message.contains("QZ") && !rejection.message.contains("765432"), "{}", rejection),
        }
    }
}

/// A parser that recursed would overflow this stack, and one that was quadratic would not finish.
#[test]
fn a_mebibyte_of_nesting_takes_no_stack() {
    let check = || {
        for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
            for (size, code) in [
                (1 << 20, RejectionCode::TooLarge),
                (60_000, RejectionCode::InvalidGuess),
            ] {
                let depth = size / (open.len() + close.len());
                let nest = format!("{}1{}", open.repeat(depth), close.repeat(depth));
                let message = format!(r#"{{"id":"g","secret":"ABCDEF","guess":{nest}}}"#);
                assert_eq!(score(message.as_bytes()).unwrap_err().code, code);
                assert!(score(&message.as_bytes()[..size / 2]).is_err());
            }
        }
    };
    std::thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(check)
        .unwrap()
        .join()
        .unwrap();
}

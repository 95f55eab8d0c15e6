//! `scoring::codemojex`.

use anyhow::Result;
use scoring::codemojex::{self, Code, LENGTH, MAX_TOTAL, Mark, Score, Secret, Status};
use scoring::{CodeError, Symbol};

use crate::pins::{Data, Wire, all_fields, assert_words, implements};

const _: usize = LENGTH;
const _: u16 = MAX_TOTAL;
const _: fn(Code) -> [Symbol; 6] = |code| code;

const _: fn(Vec<Symbol>) -> Result<Code, CodeError> = codemojex::code;
const _: fn(&Secret, &Symbol, u8) -> Option<u8> = codemojex::distance;
const _: fn(Option<u8>) -> u8 = codemojex::points;
const _: fn(Option<u8>) -> Status = codemojex::status;
const _: fn() -> [Mark; 7] = codemojex::scale;
const _: fn(&Secret, &Code) -> Score = codemojex::score;
const _: fn(&[String], &str) -> String = codemojex::commitment;

implements!(Secret: Data);
const _: fn(Vec<Symbol>) -> Result<Secret, CodeError> = Secret::new;
const _: fn(&Secret) -> &Code = Secret::expose;

implements!(Status: Wire + Copy);
// A program may match these with no wildcard.
const _: fn(Status) = |status| match status {
    Status::Exact | Status::Adjacent | Status::Near => {}
    Status::Far | Status::Max | Status::Miss => {}
};

implements!(Mark: Wire + Copy);
all_fields!(Mark { distance: Option<u8>, points: u8, status: Status });

implements!(Score: Data + Copy);
all_fields!(Score {
    positions: [Mark; 6],
    total: u16,
    percentage: u8
});
const _: fn(&Score) -> bool = Score::solved;

// These three functions also work at compile time.
const ADJACENT: Mark = Mark {
    distance: Some(1),
    points: codemojex::points(Some(1)),
    status: codemojex::status(Some(1)),
};
const _: () = assert!(
    !Score {
        positions: [ADJACENT; 6],
        total: 480,
        percentage: 80
    }
    .solved()
);

fn symbols(text: &str) -> Result<Vec<Symbol>> {
    Ok(Symbol::split(text)
        .map(Symbol::new)
        .collect::<Result<_, _>>()?)
}

pub fn check() -> Result<()> {
    assert_eq!((LENGTH, MAX_TOTAL), (6, 600));
    assert_words! {
        Status::Exact => "EXACT",
        Status::Adjacent => "ADJACENT",
        Status::Near => "NEAR",
        Status::Far => "FAR",
        Status::Max => "MAX",
        Status::Miss => "MISS",
    }

    let secret = Secret::new(symbols("ABCDEF")?)?;
    let score = codemojex::score(&secret, &codemojex::code(symbols("BACDEF")?)?);
    assert_eq!((score.total, score.percentage), (560, 93));
    assert_eq!(score.positions[0], ADJACENT);
    assert_eq!(codemojex::scale()[1], ADJACENT);
    assert_eq!(
        codemojex::distance(&secret, &secret.expose()[5], 1),
        Some(4)
    );

    let cells = ["0000", "0101", "0202", "0303", "0404", "0505"];
    assert_eq!(
        codemojex::commitment(&cells, &"0".repeat(32)),
        "d0b59f3c243c1953adb03d97dec4dd5cfc049b2f7e3fd71cce39890858782977"
    );
    Ok(())
}

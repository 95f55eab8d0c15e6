//! Results and rejections.

use std::error::Error;
use std::fmt::Display;
use std::hash::Hash;

use anyhow::Result;
use bytes::Bytes;
use scoring::Symbol;
use scoring::codemojex::Mark;
use scoring_client::{
    Code, GameId, Guess, GuessId, Outcome, Player, Position, Rejection, RejectionCode, Score,
    Scored, Sealed,
};
use serde_json::json;

use crate::pins::{Wire, fields, implements};

implements!(Outcome: Wire);
const _: fn(Scored) -> Outcome = Outcome::Scored;
const _: fn(Rejection) -> Outcome = Outcome::Rejected;
const _: fn(Sealed) -> Outcome = Outcome::Sealed;

implements!(Sealed: Wire);
fields!(Sealed {
    id: GuessId,
    sealed: bool
});
const _: fn(GuessId) -> Sealed = Sealed::new;

implements!(Scored: Wire);
fields!(Scored {
    id: GuessId,
    game: Option<GameId>,
    player: Option<Player>,
    score: Score,
});
const _: fn(&Scored) -> Bytes = Scored::body;

implements!(Score: Wire);
const _: fn(&Score) -> Code = Score::guess;
const _: fn(&Score) -> bool = Score::solved;
const _: fn(Score) -> Option<(u16, u16, u8, bool, [Position; 6])> = |score| match score {
    Score::Codemojex {
        total,
        max,
        percentage,
        solved,
        positions,
        ..
    } => Some((total, max, percentage, solved, positions)),
    _ => None,
};
const _: fn(Score) -> Option<(Vec<u64>, Vec<u16>, bool)> = |score| match score {
    Score::DistanceWordle {
        guess,
        feedback,
        solved,
        ..
    } => Some((guess, feedback, solved)),
    _ => None,
};

implements!(Position: Wire);
fields!(Position {
    symbol: Symbol,
    mark: Mark
});

implements!(Rejection: Wire + Error);
fields!(Rejection {
    code: RejectionCode,
    message: String,
    id: Option<GuessId>,
    game: Option<GameId>,
    sequence: Option<u64>,
});
const _: fn(RejectionCode, String) -> Rejection = Rejection::new;
const _: fn(Rejection, Option<&GameId>, Option<&GuessId>) -> Rejection = Rejection::of;

implements!(RejectionCode: Wire + Copy + Hash + Display);
const _: &[RejectionCode] = RejectionCode::ALL;

/// The set is closed: this release cannot read any other.
const CODES: [(RejectionCode, &str); 9] = [
    (RejectionCode::Malformed, "malformed"),
    (RejectionCode::TooLarge, "too_large"),
    (RejectionCode::InvalidId, "invalid_id"),
    (RejectionCode::InvalidRules, "invalid_rules"),
    (RejectionCode::InvalidSecret, "invalid_secret"),
    (RejectionCode::InvalidGuess, "invalid_guess"),
    (RejectionCode::UnknownGame, "unknown_game"),
    (RejectionCode::IdConflict, "id_conflict"),
    (RejectionCode::Unreadable, "unreadable"),
];

pub fn check() -> Result<()> {
    assert_eq!(RejectionCode::ALL, CODES.map(|(code, _)| code));
    for (code, word) in CODES {
        assert_eq!(json!(code), word);
        assert_eq!(code.to_string(), word);
    }

    let payload = br#"{"id": "g", "secret": "ABCDEF", "guess": "ABCDEF"}"#;
    let result = Guess::parse(payload)?.score(None)?;
    assert!(result.score.solved());
    let read: Outcome = serde_json::from_slice(&result.body())?;
    assert_eq!(read, Outcome::Scored(result));

    let rejection = Rejection::new(RejectionCode::Malformed, "why").of(None, Some(&"g".parse()?));
    assert_eq!(
        json!(rejection),
        json!({"code": "malformed", "message": "why", "id": "g"})
    );
    assert_eq!(
        json!(Sealed::new("g".parse()?)),
        json!({"id": "g", "sealed": true})
    );
    Ok(())
}

//! What a browser is shown of a game and of a guess.
//!
//! Whoever reads the page may also play, so these name each field that may leave the worker. None
//! holds a secret, and none holds a guess's code or feedback before its game has settled.

use scoring_client::{
    Attempt, Code, Game, GameId, GameType, GuessId, Held, NotCounted, Score, State, Void,
};
use serde::Serialize;
use time::OffsetDateTime;

use crate::model::record::Record;

/// A game in a list.
#[derive(Serialize)]
pub struct Summary {
    pub id: GameId,
    #[serde(rename = "type")]
    kind: GameType,
    state: State,
    held: Option<Held>,
    void: Option<Void>,
    #[serde(with = "time::serde::rfc3339::option")]
    deadline: Option<OffsetDateTime>,
    pool: u64,
    /// What each guess adds to `pool`, while that is not final. The sum takes reading the game.
    plus_per_guess: Option<u64>,
    forgotten: bool,
}

impl Summary {
    pub fn of(record: &Record) -> Self {
        let settings = &record.settings;
        let (pool, plus_per_guess) = if record.is_decided() {
            (record.final_pool(), None)
        } else {
            (record.staked(), settings.pool_per_guess)
        };
        Self {
            id: record.id().clone(),
            kind: settings.kind,
            state: record.state(),
            held: record.held(),
            void: record.rulings.void,
            deadline: record.deadline(),
            pool,
            plus_per_guess,
            forgotten: record.is_forgotten(),
        }
    }
}

/// A game on its own page.
#[derive(Serialize)]
pub struct Details {
    /// The API's view, which players may see, less a blind game's revealed secret.
    #[serde(flatten)]
    view: Game,
    /// As text, so that a browser does not round its numbers.
    metadata_text: Option<String>,
    #[serde(with = "time::serde::rfc3339::option")]
    deadline: Option<OffsetDateTime>,
    archived: bool,
}

impl Details {
    pub fn of(record: &Record) -> Self {
        let mut view = record.view();
        view.reveal = None;
        let metadata = view.settings.metadata.take();
        Self {
            view,
            metadata_text: metadata.map(|it| serde_json::Value::Object(it).to_string()),
            deadline: record.deadline(),
            archived: !record.volumes().is_empty(),
        }
    }
}

/// A guess, and whether it counts.
#[derive(Serialize)]
pub struct Entry {
    id: GuessId,
    sequence: u64,
    #[serde(with = "time::serde::rfc3339::option")]
    at: Option<OffsetDateTime>,
    counted: bool,
    reason: Option<NotCounted>,
    #[serde(rename = "final")]
    is_final: bool,
    /// None until the game has settled.
    result: Option<Earned>,
}

#[derive(Serialize)]
struct Earned {
    solved: bool,
    /// None if it solved the game, since it is then the secret.
    guess: Option<Code>,
    total: Option<u16>,
    feedback: Option<Vec<u16>>,
}

impl Entry {
    pub fn of(record: &Record, attempt: Attempt) -> Self {
        let result = attempt.result.filter(|_| record.settled);
        Self {
            id: attempt.id,
            sequence: attempt.sequence,
            at: attempt.at,
            counted: attempt.counted,
            reason: attempt.reason,
            is_final: attempt.is_final,
            result: result.map(|result| Earned::of(result.score)),
        }
    }
}

impl Earned {
    fn of(score: Score) -> Self {
        let solved = score.solved();
        let guess = (!solved).then(|| score.guess());
        let (total, feedback) = match score {
            Score::Codemojex { total, .. } => (Some(total), None),
            Score::DistanceWordle { feedback, .. } => (None, Some(feedback)),
            _ => (None, None),
        };
        Self {
            solved,
            guess,
            total,
            feedback,
        }
    }
}

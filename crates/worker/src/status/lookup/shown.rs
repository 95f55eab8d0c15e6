//! What a browser is shown of a game and of a guess.
//!
//! Whoever reads the page may also play, so these types list each field that may leave the worker.
//! None holds a secret, and none holds a guess's code or feedback before its game has settled.

use scoring_client::{
    Attempt, Code, GameId, GameType, GuessId, Held, NotCounted, RuleSet, Score, State, Void,
};
use scoring_referee::Game;
use serde::Serialize;
use time::OffsetDateTime;

/// A game in a list.
#[derive(Serialize)]
pub struct GameSummary {
    pub id: GameId,
    #[serde(rename = "type")]
    kind: GameType,
    rules: RuleSet,
    players: u64,
    state: State,
    held: Option<Held>,
    void: Option<Void>,
    #[serde(with = "time::serde::rfc3339::option")]
    deadline: Option<OffsetDateTime>,
    pool: u64,
    forgotten: bool,
}

impl GameSummary {
    pub fn of(game: &Game) -> Self {
        Self {
            id: game.id().clone(),
            kind: game.settings().kind,
            rules: game.settings().rules,
            players: game.player_count(),
            state: game.state(),
            held: game.held(),
            void: game.void(),
            deadline: game.deadline(),
            pool: game.pool(),
            forgotten: game.is_forgotten(),
        }
    }
}

/// A game on its own page.
#[derive(Serialize)]
pub struct GameDetails {
    /// The API's view, which players may see, less a blind game's revealed secret.
    #[serde(flatten)]
    view: scoring_client::Game,
    /// As text, so that a browser does not round its numbers.
    metadata_text: Option<String>,
    #[serde(with = "time::serde::rfc3339::option")]
    deadline: Option<OffsetDateTime>,
}

impl GameDetails {
    pub fn of(game: &Game) -> Self {
        let mut view = game.view();
        view.reveal = None;
        let metadata = view.settings.metadata.take();
        Self {
            view,
            metadata_text: metadata.map(|it| serde_json::Value::Object(it).to_string()),
            deadline: game.deadline(),
        }
    }
}

/// A guess, and whether it counts.
#[derive(Serialize)]
pub struct ShownGuess {
    id: GuessId,
    sequence: u64,
    #[serde(with = "time::serde::rfc3339::option")]
    at: Option<OffsetDateTime>,
    counted: bool,
    charged: bool,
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

impl ShownGuess {
    pub fn of(game: &Game, attempt: Attempt) -> Self {
        let result = attempt.result.filter(|_| game.state() == State::Settled);
        Self {
            id: attempt.id,
            sequence: attempt.sequence,
            at: attempt.at,
            counted: attempt.counted,
            charged: attempt.charged,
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

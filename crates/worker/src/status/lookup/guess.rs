//! What became of one guess id.

use anyhow::Result;
use scoring_client::{GameId, GuessId, Player, Scored, Stream};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::rejections::{Found, Rejected};
use super::shown::{Entry, Summary};

#[derive(Deserialize)]
pub struct Question {
    pub game: Option<GameId>,
    pub guess: GuessId,
}

/// After a conflict or a corrected resend, an id has both a result and a rejection.
#[derive(Serialize)]
pub struct Answer {
    id: GuessId,
    /// The game that the guess names.
    pub game_id: Option<GameId>,
    /// None if there is no such game.
    game: Option<Summary>,
    scored: Option<Accepted>,
    /// The latest.
    rejection: Option<Rejected>,
}

#[derive(Serialize)]
struct Accepted {
    player: Option<Player>,
    /// None for a self-contained guess.
    entry: Option<Entry>,
}

impl Answer {
    pub fn has_outcome(&self) -> bool {
        self.scored.is_some() || self.rejection.is_some()
    }
}

pub async fn show(context: &Context, question: Question) -> Result<Answer> {
    let js = &context.js;
    let mut answer = Answer {
        id: question.guess,
        game_id: question.game,
        game: None,
        scored: None,
        rejection: None,
    };
    let id = &answer.id;
    let subject = |stream| {
        js.names()
            .outcome(stream, answer.game_id.as_ref(), Some(id))
    };

    let mut rejection = None;
    if let Some(game) = &answer.game_id {
        let read = |game: &Game| {
            answer.game = Some(Summary::of(game));
            answer.scored = game.entry(id).map(|attempt| Accepted {
                player: attempt.player.clone(),
                entry: Some(Entry::of(game, attempt)),
            });
            let latest = game.rejections(Some(id)).last();
            rejection = latest.map(|it| Found::in_game(js.names(), it));
        };
        context.find_game(game, read).await?;
    } else if let Some(result) = js.last(Stream::Results, &subject(Stream::Results)).await? {
        let Scored { player, .. } = result.json()?;
        let entry = None;
        answer.scored = Some(Accepted { player, entry });
    }

    // A game knows only the rejections from its own time.
    if rejection.is_none() {
        let filter = subject(Stream::Rejected) + ".*";
        let stored = js.last(Stream::Rejected, &filter).await?;
        rejection = stored.and_then(Found::in_stream);
    }
    if let Some(found) = rejection {
        answer.rejection = Some(found.with_player(js).await?);
    }
    Ok(answer)
}

/// The id's latest outcome in each stream, whichever game it names. That finds a unique id in a game
/// of any age that is neither blind nor archived, in a game that does not exist, and in no game.
pub async fn in_any_game(context: &Context, id: &GuessId) -> Result<Vec<Answer>> {
    let mut answers: Vec<Answer> = Vec::new();
    for (stream, copy) in [(Stream::Results, ""), (Stream::Rejected, ".*")] {
        let filter = format!("{}.*.{id}{copy}", context.js.names().root(stream));
        let Some(outcome) = context.js.last(stream, &filter).await? else {
            continue;
        };
        let game = game_in(&outcome.subject);
        if answers.iter().all(|answer| answer.game_id != game) {
            let guess = id.clone();
            answers.push(show(context, Question { game, guess }).await?);
        }
    }
    answers.retain(Answer::has_outcome);
    Ok(answers)
}

/// The game in an outcome's subject, such as `scoring.results.room-7.g1`.
fn game_in(subject: &str) -> Option<GameId> {
    let token = subject.split('.').nth(2).filter(|&token| token != "_")?;
    token.parse().ok()
}

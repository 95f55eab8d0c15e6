//! What became of one guess id.

use anyhow::Result;
use scoring_client::{GameId, GuessId, Player, Scored, Stream};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::rejections::{RawRejection, ShownRejection};
use super::shown::{GameSummary, ShownGuess};

#[derive(Deserialize)]
pub struct GuessQuery {
    pub game: Option<GameId>,
    pub guess: GuessId,
}

/// After a conflict or a corrected resend, an id has both a result and a rejection.
#[derive(Serialize)]
pub struct GuessResponse {
    id: GuessId,
    /// The game that the guess names.
    pub game_id: Option<GameId>,
    /// None if there is no such game.
    game: Option<GameSummary>,
    scored: Option<ScoredGuess>,
    /// The id's latest rejection.
    rejection: Option<ShownRejection>,
}

#[derive(Serialize)]
struct ScoredGuess {
    player: Option<Player>,
    /// None for a self-contained guess.
    entry: Option<ShownGuess>,
}

impl GuessResponse {
    pub fn has_outcome(&self) -> bool {
        self.scored.is_some() || self.rejection.is_some()
    }
}

pub async fn show(context: &Context, query: GuessQuery) -> Result<GuessResponse> {
    let js = &context.js;
    let mut response = GuessResponse {
        id: query.guess,
        game_id: query.game,
        game: None,
        scored: None,
        rejection: None,
    };
    let id = &response.id;
    let subject = |stream| {
        js.names()
            .outcome(stream, response.game_id.as_ref(), Some(id))
    };

    let mut rejection = None;
    if let Some(game) = &response.game_id {
        let read = |game: &Game| {
            response.game = Some(GameSummary::of(game));
            response.scored = game.entry(id).map(|attempt| ScoredGuess {
                player: attempt.player.clone(),
                entry: Some(ShownGuess::of(game, attempt)),
            });
            let latest = game.rejections(Some(id)).last();
            rejection = latest.map(|it| RawRejection::in_game(js.names(), it));
        };
        context.find_game(game, read).await?;
    } else if let Some(result) = js.last(Stream::Results, &subject(Stream::Results)).await? {
        let Scored { player, .. } = result.json()?;
        let entry = None;
        response.scored = Some(ScoredGuess { player, entry });
    }

    // A game has no rejections from before it was created, so look in the stream too.
    if rejection.is_none() {
        let filter = subject(Stream::Rejected) + ".*";
        let stored = js.last(Stream::Rejected, &filter).await?;
        rejection = stored.and_then(RawRejection::in_stream);
    }
    if let Some(found) = rejection {
        response.rejection = Some(found.with_player(js).await?);
    }
    Ok(response)
}

/// Finds the id's latest result and latest rejection by a wildcard over all games. That covers
/// games of any age, unknown games and self-contained guesses, but not blind or archived games.
pub async fn in_any_game(context: &Context, id: &GuessId) -> Result<Vec<GuessResponse>> {
    let mut responses: Vec<GuessResponse> = Vec::new();
    for (stream, copy) in [(Stream::Results, ""), (Stream::Rejected, ".*")] {
        let filter = format!("{}.*.{id}{copy}", context.js.names().root(stream));
        let Some(outcome) = context.js.last(stream, &filter).await? else {
            continue;
        };
        let game = game_in(&outcome.subject);
        if responses.iter().all(|response| response.game_id != game) {
            let guess = id.clone();
            responses.push(show(context, GuessQuery { game, guess }).await?);
        }
    }
    responses.retain(GuessResponse::has_outcome);
    Ok(responses)
}

/// The game in an outcome's subject, such as `scoring.results.room-7.g1`.
fn game_in(subject: &str) -> Option<GameId> {
    let token = subject.split('.').nth(2).filter(|&token| token != "_")?;
    token.parse().ok()
}

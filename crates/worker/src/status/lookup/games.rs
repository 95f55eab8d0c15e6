//! A page of the list of games: those that are held, and then the newest.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{GameId, State};
use scoring_service::broker::fault::Fault;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::shown::Summary;
use super::typed::Typed;

const MOST_GAMES: usize = 50;
const GAMES_AT_ONCE: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Question {
    /// Part of an id.
    q: Typed,
    state: Option<Filter>,
    offset: usize,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Filter {
    Held,
    Open,
    Closing,
    Settled,
}

#[derive(Serialize)]
pub struct Answer {
    games: Vec<Summary>,
    /// How many match, on all pages together.
    total: usize,
}

pub async fn list(context: &Context, question: Question) -> Result<Answer> {
    let matching = matching(context, &question).await?;
    let limit = question.limit.unwrap_or(MOST_GAMES).min(MOST_GAMES);
    let on_page = matching.iter().skip(question.offset).take(limit);
    let summary = async |id| match context.find_game(id, Summary::of).await {
        // The page has a warning about that game, and the others can still be listed.
        Err(fault) if fault.is_about_one_record() => Ok(None),
        found => found,
    };
    let reads = stream::iter(on_page).map(summary);
    let games: Vec<_> = reads.buffered(GAMES_AT_ONCE).try_collect().await?;
    Ok(Answer {
        games: games.into_iter().flatten().collect(),
        total: matching.len(),
    })
}

pub async fn held(context: &Context) -> Result<Vec<GameId>, Fault> {
    let question = Question {
        state: Some(Filter::Held),
        ..Question::default()
    };
    matching(context, &question).await
}

async fn matching(context: &Context, question: &Question) -> Result<Vec<GameId>, Fault> {
    let state = match question.state {
        None | Some(Filter::Held) => None,
        Some(Filter::Open) => Some(State::Open),
        Some(Filter::Closing) => Some(State::Closing),
        Some(Filter::Settled) => Some(State::Settled),
    };
    let mut ids = context.newest_first(state).await?;
    ids.retain(|id| question.q.is_part_of(id));

    let now = context.replica.state().await?;
    let unsettled = &now.games.roster().unsettled;
    let is_held = |id: &GameId| unsettled.get(id).is_some_and(|game| game.held().is_some());
    let (mut held, others): (Vec<_>, Vec<_>) = ids.into_iter().partition(is_held);
    if !matches!(question.state, Some(Filter::Held)) {
        held.extend(others);
    }
    Ok(held)
}

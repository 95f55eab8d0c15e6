//! A page of the list of games: those that are held, and then the newest.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{GameId, State};
use scoring_service::broker::fault::BrokerFault;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::search_text::SearchText;
use super::shown::GameSummary;

const MAX_GAMES: usize = 50;
const GAMES_AT_ONCE: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GamesQuery {
    /// Part of an id.
    q: SearchText,
    state: Option<StateFilter>,
    offset: usize,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StateFilter {
    Held,
    Open,
    Closing,
    Settled,
}

#[derive(Serialize)]
pub struct GamesResponse {
    games: Vec<GameSummary>,
    /// How many match, on all pages together.
    total: usize,
}

pub async fn list(context: &Context, query: GamesQuery) -> Result<GamesResponse> {
    let matching = matching(context, &query).await?;
    let limit = query.limit.unwrap_or(MAX_GAMES).min(MAX_GAMES);
    let on_page = matching.iter().skip(query.offset).take(limit);
    let summary = async |id| match context.find_game(id, GameSummary::of).await {
        // Skip an unreadable game, so that the others are still listed. The status warns of it.
        Err(fault) if fault.is_about_one_record() => Ok(None),
        found => found,
    };
    let reads = stream::iter(on_page).map(summary);
    let games: Vec<_> = reads.buffered(GAMES_AT_ONCE).try_collect().await?;
    Ok(GamesResponse {
        games: games.into_iter().flatten().collect(),
        total: matching.len(),
    })
}

pub async fn held(context: &Context) -> Result<Vec<GameId>, BrokerFault> {
    let query = GamesQuery {
        state: Some(StateFilter::Held),
        ..GamesQuery::default()
    };
    matching(context, &query).await
}

async fn matching(context: &Context, query: &GamesQuery) -> Result<Vec<GameId>, BrokerFault> {
    let state = match query.state {
        None | Some(StateFilter::Held) => None,
        Some(StateFilter::Open) => Some(State::Open),
        Some(StateFilter::Closing) => Some(State::Closing),
        Some(StateFilter::Settled) => Some(State::Settled),
    };
    let mut ids = context.newest_first(state).await?;
    ids.retain(|id| query.q.is_part_of(id));

    let now = context.replica.state().await?;
    let unsettled = &now.games.roster().unsettled;
    let is_held = |id: &GameId| unsettled.get(id).is_some_and(|game| game.held().is_some());
    let (mut held, others): (Vec<_>, Vec<_>) = ids.into_iter().partition(is_held);
    if !matches!(query.state, Some(StateFilter::Held)) {
        held.extend(others);
    }
    Ok(held)
}

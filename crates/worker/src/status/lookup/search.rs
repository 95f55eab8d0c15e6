//! Finds a player or a guess id, for somebody who does not know the game.
//!
//! It goes through the games from the newest, and stops at the first of three limits. The answer
//! says how far it got, and the next request can go on from there.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use scoring_client::{GameId, GuessId};
use scoring_referee::Game;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::context::Context;
use super::guess::{self, GuessQuery, GuessResponse};
use super::player::PlayerActivity;
use super::search_text::SearchText;
use super::shown::GameSummary;

const MAX_GAMES: usize = 500;
const MAX_MATCHES: usize = 20;
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Kept low, so that a search does not take the broker away from play.
const GAMES_AT_ONCE: usize = 4;

#[derive(Deserialize)]
pub struct SearchQuery {
    q: SearchText,
    /// The only game to look in.
    game: Option<GameId>,
    /// How many of the newest games to pass over.
    #[serde(default)]
    offset: usize,
}

#[derive(Default, Serialize)]
pub struct SearchResponse {
    players: Vec<PlayerMatch>,
    guesses: Vec<GuessResponse>,
    /// The games in which something may have been missed.
    problems: Vec<Problem>,
    /// How many games this request searched, out of `total`.
    searched: usize,
    total: usize,
}

#[derive(Serialize)]
struct PlayerMatch {
    game: GameSummary,
    /// Holds only the player's latest guess.
    #[serde(flatten)]
    activity: PlayerActivity,
}

#[derive(Serialize)]
struct Problem {
    game: Option<GameId>,
    problem: String,
}

pub async fn run(context: &Context, query: SearchQuery) -> Result<SearchResponse> {
    let SearchQuery { q, game, offset } = &query;
    let games = match game {
        Some(game) => vec![context.game(game, |it| it.id().clone()).await?],
        None => context.newest_first(None).await?,
    };
    let mut response = SearchResponse {
        total: games.len(),
        ..SearchResponse::default()
    };
    if q.is_empty() {
        response.searched = games.len();
        return Ok(response);
    }
    if let (Some(id), 0) = (q.as_guess_id(), offset) {
        response.add(game.as_ref(), by_id(context, game.clone(), id).await);
    }

    let search = async |game| (game, in_game(context, game, q).await);
    let searches = stream::iter(games.iter().skip(*offset).take(MAX_GAMES)).map(search);
    let in_time = searches
        .buffered(GAMES_AT_ONCE)
        .take_until(sleep(TIME_LIMIT));
    let mut in_time = pin!(in_time);
    while response.match_count() < MAX_MATCHES
        && let Some((game, found)) = in_time.next().await
    {
        response.add(Some(game), found);
        response.searched += 1;
    }
    Ok(response)
}

/// Looks for an id in one game, or else in the streams.
async fn by_id(context: &Context, game: Option<GameId>, guess: GuessId) -> Result<SearchResponse> {
    let mut guesses = match game {
        Some(_) => vec![guess::show(context, GuessQuery { game, guess }).await?],
        None => guess::in_any_game(context, &guess).await?,
    };
    guesses.retain(GuessResponse::has_outcome);
    Ok(SearchResponse {
        guesses,
        ..SearchResponse::default()
    })
}

async fn in_game(
    context: &Context,
    id: &GameId,
    search_text: &SearchText,
) -> Result<SearchResponse> {
    let read = |game: &Game| {
        let has = |id: &GuessId| game.entry(id).is_some() || !game.rejections(Some(id)).is_empty();
        (
            players_in(game, search_text),
            search_text.as_guess_id().filter(has),
        )
    };
    let (mut found, guess) = context.find_game(id, read).await?.unwrap_or_default();
    if let Some(guess) = guess {
        found.guesses = by_id(context, Some(id.clone()), guess).await?.guesses;
    }
    Ok(found)
}

fn players_in(game: &Game, search_text: &SearchText) -> SearchResponse {
    let mut found = SearchResponse::default();
    let players = game.find_players(|player| search_text.matches_player(player));
    if players.len() > MAX_MATCHES {
        let alike = players.len();
        found.problems.push(Problem {
            game: Some(game.id().clone()),
            problem: format!("{alike} names look like this, and only {MAX_MATCHES} are shown"),
        });
    }
    for player in players.iter().take(MAX_MATCHES) {
        found.players.push(PlayerMatch {
            game: GameSummary::of(game),
            activity: PlayerActivity::of(game, player, 0, 1),
        });
    }
    found
}

impl SearchResponse {
    fn match_count(&self) -> usize {
        self.players.len() + self.guesses.len() + self.problems.len()
    }

    /// One game that cannot be read does not end the search.
    fn add(&mut self, game: Option<&GameId>, found: Result<Self>) {
        match found {
            Ok(found) => {
                self.players.extend(found.players);
                self.problems.extend(found.problems);
                for guess in found.guesses {
                    if self.guesses.iter().all(|it| it.game_id != guess.game_id) {
                        self.guesses.push(guess);
                    }
                }
            }
            Err(error) => self.problems.push(Problem {
                game: game.cloned(),
                problem: format!("{error:#}"),
            }),
        }
    }
}

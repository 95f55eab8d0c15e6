//! The routes under `/page`, from which the page's scripts get their JSON.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use scoring_client::{GameId, Page};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lookup::context::{Context, NotFound};
use super::lookup::runner::Runner;
use super::lookup::{game, games, guess, player, rejections, search};
use super::readings::Readings;
use super::snapshot::BoardView;
use crate::broker::connection::Connection;

const BOARD_ROWS: u64 = 20;

/// JavaScript rounds any larger integer.
const LARGEST_EXACT_INTEGER: u64 = (1 << 53) - 1;

struct App {
    runner: Runner,
    readings: Readings,
}

pub fn routes(connection: Connection, readings: Readings) -> Router {
    let runner = Runner::new(connection);
    Router::new()
        .route("/page/status", get(status))
        .route("/page/list", lookup(games::list))
        .route("/page/game", lookup(game::show))
        .route("/page/player", lookup(player::show))
        .route("/page/guess", lookup(guess::show))
        .route("/page/rejections", lookup(rejections::list))
        .route("/page/search", lookup(search::run))
        // The first release had these two, and other programs may read them.
        .route("/page/games", get(open_games))
        .route("/page/board", get(board))
        .with_state(Arc::new(App { runner, readings }))
}

/// A route that reads a question from the query string, and has `answer` answer it.
fn lookup<Question, Answer>(
    answer: impl AsyncFn(&Context, Question) -> Result<Answer> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>>
where
    Question: DeserializeOwned + Send + 'static,
    Answer: Serialize,
{
    let handle = move |State(app): State<Arc<App>>, Query(question): Query<Question>| async move {
        let job = async move |context: &Context| {
            let mut value = serde_json::to_value(answer(context, question).await?)?;
            quote_large_integers(&mut value);
            Ok(value)
        };
        respond(app.runner.run(job).await)
    };
    get(handle)
}

fn quote_large_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.as_u64() > Some(LARGEST_EXACT_INTEGER) => {
            *value = number.to_string().into();
        }
        Value::Array(items) => items.iter_mut().for_each(quote_large_integers),
        Value::Object(fields) => fields.values_mut().for_each(quote_large_integers),
        _ => {}
    }
}

fn respond(answer: Result<impl Serialize>) -> Response {
    match answer {
        Ok(value) => ([(header::CACHE_CONTROL, "no-store")], Json(value)).into_response(),
        Err(error) if error.is::<NotFound>() => {
            (StatusCode::NOT_FOUND, error.to_string()).into_response()
        }
        Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response(),
    }
}

async fn status(State(app): State<Arc<App>>) -> Response {
    respond(app.readings.next().await)
}

async fn open_games(State(app): State<Arc<App>>) -> Response {
    let job = async |context: &Context| {
        let open = Some(scoring_client::State::Open);
        let games = context.api.games(open, Page::default()).await?;
        let ids: Vec<GameId> = games.into_iter().map(|game| game.settings.id).collect();
        Ok(ids)
    };
    respond(app.runner.run(job).await)
}

#[derive(Deserialize)]
struct BoardQuery {
    game: GameId,
}

async fn board(State(app): State<Arc<App>>, Query(query): Query<BoardQuery>) -> Response {
    let job = async move |context: &Context| {
        let page = Page::first(BOARD_ROWS);
        let board = context.api.board(&query.game, page).await?;
        let record = context.find_game(&query.game).await?;
        let disqualified = record.map(|record| record.view().disqualified);
        Ok(BoardView {
            board,
            disqualified: disqualified.unwrap_or_default(),
        })
    };
    respond(app.runner.run(job).await)
}

//! The routes under `/page`, from which the page's scripts get their JSON.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json, Router};
use scoring_service::telemetry::metrics::Metrics;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::lookup::context::{Context, NotFound};
use super::lookup::runner::LookupRunner;
use super::lookup::{game, games, guess, money, player, preview, rejections, search};
use crate::http::guard::{Caller, Refusal};
use crate::http::keys::Scope;

/// JavaScript rounds any larger integer.
const LARGEST_EXACT_INTEGER: u64 = (1 << 53) - 1;

pub fn routes(runner: LookupRunner, metrics: &Arc<Metrics>) -> Router {
    let metrics = metrics.clone();
    Router::new()
        .route("/page/me", get(caller))
        .route(
            "/page/rates",
            get(async move || respond(Ok(metrics.rates.samples()))),
        )
        .route("/page/money", lookup(money::show))
        .route(
            "/page/preview",
            lookup(preview::show).layer(from_fn(only_for_rulers)),
        )
        .route("/page/status", get(status))
        .route("/page/list", lookup(games::list))
        .route("/page/game", lookup(game::show))
        .route("/page/player", lookup(player::show))
        .route("/page/guess", lookup(guess::show))
        .route("/page/rejections", lookup(rejections::list))
        .route("/page/search", lookup(search::run))
        .with_state(Arc::new(runner))
}

/// A route that parses the query string, and runs `answer` on the look-up thread.
fn lookup<Params, Body>(
    answer: impl AsyncFn(&Context, Params) -> Result<Body> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<LookupRunner>>
where
    Params: DeserializeOwned + Send + 'static,
    Body: Serialize,
{
    let handle = move |State(runner): State<Arc<LookupRunner>>, Query(params): Query<Params>| async move {
        let job = async move |context: &Context| {
            let mut value = serde_json::to_value(answer(context, params).await?)?;
            quote_large_integers(&mut value);
            Ok(value)
        };
        respond(runner.look_up(job).await)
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

async fn status(State(runner): State<Arc<LookupRunner>>) -> Response {
    respond(runner.status().await)
}

async fn caller(Extension(caller): Extension<Caller>) -> Response {
    respond(Ok(json!({"may_rule": caller.scope == Scope::Rule})))
}

/// Requires the `rule` scope, as a preview shows a blind game's winners before it has settled.
async fn only_for_rulers(
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    if caller.scope < Scope::Rule {
        return Refusal::NeedsScope(Scope::Rule).into_response();
    }
    next.run(request).await
}

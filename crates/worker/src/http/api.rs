//! The routes under `/v1`. An endpoint's body goes as it came to the handlers that serve NATS too.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{self, Body};
use axum::extract::Query;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::Incoming;
use itertools::Itertools;
use scoring_client::RejectionCode::{Malformed, TooLarge};
use scoring_client::{ApiError, ErrorReply, MAX_MESSAGE_BYTES, Request as Call, to_json};
use scoring_service::api::{LocalApi, LocalCall};
use scoring_service::broker::{trace_parent, trace_state};
use serde_json::json;
use tokio::time::timeout;

use super::feeds::Feeds;
use super::guard::{self, Refusal};
use super::keys::{Keys, Scope};
use super::openapi::{self, ENDPOINTS, Endpoint};

/// How long a client has to send a body.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Api {
    worker: LocalApi,
    keys: Arc<Keys>,
    feeds: Feeds,
}

#[derive(Clone, Copy)]
pub enum Route {
    Endpoint(&'static Endpoint),
    Watch,
    Document,
    Unknown,
}

impl Route {
    fn scope(self) -> Scope {
        match self {
            Self::Endpoint(endpoint) => endpoint.scope,
            _ => Scope::Read,
        }
    }

    fn methods(self) -> &'static [Method] {
        match self {
            Self::Endpoint(endpoint) if endpoint.scope > Scope::Read => &[Method::POST],
            Self::Endpoint(_) => &[Method::GET, Method::POST],
            _ => &[Method::GET],
        }
    }
}

impl Api {
    pub fn new(worker: &LocalApi, keys: &Arc<Keys>, most_feeds: usize) -> Self {
        Self {
            worker: worker.clone(),
            keys: keys.clone(),
            feeds: Feeds::new(worker, most_feeds),
        }
    }

    /// `None` if the request is not for the API.
    pub fn route_of(request: &Request<Incoming>) -> Option<Route> {
        Some(match request.uri().path().strip_prefix("/v1/")? {
            "watch" => Route::Watch,
            "openapi.json" => Route::Document,
            name => ENDPOINTS
                .iter()
                .find(|it| it.name == name)
                .map_or(Route::Unknown, Route::Endpoint),
        })
    }

    pub async fn answer(&self, route: Route, peer: IpAddr, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let caller = match guard::admit(&self.keys, route.scope(), peer, &head.headers) {
            Ok(caller) => caller,
            Err(refusal) => return refuse(&refusal),
        };
        let answer = match route {
            Route::Unknown => {
                let message = "there is no such endpoint; /v1/openapi.json lists them";
                Err(ApiError::new(ApiError::NOT_FOUND, message))
            }
            _ if !route.methods().contains(&head.method) => return refuse_method(route),
            Route::Endpoint(endpoint) => self.call(endpoint, &head, body, caller.name).await,
            Route::Watch => self.watch(&head.uri).await,
            Route::Document => Ok(json_reply(to_json(&openapi::document()))),
        };
        answer.unwrap_or_else(|error| {
            let status = StatusCode::from_u16(error.status()).expect("it is an HTTP status");
            (status, error_reply(error)).into_response()
        })
    }

    async fn call(
        &self,
        endpoint: &Endpoint,
        head: &Parts,
        body: Incoming,
        caller: Option<String>,
    ) -> Result<Response, ApiError> {
        let body = match (&head.method, head.uri.query()) {
            (&Method::GET, _) => query_as_json(&head.uri)?,
            (_, None | Some("")) => read_body(body).await?,
            // A request is never half understood.
            _ => {
                return Err(ApiError::new(
                    Malformed,
                    "a POST has its fields in its body, and no query",
                ));
            }
        };
        let call = self.worker.call(LocalCall {
            endpoint: endpoint.name,
            body,
            headers: trace_context(&head.headers),
            caller,
        });
        Ok(json_reply(call.await?))
    }

    async fn watch(&self, uri: &Uri) -> Result<Response, ApiError> {
        // A feed takes the same fields as this endpoint does.
        match Call::parse("game.get", &query_as_json(uri)?)? {
            Call::GameGet(request) => self.feeds.open(request.game).await,
            _ => unreachable!("it was parsed as that"),
        }
    }
}

async fn read_body(body: Incoming) -> Result<Bytes, ApiError> {
    let too_large = || {
        let message = format!("message has more than the limit of {MAX_MESSAGE_BYTES} bytes");
        ApiError::new(TooLarge, message)
    };
    if hyper::body::Body::size_hint(&body).lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    let is_cut_off = |error: &axum::Error| {
        std::error::Error::source(error).is_some_and(|cause| cause.is::<hyper::Error>())
    };
    match timeout(
        BODY_TIMEOUT,
        body::to_bytes(Body::new(body), MAX_MESSAGE_BYTES),
    )
    .await
    {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) if !is_cut_off(&error) => Err(too_large()),
        _ => Err(ApiError::new(Malformed, "the body did not arrive whole")),
    }
}

/// Every value is a string, which the parser takes for a number or a flag too. A repeated key stays
/// repeated, so that it is refused.
fn query_as_json(uri: &Uri) -> Result<Bytes, ApiError> {
    let unreadable = |_| ApiError::new(Malformed, "the query cannot be read");
    let Query::<Vec<(String, String)>>(pairs) = Query::try_from_uri(uri).map_err(unreadable)?;
    let field = |(key, value)| format!("{}:{}", json!(key), json!(value));
    Ok(format!("{{{}}}", pairs.into_iter().map(field).join(",")).into())
}

fn trace_context(headers: &HeaderMap) -> Option<async_nats::HeaderMap> {
    headers.get(trace_parent::HEADER)?;
    let mut kept = async_nats::HeaderMap::new();
    for name in [trace_parent::HEADER, trace_state::HEADER] {
        for value in headers.get_all(name).iter().flat_map(HeaderValue::to_str) {
            kept.append(name, value);
        }
    }
    Some(kept)
}

fn json_reply(body: Bytes) -> Response {
    let mut reply = Response::new(body.into());
    for (name, value) in [
        (header::CONTENT_TYPE, "application/json"),
        (header::CACHE_CONTROL, "no-store"),
        // Players' names are in it, and no browser may take it for a page or a script.
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        reply
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    reply
}

fn error_reply(error: ApiError) -> Response {
    json_reply(to_json(&ErrorReply { error }))
}

fn refuse(refusal: &Refusal) -> Response {
    let status = refusal.status();
    let code = if status == StatusCode::UNAUTHORIZED {
        "unauthorized"
    } else {
        "forbidden"
    };
    let reply = error_reply(ApiError::new(code, refusal.words()));
    (status, refusal.challenges(), reply).into_response()
}

fn refuse_method(route: Route) -> Response {
    let allowed = route.methods().iter().join(", ");
    let reply = error_reply(ApiError::new(
        "wrong_method",
        format!("this route takes {allowed}"),
    ));
    (
        StatusCode::METHOD_NOT_ALLOWED,
        [(header::ALLOW, allowed)],
        reply,
    )
        .into_response()
}

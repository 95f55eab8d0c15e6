//! The API as a NATS micro service, with the settler beside it.
//!
//! It has a connection and a thread of its own, so that neither a large board nor a request with an
//! unparsable header holds up the scoring.

use std::collections::HashMap;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::service::endpoint::Endpoint;
use async_nats::service::{self, NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, ServiceExt};
use futures_util::StreamExt;
use futures_util::stream::{SelectAll, select_all};
use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{ApiError, ErrorReply, RejectionCode, Request, to_json};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::api::Api;
use super::settler::Settler;
use crate::telemetry::metrics::Metrics;

const AT_ONCE: usize = 256;

/// How long a stopping worker goes on with the requests that it has.
const DRAIN: Duration = Duration::from_secs(2);

pub struct Service {
    _service: service::Service,
    requests: SelectAll<Endpoint>,
}

impl Service {
    /// Subscribes. Requests wait from here until [`run`](Self::run).
    pub async fn start(js: &JetStream) -> Result<Self, Fault> {
        let service = js
            .nats()
            .service_builder()
            .description("Games, results and boards");
        let service = service.metadata(HashMap::from([(
            "namespace".to_owned(),
            js.names().to_string(),
        )]));
        let service = service
            .start(js.names(), env!("CARGO_PKG_VERSION"))
            .await
            .map_err(Fault::other)?;
        let mut endpoints = Vec::new();
        for name in Request::ENDPOINTS {
            let endpoint = service
                .endpoint_builder()
                .name(name.replace('.', "-"))
                .add(js.names().api(name));
            endpoints.push(endpoint.await.map_err(Fault::other)?);
        }
        Ok(Self {
            _service: service,
            requests: select_all(endpoints),
        })
    }

    pub async fn run(self, js: &JetStream, stop: &CancellationToken, metrics: &Metrics) {
        let api = Api::new(js);
        let requests = self.requests.take_until(stop.cancelled());
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            () = requests.for_each_concurrent(AT_ONCE, |request| respond(js, &api, request)) => {}
            () = overdue => {}
            never = Settler::new(js, metrics).run() => match never {},
        }
        // The last replies are only queued so far. If they cannot be sent, their askers try another
        // worker.
        let _ = tokio::time::timeout(DRAIN, js.nats().flush()).await;
    }
}

async fn respond(js: &JetStream, api: &Api<'_>, request: service::Request) {
    let endpoint = request
        .message
        .subject
        .strip_prefix(&js.names().api(""))
        .unwrap_or_default();
    let answer = match Request::parse(endpoint, &request.message.payload) {
        Ok(parsed) => api.answer(parsed).await,
        Err(rejection) => Err(rejection.into()),
    };
    let fits = |body: bytes::Bytes| match body.len() {
        size if size <= js.nats().max_payload() => Ok(body),
        size => Err(ApiError::new(
            RejectionCode::TooLarge,
            format!("the answer has {size} bytes; ask for a smaller limit"),
        )),
    };
    let mut headers = HeaderMap::new();
    // The library's own error reply has no body, so the headers are set here.
    let body = answer.and_then(fits).unwrap_or_else(|error| {
        let status = match error.code.as_str() {
            ApiError::UNAVAILABLE => "503",
            ApiError::NOT_FOUND | "unknown_game" => "404",
            ApiError::GAME_EXISTS | "id_conflict" => "409",
            _ => "400",
        };
        if error.code == ApiError::UNAVAILABLE {
            warn!("cannot answer {endpoint}: {}", error.message);
        }
        headers.insert(
            NATS_SERVICE_ERROR,
            error.to_string().replace(char::is_control, " "),
        );
        headers.insert(NATS_SERVICE_ERROR_CODE, status);
        to_json(&ErrorReply { error })
    });
    if let Err(error) = request.respond_with_headers(Ok(body), headers).await {
        debug!("no reply was sent on {endpoint}: {error}");
    }
}

//! Takes the API's requests as a NATS micro service, so that `nats micro ls` lists the workers.

use std::collections::HashMap;

use async_nats::service::{self, ServiceExt};
use async_nats::{HeaderMap, Message};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll};
use scoring_client::{Namespace, Request};

use super::fault::Fault;
use super::link::{JetStream, Link};

/// The subscriptions to every endpoint. One worker gets each request.
pub struct Endpoints {
    pub calls: SelectAll<BoxStream<'static, Call>>,
    /// Answers the micro protocol's own requests, for as long as it is kept.
    _service: Option<service::Service>,
}

/// A request that awaits its reply.
pub enum Call {
    Nats(service::Request),
    #[cfg(test)]
    Simulated(Message, std::sync::Arc<dyn super::link::Simulated>),
}

impl Endpoints {
    pub async fn subscribe(js: &JetStream) -> Result<Self, Fault> {
        match js.nats() {
            Link::Nats(nats) => Self::register(nats, js.names())
                .await
                .map_err(Fault::Service),
            #[cfg(test)]
            Link::Simulated(simulated) => {
                let link = simulated.clone();
                let requests = simulated.subscribe(js.names().api(">").into(), true);
                let calls =
                    requests.map(move |request| Call::Simulated(request.message, link.clone()));
                Ok(Self {
                    calls: SelectAll::from_iter([calls.boxed()]),
                    _service: None,
                })
            }
        }
    }

    async fn register(
        nats: &async_nats::Client,
        names: &Namespace,
    ) -> Result<Self, async_nats::Error> {
        let service = nats
            .service_builder()
            .description("Games, results and boards")
            .metadata(HashMap::from([("namespace".to_owned(), names.to_string())]))
            .start(names, env!("CARGO_PKG_VERSION"))
            .await?;
        let mut calls = SelectAll::new();
        for name in Request::ENDPOINTS {
            let builder = service.endpoint_builder().name(name.replace('.', "-"));
            let endpoint = builder.add(names.api(name)).await?;
            calls.push(endpoint.map(Call::Nats).boxed());
        }
        Ok(Self {
            calls,
            _service: Some(service),
        })
    }
}

impl Call {
    pub fn message(&self) -> &Message {
        match self {
            Self::Nats(request) => &request.message,
            #[cfg(test)]
            Self::Simulated(message, _) => message,
        }
    }

    pub async fn reply(&self, headers: HeaderMap, body: Bytes) -> Result<(), Fault> {
        match self {
            Self::Nats(request) => request.respond_with_headers(Ok(body), headers).await?,
            #[cfg(test)]
            Self::Simulated(request, link) => link.publish(Message {
                subject: request
                    .reply
                    .clone()
                    .expect("the simulation awaits every reply"),
                reply: None,
                headers: Some(headers),
                payload: body,
                ..request.clone()
            }),
        }
        Ok(())
    }
}

//! Takes the API's requests as a NATS micro service, so that `nats micro ls` lists the workers.

use std::collections::HashMap;
use std::sync::Arc;

use async_nats::service::error::Error as MicroError;
use async_nats::service::{self, NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, ServiceExt};
use async_nats::{HeaderMap, Message};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll};
use scoring_client::{Namespace, Request};

use super::fault::BrokerFault;
use super::link::{JetStream, Link};

/// The subscriptions to every endpoint. One worker gets each request.
pub struct Endpoints {
    pub calls: SelectAll<BoxStream<'static, Call>>,
    /// Answers the micro protocol's own requests, for as long as it is kept.
    _service: Option<service::Service>,
}

/// A request that awaits its reply.
pub enum Call {
    Nats(Box<service::Request>, Arc<async_nats::Client>),
    #[cfg(test)]
    Simulated(Message, Arc<dyn super::link::Simulated>),
}

impl Endpoints {
    pub async fn subscribe(js: &JetStream) -> Result<Self, BrokerFault> {
        match js.nats() {
            Link::Nats(nats) => Self::register(nats, js.names())
                .await
                .map_err(BrokerFault::Service),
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
            let nats = Arc::new(nats.clone());
            calls.push(
                endpoint
                    .map(move |request| Call::Nats(Box::new(request), nats.clone()))
                    .boxed(),
            );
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
            Self::Nats(request, _) => &request.message,
            #[cfg(test)]
            Self::Simulated(message, _) => message,
        }
    }

    pub async fn reply(self, body: Bytes) -> Result<(), BrokerFault> {
        match self {
            Self::Nats(request, _) => request.respond(Ok(body)).await?,
            #[cfg(test)]
            Self::Simulated(request, link) => link.publish(reply_to(request, None, body)),
        }
        Ok(())
    }

    /// Replies with an error, which the service's statistics count.
    pub async fn refuse(self, error: MicroError, body: Bytes) -> Result<(), BrokerFault> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_SERVICE_ERROR, error.status.as_str());
        headers.insert(NATS_SERVICE_ERROR_CODE, error.code.to_string());
        match self {
            Self::Nats(mut request, nats) => {
                // async-nats counts only the errors that it sends itself, and sends those with no
                // body. So let it count this error with an empty reply subject, which makes its
                // send fail, and publish the real reply here.
                let reply_subject = request.message.reply.replace("".into());
                let _never_sent = request.respond(Err(error)).await;
                if let Some(reply_subject) = reply_subject {
                    nats.publish_with_headers(reply_subject, headers, body)
                        .await?;
                }
            }
            #[cfg(test)]
            Self::Simulated(request, link) => link.publish(reply_to(request, Some(headers), body)),
        }
        Ok(())
    }
}

#[cfg(test)]
fn reply_to(mut request: Message, headers: Option<HeaderMap>, payload: Bytes) -> Message {
    let reply_subject = request.reply.take();
    Message {
        subject: reply_subject.expect("the simulation awaits every reply"),
        headers,
        payload,
        ..request
    }
}

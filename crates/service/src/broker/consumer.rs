//! The requests that create a consumer, or start one afresh.

use async_nats::Subject;
use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::config::ConsumerConfig;
use super::fault::{BrokerFault, absent_on};
use super::link::JetStream;

#[derive(Clone, Serialize)]
pub struct CreateConsumer {
    #[serde(skip)]
    pub subject: Subject,
    stream_name: String,
    pub config: ConsumerConfig,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'static str>,
}

impl CreateConsumer {
    /// Creates a consumer of this name, or updates the one that exists.
    pub fn named(js: &JetStream, stream: Stream, name: &str, config: ConsumerConfig) -> Self {
        Self {
            subject: api_subject(js, "CONSUMER.CREATE", stream, name),
            ..Self::temporary(js, stream, config)
        }
    }

    /// Creates a consumer that the server names.
    pub fn temporary(js: &JetStream, stream: Stream, config: ConsumerConfig) -> Self {
        Self {
            subject: js.api_subject("CONSUMER.CREATE", stream, ""),
            stream_name: js.names().stream(stream).to_owned(),
            config,
            action: None,
        }
    }

    /// Has the server refuse to change a consumer that exists.
    pub fn only_if_missing(self) -> Self {
        Self {
            action: Some("create"),
            ..self
        }
    }

    /// Sends the request, with a lower `max_ack_pending` if the broker demands that. A server's own
    /// cap is in no account's info, so only a refusal tells of it.
    pub async fn send(&mut self, js: &JetStream) -> Result<(), BrokerFault> {
        loop {
            let Err(refusal) = js.call::<IgnoredAny>(self.subject.clone(), self).await else {
                return Ok(());
            };
            if !self
                .config
                .cap_ack_pending(ack_pending_cap(&refusal.to_string()))
            {
                return Err(refusal.into());
            }
        }
    }
}

/// Deletes a durable consumer and creates it again, the only way to rewind one that works on every
/// server version. Several callers may do so at once.
pub async fn restart(
    js: &JetStream,
    stream: Stream,
    config: ConsumerConfig,
) -> Result<(), BrokerFault> {
    let name = config.durable_name.clone();
    let subject = api_subject(js, "CONSUMER.DELETE", stream, &name);
    let deleted = js.call::<IgnoredAny>(subject, &json!({})).await;
    absent_on(
        ErrorCode::CONSUMER_NOT_FOUND,
        deleted.map_err(BrokerFault::from),
    )?;
    CreateConsumer::named(js, stream, &name, config)
        .send(js)
        .await
}

/// The cap on `max_ack_pending` that a refusal names, if it is about that.
pub fn ack_pending_cap(refusal: &str) -> Option<u64> {
    let (_, rest) = refusal.split_once("max ack pending exceeds system limit of ")?;
    let digits = rest.split(|each: char| !each.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// The subject of an API operation on a consumer, such as `CONSUMER.INFO`.
pub fn api_subject(js: &JetStream, operation: &str, stream: Stream, consumer: &str) -> Subject {
    js.api_subject(operation, stream, &format!(".{consumer}"))
}

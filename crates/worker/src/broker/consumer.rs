//! The requests that create a consumer.

use async_nats::Subject;
use scoring_client::Stream;
use serde::Serialize;

use super::link::JetStream;
use crate::model::config::ConsumerConfig;

#[derive(Serialize)]
pub struct CreateConsumer {
    #[serde(skip)]
    pub subject: Subject,
    stream_name: String,
    config: ConsumerConfig,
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
}

/// The subject of an API operation on a consumer, such as `CONSUMER.INFO`.
pub fn api_subject(js: &JetStream, operation: &str, stream: Stream, consumer: &str) -> Subject {
    js.api_subject(operation, stream, &format!(".{consumer}"))
}

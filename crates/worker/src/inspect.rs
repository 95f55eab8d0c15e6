//! What the broker says about a stream or the consumer.

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{CONSUMER, Stream};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Deserialize)]
pub struct StreamInfo {
    /// Left as JSON, so that settings this release does not know are neither lost nor overlooked.
    pub config: Value,
    pub created: String,
    pub state: StreamState,
}

#[derive(Clone, Deserialize)]
pub struct StreamState {
    pub messages: u64,
}

#[derive(Clone, Deserialize)]
pub struct ConsumerInfo {
    pub config: Value,
    pub created: String,
    pub delivered: Progress,
    /// Not yet delivered.
    pub num_pending: u64,
    /// Delivered, and not yet acknowledged.
    pub num_ack_pending: u64,
}

impl ConsumerInfo {
    pub fn backlog(&self) -> u64 {
        self.num_pending + self.num_ack_pending
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Progress {
    pub consumer_seq: u64,
}

pub async fn stream(js: &JetStream, stream: Stream) -> Result<StreamInfo, Fault> {
    js.call(js.api_subject("STREAM.INFO", stream, ""), &json!({})).await
}

pub async fn consumer(js: &JetStream) -> Result<ConsumerInfo, Fault> {
    js.call(js.api_subject("CONSUMER.INFO", Stream::Guesses, &format!(".{CONSUMER}")), &json!({})).await
}

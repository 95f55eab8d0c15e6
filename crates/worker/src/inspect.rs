//! What the broker says about a stream or the consumer.

use std::ops::RangeInclusive;

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{CONSUMER, Stream};
use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

#[derive(Clone, Deserialize)]
pub struct StreamInfo {
    /// Left as JSON, so that settings this release does not know are neither lost nor overlooked.
    pub config: Value,
    #[serde(with = "time::serde::rfc3339")]
    pub created: OffsetDateTime,
    pub state: StreamState,
    cluster: Option<Cluster>,
    /// The answering server's clock, from 2.10 on.
    #[serde(default, with = "time::serde::rfc3339::option")]
    pub ts: Option<OffsetDateTime>,
}

#[derive(Clone, Deserialize)]
struct Cluster {
    #[serde(default)]
    leader: String,
}

#[derive(Clone, Deserialize)]
pub struct StreamState {
    pub messages: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    #[serde(default)]
    pub num_subjects: u64,
}

impl StreamState {
    pub fn sequences(&self) -> RangeInclusive<u64> {
        self.first_seq.max(1)..=self.last_seq
    }
}

#[derive(Clone, Deserialize)]
pub struct ConsumerInfo {
    pub config: Value,
    pub created: String,
    pub delivered: Progress,
    pub ack_floor: Progress,
    /// Not yet delivered.
    pub num_pending: u64,
    /// Delivered, and not yet acknowledged.
    pub num_ack_pending: u64,
}

impl ConsumerInfo {
    /// Every guess up to this sequence is acknowledged, and so has its outcome.
    pub fn done_through(&self) -> u64 {
        if self.num_ack_pending == 0 { self.delivered.stream_seq } else { self.ack_floor.stream_seq }
    }

    pub fn backlog(&self) -> u64 {
        self.num_pending + self.num_ack_pending
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Progress {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

pub async fn stream(js: &JetStream, stream: Stream) -> Result<StreamInfo, Fault> {
    let info: StreamInfo = js.call(js.api_subject("STREAM.INFO", stream, ""), &json!({})).await?;
    // During an election any replica may answer, with a state that is behind.
    if info.config["num_replicas"] != 1 && info.cluster.as_ref().is_none_or(|cluster| cluster.leader.is_empty()) {
        return Err(Fault::Other(format!("{} has no leader", js.names().stream(stream))));
    }
    Ok(info)
}

/// A sequence that no message confirmed before this call lies beyond, and that every later message does.
pub async fn position(js: &JetStream, of: Stream) -> Result<u64, Fault> {
    Ok(stream(js, of).await?.state.last_seq)
}

pub async fn consumer(js: &JetStream) -> Result<ConsumerInfo, Fault> {
    js.call(js.api_subject("CONSUMER.INFO", Stream::Guesses, &format!(".{CONSUMER}")), &json!({})).await
}

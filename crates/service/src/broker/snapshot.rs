//! Gets a stream's snapshot from the server, and gives one to it.
//!
//! This is the only way to copy a stream with its sequences, its stamps and its consumers. A
//! snapshot is in the server's own format, and travels in chunks that are each acknowledged.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_nats::{Message, Request, RequestErrorKind, Subject};
use bytes::Bytes;
use scoring_client::jetstream::Requester;
use scoring_client::{Stream, to_json};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::config::StreamConfig;
use super::connection::REQUEST_TIMEOUT;
use super::fault::BrokerFault;
use super::link::{JetStream, Subscription};

const CHUNK_BYTES: usize = 128 << 10;

/// The longest that the server may take over one chunk.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);

/// After the last chunk, the server may yet have to unpack and index the whole stream.
const UNPACK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A stream as it was when its snapshot began. Older servers also put some later messages in.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotInfo {
    pub config: StreamConfig,
    pub state: SnapshotState,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SnapshotState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
}

pub fn chunk_bytes(js: &JetStream) -> usize {
    CHUNK_BYTES.min(js.nats().max_payload())
}

pub struct Download<'a> {
    js: &'a JetStream,
    chunks: Subscription,
    received: u64,
    pub described: SnapshotInfo,
}

impl<'a> Download<'a> {
    pub async fn start(js: &'a JetStream, stream: Stream, with_consumers: bool) -> Result<Self> {
        let inbox = js.nats().new_inbox();
        let chunks = js.nats().subscribe(inbox.clone()).await?;
        let request = json!({
            "deliver_subject": inbox.as_str(),
            "chunk_size": chunk_bytes(js),
            "no_consumers": !with_consumers,
        });
        let subject = js.api_subject("STREAM.SNAPSHOT", stream, "");
        let reply = slow_request(js, subject, to_json(&request), CHUNK_TIMEOUT).await?;
        Ok(Self {
            js,
            chunks,
            received: 0,
            described: parse(&reply)?,
        })
    }

    /// The next chunk, or `None` after the last. Each call acknowledges a chunk, which paces the
    /// server.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let next = timeout(CHUNK_TIMEOUT, self.chunks.next()).await;
        let chunk = next.context("the server stopped sending")??.message;
        if chunk.payload.is_empty() {
            if chunk.status.is_some_and(|status| !status.is_success()) {
                let reason = chunk.description.unwrap_or_default();
                bail!("the server gave up: {reason}");
            }
            return Ok(None);
        }
        self.received += 1;
        if let Some(ack) = chunk.reply {
            // An ack subject ends with its chunk's number.
            let number = ack.rsplit('.').next().and_then(|last| last.parse().ok());
            ensure!(
                number.is_none_or(|number: u64| number == self.received),
                "a part of the snapshot was lost on its way"
            );
            self.js.nats().publish(ack, None, Bytes::new()).await?;
        }
        Ok(Some(chunk.payload))
    }
}

pub struct Upload<'a> {
    js: &'a JetStream,
    subject: Subject,
}

impl<'a> Upload<'a> {
    /// The stream gets the settings in `described`, whatever the snapshot itself says.
    pub async fn start(
        js: &'a JetStream,
        stream: Stream,
        described: &SnapshotInfo,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        struct RestoreAccepted {
            deliver_subject: String,
        }
        let subject = js.api_subject("STREAM.RESTORE", stream, "");
        let reply = slow_request(js, subject, to_json(described), CHUNK_TIMEOUT).await?;
        let subject = parse::<RestoreAccepted>(&reply)?.deliver_subject.into();
        Ok(Self { js, subject })
    }

    pub async fn send(&self, chunk: Bytes) -> Result<()> {
        let reply = slow_request(self.js, self.subject.clone(), chunk, CHUNK_TIMEOUT).await?;
        if !reply.payload.is_empty() {
            bail!(refusal(&reply));
        }
        Ok(())
    }

    /// Returns once the stream exists.
    pub async fn finish(self) -> Result<()> {
        let reply = slow_request(self.js, self.subject, Bytes::new(), UNPACK_TIMEOUT).await?;
        parse::<SnapshotInfo>(&reply).map(drop)
    }
}

/// Whether every replica has all that the stream's leader has. After an upload, only the leader
/// has anything, and the others copy it in their own time.
pub async fn is_replicated(js: &JetStream, stream: Stream) -> Result<bool, BrokerFault> {
    #[derive(Deserialize)]
    struct ReplicationInfo {
        config: StreamConfig,
        #[serde(default)]
        cluster: Followers,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Followers {
        replicas: Vec<Follower>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Follower {
        current: bool,
        lag: u64,
    }

    let subject = js.api_subject("STREAM.INFO", stream, "");
    let info: ReplicationInfo = js.call(subject, &json!({})).await?;
    let followers = info.cluster.replicas.iter();
    let caught_up = followers.filter(|replica| replica.current && replica.lag == 0);
    Ok(caught_up.count() + 1 >= info.config.num_replicas.into())
}

/// A request that may take longer than an ordinary one.
async fn slow_request(
    js: &JetStream,
    subject: Subject,
    body: Bytes,
    limit: Duration,
) -> Result<Message> {
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    let mut backoff = Backoff::default();
    loop {
        let request = Request::new().payload(body.clone()).timeout(Some(limit));
        match js.nats().round_trip(subject.clone(), request).await {
            Ok(reply) => return Ok(reply),
            // A server can hand out a subject before the rest of its cluster knows of the
            // subscription. Nobody got the request, so it is safe to send again.
            Err(RequestErrorKind::NoResponders) if Instant::now() < deadline => {
                sleep(backoff.pause()).await;
            }
            Err(kind) => bail!("no answer on {subject}: {kind}"),
        }
    }
}

fn parse<T: DeserializeOwned>(reply: &Message) -> Result<T> {
    #[derive(Deserialize)]
    struct ApiResponse<T> {
        error: Option<IgnoredAny>,
        #[serde(flatten)]
        fields: T,
    }
    // A refusal may have the other fields too, left empty.
    match serde_json::from_slice(&reply.payload) {
        Ok(ApiResponse {
            error: None,
            fields,
        }) => Ok(fields),
        _ => Err(refusal(reply)),
    }
}

fn refusal(reply: &Message) -> anyhow::Error {
    let json: serde_json::Value = serde_json::from_slice(&reply.payload).unwrap_or_default();
    // Servers before 2.10 refuse a chunk in plain text.
    let text = String::from_utf8_lossy(&reply.payload);
    let reason = json["error"]["description"].as_str().unwrap_or(&text);
    anyhow::anyhow!("the broker refused: {reason}")
}

//! Atomic batches: the server stores all of a batch or none of it, with one sync and one answer.
//!
//! They need nats-server 2.12 and a stream with `allow_atomic`. An older server ignores the headers,
//! and stores each message by itself.

use async_nats::{HeaderMap, HeaderName, Request, RequestErrorKind, Subject};
use bytes::Bytes;
use compact_str::CompactString;
use serde::Deserialize;

use super::{Fault, JetStream, Requester};
use crate::Stream;

const ID: HeaderName = HeaderName::from_static("Nats-Batch-Id");
const SEQUENCE: HeaderName = HeaderName::from_static("Nats-Batch-Sequence");
const COMMIT: HeaderName = HeaderName::from_static("Nats-Batch-Commit");

/// A connection that can also publish without asking for a reply, as a [`Batch`] needs to.
pub trait Poster: Requester {
    /// Queues the message, in order with the connection's requests.
    fn post(&self, message: Outgoing) -> impl Future<Output = Result<(), RequestErrorKind>> + Send;
}

impl Poster for async_nats::Client {
    async fn post(&self, message: Outgoing) -> Result<(), RequestErrorKind> {
        let sent = self.publish_with_headers(message.subject, message.headers, message.body);
        sent.await.map_err(|_| RequestErrorKind::Other)
    }
}

/// A message that is to be stored.
#[derive(Debug, Clone)]
pub struct Outgoing {
    /// Its subject.
    pub subject: Subject,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
}

/// A batch that is being sent. If it is dropped before its commit, the server discards it.
#[derive(Debug)]
pub struct Batch<'a, N> {
    js: &'a JetStream<N>,
    stream: Stream,
    id: String,
    sent: u64,
}

#[derive(Deserialize)]
struct BatchAck {
    stream: CompactString,
    seq: u64,
    #[serde(default)]
    batch: String,
    #[serde(default)]
    count: u64,
}

impl<'a, N: Poster> Batch<'a, N> {
    /// No other batch that is open on the stream may have this `id`, which has up to 64 bytes.
    pub fn new(js: &'a JetStream<N>, stream: Stream, id: String) -> Self {
        Self {
            js,
            stream,
            id,
            sent: 0,
        }
    }

    /// Adds the first message, and waits to hear whether the stream takes batches. A server that is
    /// too old for batches stores the message at once, and this then returns its sequence.
    pub async fn open(&mut self, message: Outgoing) -> Result<Option<u64>, Fault> {
        let (subject, request) = self.number(message).into_request();
        let reply = self.js.round_trip(&subject, request).await?;
        if reply.is_empty() {
            return Ok(None);
        }
        match serde_json::from_slice::<BatchAck>(&reply) {
            Ok(confirmed) if self.is_from_its_stream(&confirmed) => Ok(Some(confirmed.seq)),
            _ => Err(self.misconfirmed()),
        }
    }

    /// Adds a message. If the server does not take it, the commit fails.
    pub async fn add(&mut self, message: Outgoing) -> Result<(), Fault> {
        let subject = message.subject.clone();
        let posted = self.js.nats().post(self.number(message));
        posted
            .await
            .map_err(|kind| Fault::Request { subject, kind })
    }

    /// Adds the last message, and returns the sequences of all of them once they are stored.
    pub async fn commit(mut self, message: Outgoing) -> Result<std::ops::Range<u64>, Fault> {
        let mut message = self.number(message);
        message.headers.insert(COMMIT, "1");
        let (subject, request) = message.into_request();
        let confirmed: BatchAck = self.js.request(subject, request).await?;
        let covers_whole_batch = confirmed.batch == self.id && confirmed.count == self.sent;
        if !covers_whole_batch || !self.is_from_its_stream(&confirmed) {
            return Err(self.misconfirmed());
        }
        Ok(confirmed.seq + 1 - self.sent..confirmed.seq + 1)
    }

    fn number(&mut self, mut message: Outgoing) -> Outgoing {
        self.sent += 1;
        message.headers.insert(ID, self.id.as_str());
        message.headers.insert(SEQUENCE, self.sent.to_string());
        message
    }

    fn is_from_its_stream(&self, confirmed: &BatchAck) -> bool {
        confirmed.stream == self.js.names().stream(self.stream) && confirmed.seq >= self.sent
    }

    fn misconfirmed(&self) -> Fault {
        let stream = self.js.names().stream(self.stream).to_owned();
        Fault::Misconfirmed { stream }
    }
}

/// Stores some messages as one batch, and returns the last one's sequence. No other batch that is open
/// on the stream may have this `id`.
pub async fn store<N: Poster>(
    js: &JetStream<N>,
    stream: Stream,
    id: u64,
    mut messages: Vec<Outgoing>,
) -> Result<u64, Fault> {
    let Some(last) = messages.pop() else {
        return Ok(0);
    };
    let mut batch = Batch::new(js, stream, format!("{id:x}"));
    for message in messages {
        batch.add(message).await?;
    }
    Ok(batch.commit(last).await?.end - 1)
}

impl Outgoing {
    fn into_request(self) -> (Subject, Request) {
        let request = Request::new().headers(self.headers).payload(self.body);
        (self.subject, request)
    }
}

//! Where a namespace's streams are, and what can go wrong in reaching them.
//!
//! The client and the worker share their few JetStream calls here. async-nats has its own,
//! but they hide most error codes and parse a stored message's headers,
//! which fails on exactly the messages that most need reading. Every read here is answered by the
//! stream's leader: a replica may be behind, so only the leader can say "not there".

#[doc(hidden)]
pub mod batch;
mod fault;
mod stored;

pub use fault::Fault;
use fault::absent_on;
#[doc(hidden)]
pub use stored::Stored;

use std::sync::Arc;

use async_nats::{HeaderMap, Message, Request, RequestErrorKind, Subject};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Namespace, Stream, to_json};

/// Where the JetStream API is, unless a domain is named.
const LOCAL_API: &str = "$JS.API";

/// The body of a `STREAM.MSG.GET` request.
#[derive(Default, Serialize)]
struct MessageGetRequest<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_by_subj: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_by_subj: Option<&'a str>,
}

impl MessageGetRequest<'_> {
    /// The position that the query asks for, or `None` if it filters by subject.
    fn place(&self) -> Option<Place> {
        match (self.seq, self.next_by_subj, self.last_by_subj) {
            (Some(sequence), None, None) => Some(Place::At(sequence)),
            (Some(sequence), Some(">"), None) => Some(Place::From(sequence)),
            (None, None, Some(">")) => Some(Place::Last),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct JetStreamError {
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

impl JetStreamError {
    /// Fails if the reply to a request on `subject` is a refusal.
    fn check(subject: &Subject, reply: &[u8]) -> Result<(), Fault> {
        match Self::find_in(reply) {
            Some(refusal) => Err(Fault::Refused {
                subject: subject.clone(),
                code: refusal.err_code,
                description: refusal.description,
            }),
            None => Ok(()),
        }
    }

    fn find_in(reply: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct MaybeError {
            error: Option<JetStreamError>,
        }
        // Nearly every reply is a confirmation. Looking for the key first saves parsing it twice.
        let mut quotes = memchr::memchr_iter(b'"', reply);
        quotes.find(|&at| reply[at..].starts_with(br#""error""#))?;
        serde_json::from_slice::<MaybeError>(reply).ok()?.error
    }
}

/// Sends a request and waits for its reply, which is all that [`JetStream`] needs of a connection.
#[doc(hidden)]
pub trait Requester {
    /// Makes one request. It fails if nobody listens, or if no reply comes in time.
    fn round_trip(
        &self,
        subject: Subject,
        request: Request,
    ) -> impl Future<Output = Result<Message, RequestErrorKind>> + Send;
}

impl Requester for async_nats::Client {
    async fn round_trip(
        &self,
        subject: Subject,
        request: Request,
    ) -> Result<Message, RequestErrorKind> {
        let reply = self.send_request(subject, request).await;
        reply.map_err(|error| error.kind())
    }
}

/// Where in the guess stream to read.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub enum Place {
    /// At this sequence.
    At(u64),
    /// At this sequence, or the next that has a message.
    From(u64),
    /// At the last sequence.
    Last,
}

/// Another way to read guesses, for where a get's answer may be too large to arrive.
#[doc(hidden)]
pub trait GuessReader: std::fmt::Debug + Send + Sync {
    /// The guess at a place, if there is one.
    fn read(&self, place: Place) -> BoxFuture<'_, Result<Option<Stored>, Fault>>;
}

/// A namespace's streams, over one connection. Cheap to clone.
#[derive(Debug, Clone)]
pub struct JetStream<N = async_nats::Client> {
    nats: N,
    names: Namespace,
    prefix: Arc<str>,
    guess_reader: Option<Arc<dyn GuessReader>>,
}

impl JetStream {
    /// Uses the JetStream of `domain`, or else that of the server which `nats` is connected to.
    pub fn new(nats: async_nats::Client, names: Namespace, domain: Option<&str>) -> Self {
        Self::over(nats, names, domain)
    }
}

// For the worker and this crate's client, and no part of what a release promises.
#[doc(hidden)]
impl<N: Requester> JetStream<N> {
    /// Like [`new`](JetStream::new), over any connection.
    pub fn over(nats: N, names: Namespace, domain: Option<&str>) -> Self {
        let prefix = match domain {
            Some(domain) => format!("$JS.{domain}.API"),
            None => LOCAL_API.to_owned(),
        };
        Self {
            nats,
            names,
            prefix: prefix.into(),
            guess_reader: None,
        }
    }

    /// Makes `reader` serve [`get`](Self::get) on the guess stream, and likewise
    /// [`next`](Self::next) and [`last`](Self::last) for the subject `>`.
    pub fn reading_guesses_with(self, reader: Arc<dyn GuessReader>) -> Self {
        Self {
            guess_reader: Some(reader),
            ..self
        }
    }

    /// The same connection, on which [`Stream::Other`] is the stream with this name and root.
    pub fn with_other(self, name: &str, root: &str) -> Self {
        Self {
            names: self.names.with_other(name, root),
            ..self
        }
    }

    /// The JetStream domain, if one was named.
    pub fn domain(&self) -> Option<&str> {
        self.prefix.strip_prefix("$JS.")?.strip_suffix(".API")
    }

    /// The connection.
    pub fn nats(&self) -> &N {
        &self.nats
    }

    /// The namespace.
    pub fn names(&self) -> &Namespace {
        &self.names
    }

    /// The subject of an API operation on a stream, such as `STREAM.INFO`. `tail` is empty or
    /// starts with a dot.
    pub fn api_subject(&self, operation: &str, stream: Stream, tail: &str) -> Subject {
        let name = self.names.stream(stream);
        [&self.prefix, ".", operation, ".", name, tail]
            .concat()
            .into()
    }

    /// Calls the JetStream API.
    pub async fn call<T: DeserializeOwned>(
        &self,
        subject: Subject,
        body: &impl Serialize,
    ) -> Result<T, Fault> {
        self.request(subject, Request::new().payload(to_json(body)))
            .await
    }

    /// Stores a message and returns its sequence once the stream has confirmed it.
    pub async fn publish(
        &self,
        stream: Stream,
        subject: Subject,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<u64, Fault> {
        let request = Request::new().headers(headers).payload(body);
        let reply = self.reply_to(&subject, request).await?;
        self.read_confirmation(stream, &subject, &reply)
    }

    /// The sequence that the reply to a write on `subject` confirms.
    pub fn read_confirmation(
        &self,
        stream: Stream,
        subject: &Subject,
        reply: &[u8],
    ) -> Result<u64, Fault> {
        #[derive(Deserialize)]
        struct PublishAck {
            stream: compact_str::CompactString,
            seq: u64,
        }
        JetStreamError::check(subject, reply)?;
        let confirmed: PublishAck = parse(subject, reply)?;
        let expected = self.names.stream(stream);
        if confirmed.stream != expected || confirmed.seq == 0 {
            return Err(Fault::Misconfirmed {
                stream: expected.to_owned(),
            });
        }
        Ok(confirmed.seq)
    }

    /// The message at a sequence.
    pub async fn get(&self, stream: Stream, sequence: u64) -> Result<Option<Stored>, Fault> {
        let query = MessageGetRequest {
            seq: Some(sequence),
            ..MessageGetRequest::default()
        };
        self.fetch(stream, query).await
    }

    /// The newest message on a subject, which may have wildcards.
    pub async fn last(&self, stream: Stream, subject: &str) -> Result<Option<Stored>, Fault> {
        let query = MessageGetRequest {
            last_by_subj: Some(subject),
            ..MessageGetRequest::default()
        };
        self.fetch(stream, query).await
    }

    /// The first message after the sequence `after` on a subject, which may have wildcards.
    pub async fn next(
        &self,
        stream: Stream,
        subject: &str,
        after: u64,
    ) -> Result<Option<Stored>, Fault> {
        let query = MessageGetRequest {
            seq: Some(after + 1),
            next_by_subj: Some(subject),
            ..MessageGetRequest::default()
        };
        self.fetch(stream, query).await
    }

    async fn fetch(
        &self,
        stream: Stream,
        query: MessageGetRequest<'_>,
    ) -> Result<Option<Stored>, Fault> {
        #[derive(Deserialize)]
        struct MessageGetReply {
            message: Stored,
        }
        if stream == Stream::Guesses
            && let Some(reader) = &self.guess_reader
            && let Some(place) = query.place()
        {
            return reader.read(place).await;
        }
        let subject = self.api_subject("STREAM.MSG.GET", stream, "");
        let found: Result<MessageGetReply, _> = self.call(subject, &query).await;
        absent_on(Fault::NO_MESSAGE, found.map(|found| found.message))
    }

    async fn request<T: DeserializeOwned>(
        &self,
        subject: Subject,
        request: Request,
    ) -> Result<T, Fault> {
        parse(&subject, &self.round_trip(&subject, request).await?)
    }

    /// The reply's body, unless it is a refusal.
    async fn round_trip(&self, subject: &Subject, request: Request) -> Result<Bytes, Fault> {
        let reply = self.reply_to(subject, request).await?;
        JetStreamError::check(subject, &reply)?;
        Ok(reply)
    }

    async fn reply_to(&self, subject: &Subject, request: Request) -> Result<Bytes, Fault> {
        match self.nats.round_trip(subject.clone(), request).await {
            Ok(reply) => Ok(reply.payload),
            Err(kind) => Err(Fault::Request {
                subject: subject.clone(),
                kind,
            }),
        }
    }
}

fn parse<T: DeserializeOwned>(subject: &Subject, reply: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(reply).map_err(|_| Fault::UnexpectedAnswer {
        subject: subject.clone(),
    })
}

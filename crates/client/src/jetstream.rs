//! The few JetStream calls that the client and the worker share.
//!
//! async-nats has its own, but they hide most error codes and parse a stored message's headers,
//! which fails on exactly the messages that most need reading. Every read here is answered by the
//! stream's leader: a replica may be behind, so only the leader can say "not there".

use std::sync::Arc;

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, Message, Request, RequestErrorKind, Subject, SubscribeErrorKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use time::OffsetDateTime;

use crate::{Namespace, SEQUENCE_HEADER, Stream, to_json};

/// Trouble with the broker. It says nothing about the guess, so it is retried and never becomes a
/// rejection.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows its fields")]
pub enum Fault {
    /// A request got no reply.
    #[error("no answer on {subject}: {kind}")]
    Request {
        subject: Subject,
        kind: RequestErrorKind,
    },
    /// JetStream replied with an error.
    #[error("the broker refused {subject}: {description} (error {code})")]
    Refused {
        subject: Subject,
        code: u32,
        description: String,
    },
    /// A reply came, and is not of the kind that was asked for.
    #[error("cannot read the answer on {subject}")]
    UnexpectedAnswer { subject: Subject },
    /// A write was confirmed, but not by the stream that it was meant for.
    #[error("a write to {stream} was confirmed by something else")]
    Misconfirmed { stream: String },
    /// A stored message does not have the body that its subject calls for.
    #[error("{subject} holds something that this release cannot read")]
    UnexpectedBody { subject: String },
    /// A subscription could not be made.
    #[error("cannot subscribe to {subject}: {kind}")]
    Subscribe {
        subject: Subject,
        kind: SubscribeErrorKind,
    },
    /// For a program's own errors. This crate never returns it.
    #[error("{0}")]
    Other(String),
}

impl Fault {
    /// There is no such consumer.
    pub const NO_CONSUMER: u32 = ErrorCode::CONSUMER_NOT_FOUND.0 as u32;
    /// There is no such message.
    pub const NO_MESSAGE: u32 = ErrorCode::NO_MESSAGE_FOUND.0 as u32;
    /// There is no such stream.
    pub const NO_STREAM: u32 = ErrorCode::STREAM_NOT_FOUND.0 as u32;
    /// The subject's last message is not the expected one. Other sequence errors mean "not known
    /// yet".
    pub const WRONG_LAST_SEQUENCE: u32 = ErrorCode::STREAM_WRONG_LAST_SEQUENCE.0 as u32;

    /// JetStream's error code, if the broker refused.
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Wraps any other error.
    pub fn other(error: impl ToString) -> Self {
        Self::Other(error.to_string())
    }
}

/// Turns the refusal with this code into `None`.
pub fn absent_on<T>(code: u32, answer: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match answer {
        Err(fault) if fault.code() == Some(code) => Ok(None),
        answer => answer.map(Some),
    }
}

/// A message as a stream holds it.
#[derive(Clone, Deserialize)]
#[non_exhaustive]
pub struct Stored {
    /// The subject, with U+FFFD in place of bytes that are not UTF-8.
    pub subject: String,
    /// Its position in the stream.
    #[serde(rename = "seq")]
    pub sequence: u64,
    /// When the broker stored it.
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    /// The header block, unparsed.
    #[serde(default, rename = "hdrs", deserialize_with = "from_base64")]
    pub headers: Bytes,
    /// The body.
    #[serde(default, rename = "data", deserialize_with = "from_base64")]
    pub payload: Bytes,
}

impl Stored {
    /// A header's value. Lines that cannot be read are passed over.
    pub fn header(&self, name: &str) -> Option<&str> {
        let lines = self
            .headers
            .split(|&byte| byte == b'\n')
            .filter_map(|line| str::from_utf8(line).ok());
        lines
            .filter_map(|line| line.split_once(':'))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, v)| v.trim())
    }

    /// For an outcome, the guess stream sequence of the message that it answers.
    pub fn answers(&self) -> Option<u64> {
        self.header(SEQUENCE_HEADER)?.parse().ok()
    }

    /// The body as a wire type. The error leaves serde's reason out, as that may quote a secret.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_slice(&self.payload).map_err(|_| Fault::UnexpectedBody {
            subject: self.subject.clone(),
        })
    }
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    BASE64_STANDARD
        .decode(String::deserialize(deserializer)?)
        .map(Bytes::from)
        .map_err(serde::de::Error::custom)
}

#[derive(Default, Serialize)]
struct Query<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_by_subj: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_by_subj: Option<&'a str>,
}

#[derive(Deserialize)]
struct Refusal {
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

impl Refusal {
    fn find_in(reply: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Reply {
            error: Option<Refusal>,
        }
        // Nearly every reply is a confirmation. Looking for the key first saves parsing it twice.
        let mut quotes = memchr::memchr_iter(b'"', reply);
        quotes.find(|&at| reply[at..].starts_with(br#""error""#))?;
        serde_json::from_slice::<Reply>(reply).ok()?.error
    }
}

/// Sends a request and waits for its reply, which is all that [`JetStream`] needs of a connection.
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

/// A namespace's streams, over one connection. Cheap to clone.
#[derive(Debug, Clone)]
pub struct JetStream<N = async_nats::Client> {
    nats: N,
    names: Namespace,
    prefix: Arc<str>,
}

impl JetStream {
    /// Uses the JetStream of `domain`, or else that of the server which `nats` is connected to.
    pub fn new(nats: async_nats::Client, names: Namespace, domain: Option<&str>) -> Self {
        Self::over(nats, names, domain)
    }
}

impl<N: Requester> JetStream<N> {
    /// Like [`new`](JetStream::new), over any connection.
    pub fn over(nats: N, names: Namespace, domain: Option<&str>) -> Self {
        let prefix = match domain {
            Some(domain) => format!("$JS.{domain}.API"),
            None => "$JS.API".to_owned(),
        };
        Self {
            nats,
            names,
            prefix: prefix.into(),
        }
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
        [
            &self.prefix,
            ".",
            operation,
            ".",
            self.names.stream(stream),
            tail,
        ]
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
        #[derive(Deserialize)]
        struct Confirmation {
            stream: compact_str::CompactString,
            seq: u64,
        }
        let confirmed: Confirmation = self
            .request(subject, Request::new().headers(headers).payload(body))
            .await?;
        let expected = self.names.stream(stream);
        if confirmed.stream != expected || confirmed.seq == 0 {
            return Err(Fault::Misconfirmed {
                stream: expected.to_owned(),
            });
        }
        Ok(confirmed.seq)
    }

    /// Like [`publish`](Self::publish), to the games bucket. Its subjects reach a domain only
    /// through the API's prefix.
    pub async fn put(&self, subject: &str, headers: HeaderMap, body: Bytes) -> Result<u64, Fault> {
        let subject = if &*self.prefix == "$JS.API" {
            subject.to_owned()
        } else {
            format!("{}.{subject}", self.prefix)
        };
        self.publish(Stream::Games, subject.into(), headers, body)
            .await
    }

    /// The message at a sequence.
    pub async fn get(&self, stream: Stream, sequence: u64) -> Result<Option<Stored>, Fault> {
        self.fetch(
            stream,
            Query {
                seq: Some(sequence),
                ..Query::default()
            },
        )
        .await
    }

    /// The newest message on a subject, which may have wildcards.
    pub async fn last(&self, stream: Stream, subject: &str) -> Result<Option<Stored>, Fault> {
        self.fetch(
            stream,
            Query {
                last_by_subj: Some(subject),
                ..Query::default()
            },
        )
        .await
    }

    /// The first message after the sequence `after` on a subject, which may have wildcards.
    pub async fn next(
        &self,
        stream: Stream,
        subject: &str,
        after: u64,
    ) -> Result<Option<Stored>, Fault> {
        self.fetch(
            stream,
            Query {
                seq: Some(after + 1),
                next_by_subj: Some(subject),
                ..Query::default()
            },
        )
        .await
    }

    async fn fetch(&self, stream: Stream, query: Query<'_>) -> Result<Option<Stored>, Fault> {
        #[derive(Deserialize)]
        struct Found {
            message: Stored,
        }
        let found: Result<Found, _> = self
            .call(self.api_subject("STREAM.MSG.GET", stream, ""), &query)
            .await;
        absent_on(Fault::NO_MESSAGE, found.map(|found| found.message))
    }

    async fn request<T: DeserializeOwned>(
        &self,
        subject: Subject,
        request: Request,
    ) -> Result<T, Fault> {
        let reply = match self.nats.round_trip(subject.clone(), request).await {
            Ok(reply) => reply.payload,
            Err(kind) => return Err(Fault::Request { subject, kind }),
        };
        if let Some(refusal) = Refusal::find_in(&reply) {
            return Err(Fault::Refused {
                subject,
                code: refusal.err_code,
                description: refusal.description,
            });
        }
        serde_json::from_slice(&reply).map_err(|_| Fault::UnexpectedAnswer { subject })
    }
}

//! What can go wrong in a call to the broker.

use async_nats::jetstream::ErrorCode;
use async_nats::{RequestErrorKind, Subject, SubscribeErrorKind};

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

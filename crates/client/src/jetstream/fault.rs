//! What can go wrong in a call to the broker.

use async_nats::jetstream::ErrorCode;
use async_nats::{RequestErrorKind, Subject, SubscribeErrorKind};

/// The refusals that the same message would always get.
const FINAL: &[u32] = &[
    Fault::DENIED,
    Fault::MESSAGE_TOO_LARGE,
    10060, // Nats-Expected-Stream names another stream.
    10070, // Nats-Expected-Last-Msg-Id does not match.
    Fault::WRONG_LAST_SEQUENCE,
    10097, // The headers are too large.
    10109, // The stream is sealed.
    10111, // Nats-Rollup
    10165, // Nats-TTL, with a value that is not valid
    10166, // Nats-TTL
    10168, // Nats-Incr
    10174, // Nats-Batch-Id
    10188, // Nats-Schedule
    10193, // Nats-Expected-Last-Subject-Sequence-Subject, with no sequence
    10212, // Nats-Scheduler
];

/// Trouble with the broker. It says nothing about the guess, so it never becomes a rejection. It is
/// worth retrying unless it [is final](Self::is_final).
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows its fields")]
pub enum Fault {
    /// A request got no reply.
    #[error("no answer on {subject}: {kind}")]
    Request {
        subject: Subject,
        kind: RequestErrorKind,
    },
    /// JetStream replied with an error, or the user lacks a permission ([`DENIED`](Self::DENIED)).
    #[error("{}", refusal(subject, *code, description))]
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
    /// A stream covers the API's subjects, and confirmed a request before a worker could answer.
    #[error(
        "stream {stream} stores the requests on {subject} and answers them before the workers do, \
         though a worker may still carry this one out; take the API's subjects out of that \
         stream, and purge it, as requests may hold secrets"
    )]
    AnsweredByStream { subject: Subject, stream: String },
    /// A guess could not be read in the way that is needed behind a leaf node.
    #[error("cannot read the guesses through the leaf node: {cause}")]
    LeafRead { cause: String },
}

fn refusal(subject: &Subject, code: u32, description: &str) -> String {
    match code {
        // The description names the denied subject, which may be the reply inbox and not `subject`.
        Fault::DENIED => description.to_owned(),
        _ => format!("the broker refused {subject}: {description} (error {code})"),
    }
}

impl Fault {
    /// The user lacks a permission. JetStream has no code for that, so this is HTTP's. Only a
    /// client that has [`Denials`](crate::Denials) can tell.
    pub const DENIED: u32 = 403;
    /// The message is over the stream's `max_msg_size`.
    pub const MESSAGE_TOO_LARGE: u32 = ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM.0 as u32;
    /// There is no such message.
    pub const NO_MESSAGE: u32 = ErrorCode::NO_MESSAGE_FOUND.0 as u32;
    /// The subject's last message is not the expected one. Other sequence errors mean that the
    /// server cannot tell yet, so they are not final.
    const WRONG_LAST_SEQUENCE: u32 = ErrorCode::STREAM_WRONG_LAST_SEQUENCE.0 as u32;

    /// JetStream's error code, if the broker refused.
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether sending the same message again cannot help, until somebody changes a setting. A
    /// stream that is full is not final, as it may have room later.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Refused { code, .. } => FINAL.contains(code),
            Self::Request { kind, .. } => matches!(
                kind,
                RequestErrorKind::MaxPayloadExceeded | RequestErrorKind::InvalidSubject
            ),
            Self::AnsweredByStream { .. } => true,
            _ => false,
        }
    }
}

/// Turns the refusal with this code into `None`.
pub(super) fn absent_on<T>(code: u32, answer: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match answer {
        Err(fault) if fault.code() == Some(code) => Ok(None),
        answer => answer.map(Some),
    }
}

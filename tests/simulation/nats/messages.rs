//! The messages that a server sends, and the subjects that they go to.

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, Message, StatusCode, Subject};
use bytes::Bytes;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::broker::link::Incoming;

/// Virtual time, in milliseconds since the simulation began.
pub type Millis = u64;

pub const NANOS_PER_MILLI: i64 = 1_000_000;

/// When every simulation begins: the start of 2030, in milliseconds since 1970.
const BEGINNING: i64 = 1_893_456_000_000;

/// What a clock that is `skew` milliseconds fast shows.
pub fn clock(now: Millis, skew: i64) -> OffsetDateTime {
    let millis = BEGINNING + now as i64 + skew;
    OffsetDateTime::from_unix_timestamp_nanos((millis * NANOS_PER_MILLI).into()).unwrap()
}

pub fn written(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap()
}

/// A message for whoever listens on `to`. That is its own subject, except for a consumer's
/// delivery, which goes to the inbox of a pull.
pub struct Outgoing {
    pub to: Subject,
    pub incoming: Incoming,
}

impl From<Message> for Outgoing {
    fn from(message: Message) -> Self {
        Self {
            to: message.subject.clone(),
            incoming: Incoming {
                message,
                receipt: None,
            },
        }
    }
}

pub fn message(subject: Subject, payload: Bytes) -> Message {
    Message {
        subject,
        reply: None,
        length: payload.len(),
        payload,
        headers: None,
        status: None,
        description: None,
    }
}

/// A message that has a status line and no body.
pub fn notice(to: Subject, status: u16, description: Option<&str>) -> Message {
    Message {
        status: Some(StatusCode::from_u16(status).unwrap()),
        description: description.map(str::to_owned),
        ..message(to, Bytes::new())
    }
}

/// The body of JetStream's "no".
pub fn refusal(code: ErrorCode, description: &str) -> Bytes {
    format!(
        r#"{{"error":{{"err_code":{},"description":"{description}"}}}}"#,
        code.0
    )
    .into()
}

/// Headers as a stream stores them. They are sorted, as a `HeaderMap`'s own order is random.
pub fn header_block(headers: Option<&HeaderMap>) -> String {
    let Some(headers) = headers.filter(|headers| !headers.is_empty()) else {
        return String::new();
    };
    let mut lines = Vec::new();
    for (name, values) in headers.iter() {
        lines.extend(values.iter().map(|value| format!("{name}: {value}\r\n")));
    }
    lines.sort();
    format!("NATS/1.0\r\n{}\r\n", lines.concat())
}

/// Whether a subject fits a filter, in which `*` stands for a token and `>` for all the rest.
///
/// It goes byte by byte, as a debug build's string searches would take half of a run's time.
pub fn matches(filter: &str, subject: &str) -> bool {
    let (mut filter, mut subject) = (filter.as_bytes(), subject.as_bytes());
    loop {
        (filter, subject) = match (filter, subject) {
            ([], []) | ([b'>'], _) => return true,
            // A star takes bytes until its token ends.
            ([b'*', rest @ ..], [] | [b'.', ..]) => (rest, subject),
            ([b'*', ..], [_, rest @ ..]) => (filter, rest),
            ([wanted, filter @ ..], [found, subject @ ..]) if *wanted == *found => {
                (filter, subject)
            }
            _ => return false,
        };
    }
}

//! A message that has been read from a stream.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use time::OffsetDateTime;

use super::fault::Fault;
use crate::SEQUENCE_HEADER;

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
    /// A message with no headers and no body.
    pub fn new(subject: String, sequence: u64, time: OffsetDateTime) -> Self {
        Self {
            subject,
            sequence,
            time,
            headers: Bytes::new(),
            payload: Bytes::new(),
        }
    }

    /// A header's first value. Its name may be in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.header_values(name).next()
    }

    /// Every value of a header. Those that are not UTF-8 are passed over.
    pub fn header_values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let lines = self.headers.split(|&byte| byte == b'\n');
        lines.filter_map(|line| {
            let (key, rest) = line.split_at_checked(name.len())?;
            let value = rest.strip_prefix(b":")?;
            if !key.eq_ignore_ascii_case(name.as_bytes()) {
                return None;
            }
            Some(str::from_utf8(value).ok()?.trim())
        })
    }

    /// For an outcome, the guess stream sequence of the message that it answers.
    pub fn guess_sequence(&self) -> Option<u64> {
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

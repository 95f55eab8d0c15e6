//! What frameworks wrap around a message: a structured CloudEvent, as Dapr sends, or a NestJS packet.
//!
//! A guess in a CloudEvent is read from its data. A NestJS packet is refused, with an error that
//! says what it is. A wrapper's own `id` is never used: a sender may draw a new one for each retry,
//! and the guess would then count twice.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::RejectionCode::Malformed;
use crate::fields::{Field, Fields, refuse_oversize};
use crate::rules::GUESS;
use crate::{Rejection, values};

const SPECVERSION: Field = Field::new("specversion", &[], Malformed);
const DATA: Field = Field::new("data", &[], Malformed);
const DATA_BASE64: Field = Field::new("data_base64", &[], Malformed);
const PATTERN: Field = Field::new("pattern", &[], Malformed);

/// Whether the message is a CloudEvent. One with a top-level `guess` field never counts as one.
pub(crate) fn is_envelope(message: &Fields<'_>) -> bool {
    !message.has(&GUESS)
        && message.has(&SPECVERSION)
        && (message.has(&DATA) || message.has(&DATA_BASE64))
}

/// What to tell the sender of a message that is wrapped, if it is.
pub(crate) fn wrapping(message: &Fields<'_>) -> Option<&'static str> {
    if is_envelope(message) {
        return Some("message is wrapped in a CloudEvent; send its data alone, as a raw payload");
    }
    let is_packet = !message.has(&GUESS) && message.has(&PATTERN) && message.has(&DATA);
    is_packet.then_some(
        "message is in a wrapper with pattern and data, as NestJS sends it; \
         give the client a serializer that sends the data alone",
    )
}

/// The fields of the guess in an envelope, which was read from `payload`.
pub(crate) fn open(envelope: &Fields<'_>, payload: &[u8]) -> Result<Fields<'static>, Rejection> {
    envelope.refuse_repeats(&[&SPECVERSION, &DATA, &DATA_BASE64])?;
    let plain = envelope.get(&DATA, json_or_text)?;
    let encoded = envelope.get(&DATA_BASE64, base64)?;
    let data = match (plain, encoded) {
        (Some(data), None) | (None, Some(data)) => data,
        _ => return Err(DATA.error("and data_base64 are both given, send one or the other")),
    };
    match Fields::parse(&data) {
        Ok(fields) => Ok(fields.into_owned()),
        Err(malformed) => {
            refuse_oversize(payload)?;
            Err(inside(malformed))
        }
    }
}

/// Adds that the problem is in the CloudEvent's data. A bare "id is missing" would mislead, as the
/// envelope has an `id` of its own.
pub(crate) fn inside(mut rejection: Rejection) -> Rejection {
    rejection
        .message
        .insert_str(0, "in the CloudEvent's data, ");
    rejection
}

/// A sender that takes the guess for plain text puts its JSON in a string.
fn json_or_text(raw: &str) -> Result<Vec<u8>, String> {
    if raw.starts_with('"') {
        return Ok(values::text(raw)?.as_bytes().to_vec());
    }
    Ok(raw.into())
}

fn base64(raw: &str) -> Result<Vec<u8>, String> {
    let decoded = BASE64_STANDARD.decode(&*values::text(raw)?);
    decoded.map_err(|_| "is not base64".into())
}

//! Readers for flags' values.

use std::time::Duration;

use serde::de::{DeserializeOwned, IntoDeserializer, value};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    // The broker counts in nanoseconds, in 63 bits.
    let fits = !duration.is_zero() && duration.as_nanos() < 1 << 62;
    fits.then_some(duration)
        .ok_or_else(|| "must be more than zero and less than 146 years".to_owned())
}

/// Nanoseconds or bytes, or no limit.
#[derive(Clone, Copy)]
pub struct Limit(pub Option<u64>);

pub fn age_limit(text: &str) -> Result<Limit, String> {
    Ok(Limit(if text == "none" {
        None
    } else {
        Some(positive_duration(text)?.as_nanos() as u64)
    }))
}

pub fn size_limit(text: &str) -> Result<Limit, String> {
    if text == "none" {
        return Ok(Limit(None));
    }
    let bytes = parse_size::parse_size(text)
        .ok()
        .filter(|bytes| (1..1 << 62).contains(bytes));
    bytes
        .map(|bytes| Limit(Some(bytes)))
        .ok_or_else(|| "expected a size such as 500MB or 20GiB, or none".to_owned())
}

/// A wire type's variant, by the name that it has on the wire.
pub fn named<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

/// A moment, or a duration that stands for so long ago.
pub fn past(text: &str) -> Result<OffsetDateTime, String> {
    moment(text, |now, duration| now - duration)
}

/// A moment, or a duration that stands for so long from now.
pub fn future(text: &str) -> Result<OffsetDateTime, String> {
    moment(text, |now, duration| now + duration)
}

fn moment(
    text: &str,
    from_now: fn(OffsetDateTime, Duration) -> OffsetDateTime,
) -> Result<OffsetDateTime, String> {
    OffsetDateTime::parse(text, &Rfc3339)
        .or_else(|_| OffsetDateTime::parse(&format!("{text}T00:00:00Z"), &Rfc3339))
        .or_else(|_| {
            positive_duration(text).map(|duration| from_now(OffsetDateTime::now_utc(), duration))
        })
        .map_err(|_| {
            "expected a time such as 2030-01-31T12:00:00Z, a date, or a duration such as 2h"
                .to_owned()
        })
}

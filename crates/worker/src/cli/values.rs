//! Parsers for flags' values.

use std::time::Duration;

use scoring_service::setup::quantity::positive_duration;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// A wire type's variant, by the name that it has on the wire.
pub fn named<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

/// A bare number is seconds, as it is in the API.
pub fn whole_seconds(text: &str) -> Result<u64, String> {
    if let Ok(seconds) = text.trim().parse() {
        return Ok(seconds);
    }
    let duration = positive_duration(text)?;
    if duration.subsec_nanos() > 0 {
        return Err("expected whole seconds, such as 90s or 5m".to_owned());
    }
    Ok(duration.as_secs())
}

/// A time, a date, or a duration counted back from now.
pub fn past(text: &str) -> Result<OffsetDateTime, String> {
    moment(text, |now, duration| now - duration)
}

/// A time, a date, or a duration counted forward from now.
pub fn future(text: &str) -> Result<OffsetDateTime, String> {
    moment(text, |now, duration| now + duration)
}

fn moment(
    text: &str,
    from_now: fn(OffsetDateTime, Duration) -> OffsetDateTime,
) -> Result<OffsetDateTime, String> {
    if let Ok(time) = OffsetDateTime::parse(text, &Rfc3339) {
        return Ok(time);
    }
    if let Ok(midnight) = OffsetDateTime::parse(&format!("{text}T00:00:00Z"), &Rfc3339) {
        return Ok(midnight);
    }
    if let Ok(duration) = positive_duration(text) {
        return Ok(from_now(OffsetDateTime::now_utc(), duration));
    }
    Err("expected a time such as 2030-01-31T12:00:00Z, a date, or a duration such as 2h".to_owned())
}

//! Refuses a request with a field that its endpoint does not know.
//!
//! Such a field was meant to do something. Carrying out the rest could create a game without its
//! review, or pay a game that was to be void, and neither can be undone.

use crate::fields::{Field, Fields};
use crate::{ApiError, envelope};

/// An error names at most this many fields, and this many characters of each, so that it fits in a
/// header.
const NAMED_FIELDS: usize = 8;
const NAMED_CHARS: usize = 64;

/// `advice` is for a mistake that is often made with this endpoint.
pub(crate) fn refuse(
    request: &Fields<'_>,
    endpoint: &str,
    known: &[&Field],
    advice: Option<&str>,
) -> Result<(), ApiError> {
    let unknown = request.other_than(known).take(NAMED_FIELDS);
    let unknown: Vec<String> = unknown.map(|key| with_nearest(key, known)).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    if let Some(problem) = envelope::wrapping(request) {
        return Err(ApiError::new(ApiError::UNKNOWN_FIELD, problem));
    }
    let names: Vec<&str> = known.iter().map(|field| field.name).collect();
    let advice = advice.map_or_else(|| format!("it takes {}", names.join(", ")), str::to_owned);
    let message = format!("{endpoint} has no field {}; {advice}", unknown.join(" or "));
    Err(ApiError::new(ApiError::UNKNOWN_FIELD, message))
}

/// As in `"reveiw" (the nearest is review)`.
fn with_nearest(key: &str, known: &[&Field]) -> String {
    let key: String = key.chars().take(NAMED_CHARS).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&key.to_lowercase(), name);
    let names = known.iter().map(|field| field.name);
    let nearest = names.max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
    // `Debug` spells out control characters, which could end a header or steer a terminal.
    format!("{key:?} (the nearest is {})", nearest.unwrap_or_default())
}

//! What a game service keeps in a game for itself.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::fields::Fields;
use crate::{to_json, values};

/// A JSON object of up to 4 KiB. The workers only hand it back, with its keys sorted.
pub type Metadata = serde_json::Map<String, Value>;

const MAX_BYTES: usize = 4096;

/// JSON readers give up at some depth, and a record or a reply holds the object inside others.
const MAX_DEPTH: usize = 32;

/// An integer that does not fit 64 bits is read as a float of at least this size.
const SMALLEST_ROUNDED_INTEGER: f64 = i64::MAX as f64;

/// Reads metadata from text, and refuses all that `game.create` would.
pub fn parse_metadata(text: &str) -> Result<Metadata, String> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) => read(json.get()),
        Err(error) => Err(format!(r#"is not JSON such as {{"room":7}}: {error}"#)),
    }
}

/// Refuses what would not come back as it was sent.
pub(crate) fn read(raw: &str) -> Result<Metadata, String> {
    if !raw.starts_with('{') {
        return Err(format!("is {}, expected an object", values::kind(raw)));
    }
    let metadata: Metadata = serde_json::from_str(raw).map_err(|_| {
        "is nested too deeply, or has half a surrogate pair or a number out of range".to_owned()
    })?;
    let checked = Fields::parse(raw.as_bytes()).and_then(|fields| fields.refuse_repeats(&[]));
    checked.map_err(|_| "has a key twice".to_owned())?;

    let size = to_json(&metadata).len();
    if size > MAX_BYTES {
        return Err(format!("has {size} bytes, the limit is {MAX_BYTES}"));
    }
    metadata.values().try_for_each(|value| check(value, 1))?;
    Ok(metadata)
}

/// `depth` is how many objects and arrays are around the value.
fn check(value: &Value, depth: usize) -> Result<(), String> {
    let check_inner = |inner| check(inner, depth + 1);
    match value {
        _ if depth > MAX_DEPTH => Err(format!("is nested more than {MAX_DEPTH} deep")),
        Value::Array(items) => items.iter().try_for_each(check_inner),
        Value::Object(fields) => fields.values().try_for_each(check_inner),
        _ if is_rounded(value) => Err("has a number beyond 64 bits; send it as a string".into()),
        _ => Ok(()),
    }
}

fn is_rounded(value: &Value) -> bool {
    let float = value.as_f64().filter(|_| value.is_f64());
    float.is_some_and(|float| float.abs() >= SMALLEST_ROUNDED_INTEGER)
}

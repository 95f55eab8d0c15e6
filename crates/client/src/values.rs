//! Readers for the values of a message's fields. None of their errors quotes the input.

use std::borrow::Cow;
use std::str::FromStr;

use scoring::{MAX_POSITIONS, Symbol};
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::value::RawValue;

use crate::NameError;

/// Reads a value from its JSON text, or says what is wrong in words that follow the field's name.
pub(crate) type Reader<T> = fn(&str) -> Result<T, String>;

pub(crate) fn text(raw: &str) -> Result<Cow<'_, str>, String> {
    match raw
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(plain) if !plain.contains('\\') => Ok(plain.into()),
        Some(_) => serde_json::from_str::<String>(raw)
            .map(Cow::Owned)
            .map_err(|_| "has half a surrogate pair".into()),
        None => Err(format!("is {}, expected a string", kind(raw))),
    }
}

/// One of an enum's names, in any case.
pub(crate) fn word<T: DeserializeOwned>(raw: &str) -> Result<T, String> {
    let word = text(raw)?.trim().to_ascii_lowercase();
    T::deserialize(word.into_deserializer()).map_err(|error: serde::de::value::Error| {
        // Serde's message quotes the input before it lists the names.
        format!(
            "is not {}",
            error
                .to_string()
                .rsplit(", expected ")
                .next()
                .unwrap_or("known")
                .replace('`', "")
        )
    })
}

/// An id or a player. An integer stands for its digits, which are never put through a float.
pub(crate) fn name<T: FromStr<Err = NameError>>(raw: &str) -> Result<T, String> {
    let digits = raw.parse::<u64>().is_ok() || raw.parse::<i64>().is_ok();
    if !digits && !raw.starts_with('"') {
        return Err(format!(
            "is {}, expected a string or an integer of up to 64 bits in plain digits",
            kind(raw)
        ));
    }
    let text = if digits { raw.into() } else { text(raw)? };
    text.parse().map_err(|error: NameError| error.0)
}

/// A whole number from 0, also as `"3"` or `3.0`.
pub(crate) fn whole(raw: &str) -> Result<u64, String> {
    whole_in(&text(raw).unwrap_or(raw.into()))
}

fn whole_in(text: &str) -> Result<u64, String> {
    // Decimal arithmetic, because a float would take 3.0000000000000001 for 3.
    let exact = || {
        let (mantissa, exponent) = text
            .trim()
            .split_once(['e', 'E'])
            .unwrap_or((text.trim(), "0"));
        let (units, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0');
        let zeros = exponent
            .parse::<u32>()
            .ok()?
            .checked_sub(fraction.len().try_into().ok()?)?;
        [units, fraction]
            .concat()
            .parse::<u64>()
            .ok()?
            .checked_mul(10_u64.checked_pow(zeros)?)
    };
    text.parse()
        .ok()
        .or_else(exact)
        .ok_or_else(|| "is not a whole number from 0 that fits 64 bits".into())
}

pub(crate) fn flag(raw: &str) -> Result<bool, String> {
    match text(raw)
        .unwrap_or(raw.into())
        .trim()
        .to_ascii_lowercase()
        .as_str()
    {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("is neither true nor false".into()),
    }
}

/// A Codemojex code: an array of strings, or one string.
pub(crate) fn symbols(raw: &str) -> Result<Vec<Symbol>, String> {
    symbols_up_to(raw, MAX_POSITIONS)
}

pub(crate) fn symbols_up_to(raw: &str, limit: usize) -> Result<Vec<Symbol>, String> {
    let symbol = |text: &str| Symbol::new(text).map_err(|error| error.to_string());
    if raw.starts_with('"') {
        let text = text(raw)?;
        let inner = text
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        if inner.is_some_and(|inner| inner.contains(',') && !inner.contains(']')) {
            return Err(
                "is an array inside a string; send the array itself, or leave the brackets out"
                    .into(),
            );
        }
        return each(Symbol::split(&text), "symbol", limit, symbol);
    }
    if let Some(strings) = plain_strings(raw) {
        return each(strings, "symbol", limit, symbol);
    }
    each(array(raw)?, "symbol", limit, |raw| match kind(raw) {
        NUMBER => Err("is a number, which may have lost leading zeros; send it as a string".into()),
        _ => symbol(&text(raw)?),
    })
}

/// Whole numbers: an array, or one string with commas or spaces between them.
pub(crate) fn numbers(raw: &str) -> Result<Vec<u64>, String> {
    if !raw.starts_with('"') {
        return each(array(raw)?, "value", MAX_POSITIONS, whole);
    }
    let text = text(raw)?;
    if text.contains(',') {
        each(text.split(','), "value", MAX_POSITIONS, whole_in)
    } else {
        each(text.split_whitespace(), "value", MAX_POSITIONS, whole_in)
    }
}

/// The usual code, `["a","b"]` with nothing else in it, without parsing it a second time. `raw` is
/// valid JSON.
fn plain_strings(raw: &str) -> Option<impl Iterator<Item = &str>> {
    let inner = raw
        .strip_prefix('[')
        .filter(|_| memchr::memchr(b'\\', raw.as_bytes()).is_none())?;
    let (mut quoted, mut any) = (false, false);
    for byte in inner.strip_suffix(']')?.bytes() {
        match byte {
            b'"' => (quoted, any) = (!quoted, true),
            b',' | b' ' => {}
            _ if !quoted => return None,
            _ => {}
        }
    }
    let mut quotes = inner
        .bytes()
        .enumerate()
        .filter_map(|(at, byte)| (byte == b'"').then_some(at));
    any.then(|| std::iter::from_fn(move || inner.get(quotes.next()? + 1..quotes.next()?)))
}

fn array(raw: &str) -> Result<impl Iterator<Item = &str>, String> {
    let items: Vec<&RawValue> = serde_json::from_str(raw)
        .map_err(|_| format!("is {}, expected an array or a string", kind(raw)))?;
    Ok(items.into_iter().map(RawValue::get))
}

fn each<'a, T>(
    items: impl Iterator<Item = &'a str>,
    unit: &str,
    limit: usize,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let mut all = Vec::with_capacity(8);
    for item in items {
        if all.len() == limit {
            return Err(format!("has more than {limit} {unit}s"));
        }
        all.push(read(item).map_err(|problem| {
            format!("has a {unit} at position {} that {problem}", all.len() + 1)
        })?);
    }
    Ok(all)
}

const NUMBER: &str = "a number";

fn kind(raw: &str) -> &'static str {
    match raw.bytes().next() {
        Some(b'"') => "a string",
        Some(b'[') => "an array",
        Some(b'{') => "an object",
        Some(b't' | b'f') => "a boolean",
        Some(b'n') => "null",
        _ => NUMBER,
    }
}

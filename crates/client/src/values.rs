//! Readers for the values of a message's fields. None of their errors quotes the input.

use std::borrow::Cow;
use std::str::FromStr;

use scoring::{MAX_POSITIONS, Symbol, SymbolError};
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::NameError;

/// Reads a value from its JSON text, or says what is wrong in words that follow the field's name.
pub(crate) type ValueReader<T> = fn(&str) -> Result<T, String>;

/// Room for any ordinary code, so that the list is allocated once.
const USUAL_ITEMS: usize = 8;

pub(crate) fn text(raw: &str) -> Result<Cow<'_, str>, String> {
    let Some(inner) = between('"', raw, '"') else {
        return Err(format!("is {}, expected a string", kind(raw)));
    };
    if !inner.contains('\\') {
        return Ok(inner.into());
    }
    // `raw` is valid JSON, so this is the only way in which its escapes can be wrong.
    match serde_json::from_str::<String>(raw) {
        Ok(unescaped) => Ok(unescaped.into()),
        Err(_) => Err("has half a surrogate pair".into()),
    }
}

#[inline]
fn between(open: char, text: &str, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// A string's content, or any other value as it was written, so that `"3"` reads like `3`.
fn unquoted(raw: &str) -> Cow<'_, str> {
    text(raw).unwrap_or(raw.into())
}

/// One of an enum's names, in any case.
pub(crate) fn word<T: DeserializeOwned>(raw: &str) -> Result<T, String> {
    let word = text(raw)?.trim().to_ascii_lowercase();
    T::deserialize(word.into_deserializer()).map_err(|error: serde::de::value::Error| {
        // Serde's message quotes the input and then lists the names. Only the list may be shown.
        let message = error.to_string();
        let names = message.rsplit(", expected ").next().unwrap_or("known");
        format!("is not {}", names.replace('`', ""))
    })
}

/// An id or a player.
pub(crate) fn name<T: FromStr<Err = NameError>>(raw: &str) -> Result<T, String> {
    let text = text_or_digits(raw)?;
    text.parse().map_err(|NameError(problem)| problem)
}

/// An integer stands for its digits, which are never put through a float.
#[inline]
pub(crate) fn text_or_digits(raw: &str) -> Result<Cow<'_, str>, String> {
    if raw.starts_with('"') {
        text(raw)
    } else if raw.parse::<u64>().is_ok() || raw.parse::<i64>().is_ok() {
        Ok(raw.into())
    } else {
        Err(format!(
            "is {}, expected a string or an integer of up to 64 bits in plain digits",
            kind(raw)
        ))
    }
}

/// A whole number from 0, also as `"3"` or `3.0`.
pub(crate) fn whole(raw: &str) -> Result<u64, String> {
    whole_in(&unquoted(raw))
}

/// A whole number that may be negative, in the same forms.
pub(crate) fn signed(raw: &str) -> Result<i64, String> {
    let text = unquoted(raw);
    // U+2212 is the minus sign of typeset text.
    let digits = text.trim().strip_prefix(['-', '\u{2212}']);
    let size = whole_in(digits.unwrap_or(&text)).ok();
    let size = size.and_then(|size| i32::try_from(size).ok());
    let size = i64::from(size.ok_or("is not a whole number that fits 32 bits")?);
    Ok(if digits.is_some() { -size } else { size })
}

fn whole_in(text: &str) -> Result<u64, String> {
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    whole_decimal(text.trim())
        .ok_or_else(|| "is not a whole number from 0 that fits 64 bits".into())
}

/// Reads `3.0` or `1.5e3` digit by digit, because a float would take 3.0000000000000001 for 3.
fn whole_decimal(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (units, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let exponent: u32 = exponent.parse().ok()?;
    // The number is whole only if the exponent moves the point past all of the fraction.
    let zeros = exponent.checked_sub(fraction.len().try_into().ok()?)?;
    let digits: u64 = [units, fraction].concat().parse().ok()?;
    digits.checked_mul(10_u64.checked_pow(zeros)?)
}

pub(crate) fn flag(raw: &str) -> Result<bool, String> {
    let word = unquoted(raw).trim().to_ascii_lowercase();
    match word.as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("is neither true nor false".into()),
    }
}

/// Codemojex symbols: an array of strings, or one string to `split`.
pub(crate) fn symbols(
    raw: &str,
    limit: usize,
    split: impl Fn(&str) -> Box<dyn Iterator<Item = &str> + '_>,
    read: impl Fn(&str) -> Result<Symbol, SymbolError>,
) -> Result<Vec<Symbol>, String> {
    let symbol = |text: &str| read(text).map_err(|error| error.to_string());
    if raw.starts_with('"') {
        let text = text(raw)?;
        let inner = between('[', text.trim(), ']');
        if inner.is_some_and(|inner| inner.contains(',') && !inner.contains(']')) {
            return Err(
                "is an array inside a string; send the array itself, or leave the brackets out"
                    .into(),
            );
        }
        return each(split(&text), "symbol", limit, symbol);
    }
    if let Some(strings) = plain_strings(raw) {
        return each(strings.into_iter(), "symbol", limit, symbol);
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

/// A fast path for the usual code, `["a","b"]`: the strings, cut out without parsing them again.
/// Returns `None` for an array that has escapes, a space after a string, anything but strings, or
/// nothing at all. `raw` is valid JSON.
fn plain_strings(raw: &str) -> Option<SmallVec<[&str; USUAL_ITEMS]>> {
    let mut strings = SmallVec::new();
    let mut rest = raw.strip_prefix('[')?;
    loop {
        let inside = rest.trim_ascii_start().strip_prefix('"')?;
        let length = inside.bytes().position(|it| matches!(it, b'"' | b'\\'))?;
        let (string, after) = inside.split_at(length);
        strings.push(string);
        match after.strip_prefix("\",") {
            Some(later) => rest = later,
            None => return (after == "\"]").then_some(strings),
        }
    }
}

fn array(raw: &str) -> Result<impl Iterator<Item = &str>, String> {
    let items: Vec<&RawValue> = serde_json::from_str(raw)
        .map_err(|_| format!("is {}, expected an array or a string", kind(raw)))?;
    Ok(items.into_iter().map(RawValue::get))
}

/// Reads up to `limit` items. An error calls them by `unit`, and gives the bad one's position.
fn each<'a, T>(
    items: impl Iterator<Item = &'a str>,
    unit: &str,
    limit: usize,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let mut all = Vec::with_capacity(USUAL_ITEMS);
    for item in items {
        if all.len() == limit {
            return Err(format!("has more than {limit} {unit}s"));
        }
        let position = all.len() + 1;
        match read(item) {
            Ok(value) => all.push(value),
            Err(problem) => {
                return Err(format!(
                    "has a {unit} at position {position} that {problem}"
                ));
            }
        }
    }
    Ok(all)
}

const NUMBER: &str = "a number";

pub(crate) fn kind(raw: &str) -> &'static str {
    match raw.bytes().next() {
        Some(b'"') => "a string",
        Some(b'[') => "an array",
        Some(b'{') => "an object",
        Some(b't' | b'f') => "a boolean",
        Some(b'n') => "null",
        _ => NUMBER,
    }
}

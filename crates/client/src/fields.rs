//! The one reader of users' JSON. It accepts the spellings that people really send and refuses what
//! is ambiguous.
//!
//! Values stay raw until they are asked for, so unknown fields cost one scan however deeply they
//! nest. No error quotes the input, and serde's own type errors, which do, never get out.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::Rejection;
use crate::RejectionCode::{self, TooLarge};
use crate::values::Reader;

/// The largest message that is read.
pub const MAX_MESSAGE_BYTES: usize = 64 * 1024;

pub(crate) fn refuse_oversize(payload: &[u8]) -> Result<(), Rejection> {
    match payload.len() {
        ..=MAX_MESSAGE_BYTES => Ok(()),
        size => Err(Rejection::new(
            TooLarge,
            format!("message has {size} bytes, the limit is {MAX_MESSAGE_BYTES}"),
        )),
    }
}

/// The top-level fields of a JSON object, in the order given.
pub(crate) struct Fields<'a>(Vec<(Text<'a>, &'a RawValue)>);

/// A field: its proper name, the other names that it goes by, and the code for a bad value.
pub(crate) struct Field(
    pub &'static str,
    pub &'static [&'static str],
    pub RejectionCode,
);

impl Field {
    pub(crate) fn error(&self, problem: impl fmt::Display) -> Rejection {
        Rejection::new(self.2, format!("{} {problem}", self.0))
    }

    pub(crate) fn missing(&self) -> Rejection {
        self.error("is missing")
    }

    fn is_spelled(&self, key: &str) -> bool {
        same_word(key, self.0) || self.1.iter().any(|name| same_word(key, name))
    }
}

/// Compares without regard to case or separators, so `numberValues` is `number_values`.
#[inline]
pub(crate) fn same_word(a: &str, b: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes()
            .filter(|byte| !matches!(byte, b'_' | b'-' | b' '))
            .map(|byte| byte.to_ascii_lowercase())
    }
    // The first bytes must match: that is quick, and a leading underscore marks somebody else's
    // field, such as `_id`.
    let initial = |word: &str| word.bytes().next().map(|byte| byte.to_ascii_lowercase());
    initial(a) == initial(b) && (a == b || letters(a).eq(letters(b)))
}

impl<'a> Fields<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Self, Rejection> {
        let malformed = |message: String| Rejection::new(RejectionCode::Malformed, message);
        let text = str::from_utf8(payload).map_err(|error| {
            malformed(format!(
                "message is not UTF-8 at byte {}",
                error.valid_up_to() + 1
            ))
        })?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        match text.trim_start().bytes().next() {
            Some(b'{') => serde_json::from_str(text)
                .map_err(|error| malformed(format!("message is not JSON: {error}"))),
            Some(b'[') => Err(malformed(
                "message is an array, expected one JSON object in each message".into(),
            )),
            Some(_) => Err(malformed("message is not a JSON object".into())),
            None => Err(malformed("message is empty, expected a JSON object".into())),
        }
    }

    /// Reads an API request, for which no body at all is the same as `{}`.
    pub(crate) fn of_request(payload: &'a [u8], known: &[&Field]) -> Result<Self, Rejection> {
        refuse_oversize(payload)?;
        let fields = if payload.trim_ascii().is_empty() {
            Self(Vec::new())
        } else {
            Self::parse(payload)?
        };
        fields.refuse_repeats(known).map(|()| fields)
    }

    /// Refuses a key that is there twice. Only a key among `known` is named, as any other is the
    /// user's text.
    pub(crate) fn refuse_repeats(&self, known: &[&Field]) -> Result<(), Rejection> {
        let mut keys: Vec<&str> = self.0.iter().map(|(key, _)| &*key.0).collect();
        keys.sort_unstable();
        let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) else {
            return Ok(());
        };
        let message = match known.iter().find(|field| field.is_spelled(pair[0])) {
            Some(field) => format!("key {} is repeated", field.0),
            None => {
                format!(
                    "key number {} is repeated",
                    1 + self
                        .0
                        .iter()
                        .take_while(|(key, _)| key.0 != pair[0])
                        .count()
                )
            }
        };
        Err(Rejection::new(RejectionCode::Malformed, message))
    }

    pub(crate) fn has(&self, field: &Field) -> bool {
        self.values(field).next().is_some()
    }

    /// Reads a field under all of its spellings, which must agree in meaning. `null` counts as
    /// absent.
    pub(crate) fn get<T: PartialEq>(
        &self,
        field: &Field,
        read: Reader<T>,
    ) -> Result<Option<T>, Rejection> {
        let mut found = None;
        for raw in self.values(field) {
            let value = read(raw).map_err(|problem| field.error(problem))?;
            if found.as_ref().is_some_and(|found| *found != value) {
                let message = format!("{} is given twice, with values that disagree", field.0);
                return Err(Rejection::new(RejectionCode::Malformed, message));
            }
            found = Some(value);
        }
        Ok(found)
    }

    pub(crate) fn require<T: PartialEq>(
        &self,
        field: &Field,
        read: Reader<T>,
    ) -> Result<T, Rejection> {
        self.get(field, read)?.ok_or_else(|| field.missing())
    }

    fn values(&self, field: &Field) -> impl Iterator<Item = &'a str> {
        let spelled = self.0.iter().filter(|(key, _)| field.is_spelled(&key.0));
        spelled
            .map(|&(_, raw)| raw.get())
            .filter(|&raw| raw != "null")
    }
}

/// A key, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::with_capacity(8);
                while let Some(entry) = map.next_entry()? {
                    entries.push(entry);
                }
                Ok(Fields(entries))
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

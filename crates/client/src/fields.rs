//! The one reader of users' JSON. It accepts the spellings that people really send and refuses what
//! is ambiguous.
//!
//! Values stay raw until they are asked for, so unknown fields cost one scan however deeply they
//! nest. No error quotes a value, and serde's own type errors, which do, never get out.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::values::{self, ValueReader};
use crate::word::Word;
use crate::{Rejection, RejectionCode};

/// The largest message that is read.
pub const MAX_MESSAGE_BYTES: usize = 64 * 1024;

/// Room for the fields of any ordinary message, so that the list is allocated once.
const USUAL_FIELDS: usize = 8;

pub(crate) fn refuse_oversize(payload: &[u8]) -> Result<(), Rejection> {
    let size = payload.len();
    if size > MAX_MESSAGE_BYTES {
        let message = format!("message has {size} bytes, the limit is {MAX_MESSAGE_BYTES}");
        return Err(Rejection::new(RejectionCode::TooLarge, message));
    }
    Ok(())
}

fn malformed(message: impl Into<String>) -> Rejection {
    Rejection::new(RejectionCode::Malformed, message)
}

/// A field that a message may have.
pub(crate) struct Field {
    /// What errors call it.
    pub name: &'static str,
    /// Its name, and up to two aliases.
    spellings: [Option<Word>; 3],
    /// What a bad value is rejected with.
    pub code: RejectionCode,
}

impl Field {
    pub(crate) const fn new(name: &'static str, aliases: &[&str], code: RejectionCode) -> Self {
        let mut spellings = [Some(Word::known(name)), None, None];
        let mut at = 0;
        while at < aliases.len() {
            spellings[at + 1] = Some(Word::known(aliases[at]));
            at += 1;
        }
        Self {
            name,
            spellings,
            code,
        }
    }

    pub(crate) fn error(&self, problem: impl fmt::Display) -> Rejection {
        Rejection::new(self.code, format!("{} {problem}", self.name))
    }

    pub(crate) fn missing(&self) -> Rejection {
        self.error("is missing")
    }

    #[inline]
    fn is_spelled(&self, key: Option<Word>) -> bool {
        key.is_some() && self.spellings.contains(&key)
    }
}

/// The top-level fields of a JSON object, in the order given.
pub(crate) struct Fields<'a> {
    entries: Vec<RawField<'a>>,
}

struct RawField<'a> {
    key: Cow<'a, str>,
    /// The key, in the form that is compared.
    word: Option<Word>,
    /// The value's raw JSON text.
    value: Cow<'a, str>,
}

impl<'a> Fields<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Self, Rejection> {
        let text = str::from_utf8(payload).map_err(|error| {
            let at = error.valid_up_to() + 1;
            malformed(format!("message is not UTF-8 at byte {at}"))
        })?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        match text.trim_start().bytes().next() {
            Some(b'{') => serde_json::from_str(text)
                .map_err(|error| malformed(format!("message is not JSON: {error}"))),
            Some(b'[') => Err(malformed(
                "message is an array, expected one JSON object in each message",
            )),
            Some(_) => Err(malformed("message is not a JSON object")),
            None => Err(malformed("message is empty, expected a JSON object")),
        }
    }

    /// For fields that must outlive the text that they were read from.
    pub(crate) fn into_owned(self) -> Fields<'static> {
        let own = |RawField { key, word, value }| RawField {
            key: key.into_owned().into(),
            word,
            value: value.into_owned().into(),
        };
        let entries = self.entries.into_iter().map(own).collect();
        Fields { entries }
    }

    /// Reads an API request, for which no body at all is the same as `{}`.
    pub(crate) fn of_request(payload: &'a [u8], known: &[&Field]) -> Result<Self, Rejection> {
        refuse_oversize(payload)?;
        if payload.trim_ascii().is_empty() {
            return Ok(Self {
                entries: Vec::new(),
            });
        }
        let fields = Self::parse(payload)?;
        fields.refuse_repeats(known)?;
        Ok(fields)
    }

    /// Refuses a key that is there twice. The error names it only if it is among `known`: any other
    /// key is the user's own text, which a stored rejection must not quote.
    pub(crate) fn refuse_repeats(&self, known: &[&Field]) -> Result<(), Rejection> {
        let mut sorted: SmallVec<[&str; USUAL_FIELDS]> = self.keys().collect();
        sorted.sort_unstable();
        let Some(&[repeated, _]) = sorted.windows(2).find(|pair| pair[0] == pair[1]) else {
            return Ok(());
        };
        if let Some(field) = known
            .iter()
            .find(|field| field.is_spelled(Word::of(repeated)))
        {
            return Err(malformed(format!("key {} is repeated", field.name)));
        }
        let number = 1 + self.keys().take_while(|&key| key != repeated).count();
        Err(malformed(format!("key number {number} is repeated")))
    }

    /// The keys that are no spelling of any of these fields. `null` counts as absent.
    pub(crate) fn other_than(&self, known: &[&Field]) -> impl Iterator<Item = &str> {
        let given = self.entries.iter().filter(|entry| entry.value != "null");
        given
            .filter(|entry| !known.iter().any(|field| field.is_spelled(entry.word)))
            .map(|entry| &*entry.key)
    }

    /// Drops the fields that have their type's zero value, which is how Go and protobuf write a
    /// field that was never set. For the fields in `names` that is only the empty string, because
    /// `0` is a valid id.
    pub(crate) fn drop_zero_values(&mut self, names: &[&Field]) {
        self.entries.retain(|RawField { word, value, .. }| {
            let is_empty = value == r#""""#;
            let is_name = names.iter().any(|field| field.is_spelled(*word));
            let is_zero = !is_name && values::whole(value) == Ok(0);
            !is_empty && !is_zero
        });
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.key)
    }

    pub(crate) fn has(&self, field: &Field) -> bool {
        self.values(field).next().is_some()
    }

    /// Reads a field under all of its spellings, which must agree in meaning. `null` counts as
    /// absent.
    pub(crate) fn get<T: PartialEq>(
        &self,
        field: &Field,
        read: ValueReader<T>,
    ) -> Result<Option<T>, Rejection> {
        let mut found = None;
        for raw in self.values(field) {
            let value = read(raw).map_err(|problem| field.error(problem))?;
            if found.as_ref().is_some_and(|found| *found != value) {
                let message = format!("{} is given twice, with values that disagree", field.name);
                return Err(malformed(message));
            }
            found = Some(value);
        }
        Ok(found)
    }

    pub(crate) fn require<T: PartialEq>(
        &self,
        field: &Field,
        read: ValueReader<T>,
    ) -> Result<T, Rejection> {
        self.get(field, read)?.ok_or_else(|| field.missing())
    }

    fn values(&self, field: &Field) -> impl Iterator<Item = &str> {
        self.entries
            .iter()
            .filter(|entry| field.is_spelled(entry.word))
            .map(|entry| &*entry.value)
            .filter(|&raw| raw != "null")
    }
}

/// A key, borrowed unless it has escapes. Serde would always copy a bare `Cow`.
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
                let mut entries = Vec::with_capacity(USUAL_FIELDS);
                while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
                    let value = value.get().into();
                    let word = Word::of(&key);
                    entries.push(RawField { key, word, value });
                }
                Ok(Fields { entries })
            }
        }

        deserializer.deserialize_map(Entries)
    }
}

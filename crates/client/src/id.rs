//! Names that users choose, checked once so that they are safe wherever they go.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

const MAX_ID_BYTES: usize = 128;
const MAX_PLAYER_BYTES: usize = 256;

/// Why text is not an id, a player or a namespace. The message is written to follow the name of
/// the field.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NameError(pub(crate) String);

#[inline]
pub(crate) fn check_characters(text: &str) -> Result<(), NameError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b':');
    // Every character before the first wrong one is a single byte.
    if let Some(at) = text.bytes().position(|byte| !allowed(byte)) {
        let position = at + 1;
        let problem = format!("has a character outside A-Z a-z 0-9 _ - : at position {position}");
        return Err(NameError(problem));
    }
    Ok(())
}

#[inline]
fn id(text: CompactString) -> Result<CompactString, NameError> {
    check_characters(&text)?;
    let length = text.len();
    if !(1..=MAX_ID_BYTES).contains(&length) {
        let problem = format!("has {length} characters, expected 1 to {MAX_ID_BYTES}");
        return Err(NameError(problem));
    }
    if text == "_" {
        let problem = "may not be _ alone, which subjects use for a missing part";
        return Err(NameError(problem.to_owned()));
    }
    Ok(text)
}

#[inline]
fn player(text: CompactString) -> Result<CompactString, NameError> {
    let name = if text.is_ascii() {
        text
    } else {
        text.nfc().collect()
    };
    if name.len() > MAX_PLAYER_BYTES {
        return Err(NameError(format!(
            "has {} bytes, expected at most {MAX_PLAYER_BYTES}",
            name.len()
        )));
    }
    Ok(name)
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $check:ident, $($schema:tt)*) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, JsonSchema)]
        #[schemars(inline)]
        pub struct $name(#[schemars(with = "String", $($schema)*)] CompactString);

        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = NameError;

            fn from_str(text: &str) -> Result<Self, NameError> {
                $check(text.into()).map(Self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = CompactString::deserialize(deserializer)?;
                $check(text).map(Self).map_err(serde::de::Error::custom)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

name! {
    /// A guess's id, unique within its game: 1 to 128 of `A-Z a-z 0-9 _ - :`, and not `_` alone.
    GuessId, id, pattern(r"^[A-Za-z0-9_:-]{1,128}$")
}

name! {
    /// A game's id: 1 to 128 of `A-Z a-z 0-9 _ - :`, and not `_` alone.
    GameId, id, pattern(r"^[A-Za-z0-9_:-]{1,128}$")
}

name! {
    /// A fund's id, unique within its game: 1 to 128 of `A-Z a-z 0-9 _ - :`, and not `_` alone.
    FundId, id, pattern(r"^[A-Za-z0-9_:-]{1,128}$")
}

name! {
    /// A player: any text of up to 256 bytes, in NFC. Escape it before showing it.
    Player, player, length(max = 256)
}

impl Player {
    /// Whether the name has nothing visible in it. Such a player cannot guess, but the first
    /// release let them, so results, boards and requests may still name one.
    pub fn is_blank(&self) -> bool {
        scoring::invisible::is_blank(&self.0)
    }

    /// The name for people to read, in which `"amy "` does not look like `amy`. It is safe for a
    /// terminal, but is not escaped for HTML.
    pub fn spelled_out(&self) -> Cow<'_, str> {
        scoring::invisible::spelled_out(&self.0)
    }
}

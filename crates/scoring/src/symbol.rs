//! A Codemojex symbol, in the one spelling that all of its forms share.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::MAX_POSITIONS;
use crate::invisible::{self, is_emoji_selector};

/// The longest symbol, in bytes of its canonical form.
pub const MAX_SYMBOL_BYTES: usize = 64;

/// How many of a symbol's bytes fit in its key, below the byte that holds its length.
const KEY_BYTES: u64 = 7;
const KEY_BITS: u64 = 8 * KEY_BYTES;

/// The zero-width joiner, which makes one emoji of several.
const JOINER: char = '\u{200d}';

/// An emoji, or an opaque code such as the sprite cell `0305`.
///
/// Spaces and invisible characters around it, its Unicode normal form and its variation selectors
/// make no difference. It is shown in NFC, and an emoji in its fully qualified form.
///
/// ```
/// # use scoring::Symbol;
/// assert_eq!(Symbol::new(" \u{2764} ")?.as_str(), "\u{2764}\u{fe0f}");
/// assert_ne!(Symbol::new("👍")?, Symbol::new("👍🏽")?);
/// # Ok::<(), scoring::SymbolError>(())
/// ```
#[derive(Clone, Eq, PartialOrd, Ord)]
pub struct Symbol {
    /// The text's length and its last bytes, packed into a number. Most symbols fit whole, so
    /// scoring compares numbers rather than strings.
    key: u64,
    text: CompactString,
}

impl PartialEq for Symbol {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let fits_in_key = self.key >> KEY_BITS <= KEY_BYTES;
        self.key == other.key && (fits_in_key || self.text == other.text)
    }
}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// Why text is not a symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SymbolError {
    /// Nothing is left once spaces and invisible characters are removed.
    #[error("is empty")]
    Empty,
    /// The canonical form has more than [`MAX_SYMBOL_BYTES`].
    #[error("is longer than {MAX_SYMBOL_BYTES} bytes")]
    TooLong,
}

impl Symbol {
    /// Reads one symbol.
    #[inline]
    pub fn new(text: &str) -> Result<Self, SymbolError> {
        Self::verbatim(invisible::trim(text))
    }

    /// Like [`new`](Self::new), but invisible characters at the edges stay. The first release read
    /// symbols this way, and the symbols that it stored must keep their spelling.
    #[inline]
    pub fn verbatim(text: &str) -> Result<Self, SymbolError> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic());
        let text = if is_plain {
            text.into()
        } else {
            canonical(text.trim())
        };
        match text.len() {
            0 => Err(SymbolError::Empty),
            1..=MAX_SYMBOL_BYTES => Ok(Self {
                key: key_of(&text),
                text,
            }),
            _ => Err(SymbolError::TooLong),
        }
    }

    /// A symbol from a stored result. It is not normalised again, so a newer emoji table cannot
    /// change its spelling.
    #[doc(hidden)]
    pub fn as_spelled(text: &str) -> Self {
        Self {
            key: key_of(text),
            text: text.into(),
        }
    }

    /// Splits a code that is written as one string: at commas if it has any, else at spaces, else
    /// into the characters that a reader sees, so that a flag or a family stays whole.
    pub fn split(code: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        if code.contains(',') {
            return Box::new(code.trim().split(','));
        }
        let is_visible = |piece: &&str| !invisible::trim(piece).is_empty();
        if has_separators(code) {
            Box::new(code.split_whitespace().filter(is_visible))
        } else {
            Box::new(code.trim().graphemes(true).filter(is_visible))
        }
    }

    /// Like [`split`](Self::split), but in a string with no commas or spaces it also splits at a
    /// zero-width joiner between emojis that together make no known emoji.
    pub fn split_at_stray_joiners(code: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        if has_separators(code) {
            return Self::split(code);
        }
        Box::new(Self::split(code).flat_map(|piece| emojis_in(piece).unwrap_or(vec![piece])))
    }

    /// Like [`split`](Self::split), but an invisible character may be a piece of its own.
    pub fn split_verbatim(code: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        let code = code.trim();
        if code.contains(',') {
            Box::new(code.split(','))
        } else if code.contains(char::is_whitespace) {
            Box::new(code.split_whitespace())
        } else {
            Box::new(code.graphemes(true))
        }
    }

    /// Whether it has no invisible character at an edge. Only a [verbatim](Self::verbatim) symbol
    /// can have one.
    #[inline]
    pub fn is_tidy(&self) -> bool {
        // Spaces are trimmed from every symbol, and no other ASCII character counts as invisible.
        if self.text.is_ascii() {
            return true;
        }
        let text = self.text.trim_end_matches(is_emoji_selector);
        invisible::trim(text).len() == text.len()
    }

    /// The canonical spelling.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

fn has_separators(code: &str) -> bool {
    invisible::trim(code).contains(|c: char| c == ',' || c.is_whitespace())
}

/// Splits `piece` at its joiners into known emojis. `None` if it holds anything else, or more
/// emojis than fit in a code.
fn emojis_in(piece: &str) -> Option<Vec<&str>> {
    let is_emoji =
        |text: &&str| Symbol::new(text).is_ok_and(|symbol| emojis::get(symbol.as_str()).is_some());
    let mut found = Vec::new();
    let mut joined = invisible::trim(piece);
    while !joined.is_empty() {
        if found.len() == MAX_POSITIONS {
            return None;
        }
        // The longest is taken, so that a family stays whole.
        let joiners = joined.match_indices(JOINER).map(|(at, _)| at);
        let ends = joiners.chain([joined.len()]);
        let ends = ends.take_while(|&end| end <= MAX_SYMBOL_BYTES);
        let emoji = ends.map(|end| &joined[..end]).filter(is_emoji).last()?;
        found.push(emoji);
        joined = &joined[emoji.len()..];
    }
    Some(found)
}

#[inline]
fn key_of(text: &str) -> u64 {
    let packed = text
        .bytes()
        .fold(0, |packed, byte| packed << 8 | u64::from(byte));
    let last_bytes = packed & ((1 << KEY_BITS) - 1);
    (text.len() as u64) << KEY_BITS | last_bytes
}

fn canonical(text: &str) -> CompactString {
    if text.is_ascii() {
        return text.into();
    }
    // Selectors go first: one between a letter and its accent would keep the two from composing.
    let mut bare: CompactString = without_selectors(text).collect();
    if !unicode_normalization::is_nfc(&bare) {
        bare = bare.nfc().collect();
    }
    let bare = bare.trim();
    qualified(bare).unwrap_or(bare).into()
}

fn without_selectors(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|&c| !is_emoji_selector(c))
}

/// An emoji's spelling with its variation selectors put back.
///
/// Asked for some couples without their selectors, the table returns the couple with other skin
/// tones. So the answer must be the spelling that differs from `bare` in its selectors alone.
fn qualified(bare: &str) -> Option<&'static str> {
    let emoji = emojis::get(bare)?;
    // The other tones are looked up only if the first answer does not fit.
    let tones = std::iter::once_with(|| emoji.skin_tones())
        .flatten()
        .flatten();
    let mut spellings = [emoji].into_iter().chain(tones).map(emojis::Emoji::as_str);
    spellings.find(|spelling| without_selectors(spelling).eq(bare.chars()))
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Symbol {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Reads the symbol [verbatim](Symbol::verbatim), so that a stored symbol keeps its spelling.
impl<'de> Deserialize<'de> for Symbol {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::verbatim(&CompactString::deserialize(deserializer)?)
            .map_err(|error| serde::de::Error::custom(format_args!("a symbol {error}")))
    }
}

impl schemars::JsonSchema for Symbol {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Symbol".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "minLength": 1, "maxLength": MAX_SYMBOL_BYTES})
    }
}

//! Compares keys and names without regard to case or separators, so `numberValues` is
//! `number_values`.

use std::num::NonZeroU128;

/// The most letters that fit. No word that is looked for has more.
const MAX_LETTERS: usize = 15;

/// A word's letters in lower case, packed into a number. A guess's keys are compared with over a
/// dozen spellings, and numbers compare far faster than text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Word(NonZeroU128);

impl Word {
    /// `None` if the text cannot be any word that is looked for. That includes text which starts
    /// with a separator, so that a database's `_id` is not taken for `id`.
    #[inline]
    pub(crate) const fn of(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        // Starting from 1 keeps a leading zero byte from vanishing.
        let mut packed: u128 = 1;
        let (mut at, mut letters) = (0, 0);
        while at < bytes.len() {
            match bytes[at] {
                b'_' | b'-' | b' ' if at == 0 => return None,
                b'_' | b'-' | b' ' => {}
                _ if letters == MAX_LETTERS => return None,
                letter => {
                    packed = packed << 8 | letter.to_ascii_lowercase() as u128;
                    letters += 1;
                }
            }
            at += 1;
        }
        Some(Self(NonZeroU128::new(packed).expect("it starts from 1")))
    }

    /// A word that is looked for. As a constant, one that is too long does not compile.
    pub(crate) const fn known(text: &str) -> Self {
        Self::of(text).expect("a known word must fit")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_case_and_inner_or_trailing_separators_make_no_difference() {
        let is_longest = |text| Word::of(text) == Some(Word::known("allow_repetition"));
        for same in ["allowRepetition", "ALLOW-REPETITION", "allow  repetition_"] {
            assert!(is_longest(same), "{same}");
        }
        for other in [
            "_allow_repetition",
            "allow_repetitions",
            "xallow_repetition",
            "allow",
        ] {
            assert!(!is_longest(other), "{other}");
        }
        for other in ["\0id", "\u{1}id", "id\0", "_id", "ıd", ""] {
            assert_ne!(Word::of(other), Word::of("id"), "{other:?}");
        }
    }
}

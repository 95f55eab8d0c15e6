//! These pin what depends on Unicode tables: if an update breaks one, stored results would change.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proptest::prelude::*;
use scoring::{Symbol, SymbolError};

fn spelled(text: &str) -> String {
    Symbol::new(text).unwrap().to_string()
}

#[test]
fn every_emoji_has_one_spelling_whatever_its_selectors() {
    let all =
        emojis::iter().flat_map(|emoji| emoji.skin_tones().into_iter().flatten().chain([emoji]));
    for emoji in all.map(|emoji| emoji.as_str()) {
        let bare = emoji.replace('\u{fe0f}', "");
        for form in [
            emoji,
            &bare,
            &format!("{bare}\u{fe0f}"),
            &format!("{bare}\u{fe0e}"),
        ] {
            assert_eq!(spelled(form), emoji, "{}", form.escape_unicode());
        }
        assert_eq!(
            Symbol::split(&emoji.repeat(2)).count(),
            2,
            "{}",
            emoji.escape_unicode()
        );
    }
}

#[test]
fn spellings_are_pinned() {
    assert_eq!(spelled("\u{2764}"), "\u{2764}\u{fe0f}");
    assert_eq!(spelled("1\u{20e3}"), "1\u{fe0f}\u{20e3}");
    assert_eq!(spelled("\u{2b50}\u{fe0f}"), "\u{2b50}");
    assert_eq!(spelled("\u{a0}e\u{301} "), "\u{e9}");
    assert_eq!(spelled("0305"), "0305");
}

#[test]
fn a_flag_a_keycap_and_a_family_are_one_symbol_each() {
    let parts: Vec<_> = Symbol::split("🇫🇷🇩🇪1️⃣👨‍👩‍👧👍🏽👍").collect();
    assert_eq!(parts, ["🇫🇷", "🇩🇪", "1️⃣", "👨‍👩‍👧", "👍🏽", "👍"]);
}

#[test]
fn symbols_that_end_alike_differ() {
    let pairs = [
        ("a12345678", "b12345678"),
        ("a1234567\0", "b1234567\0"),
        ("\0a", "a"),
        ("👩‍👩‍👧", "👨‍👩‍👧"),
    ];
    for (a, b) in pairs {
        assert_ne!(Symbol::new(a), Symbol::new(b));
    }
}

#[test]
fn a_symbol_has_one_to_64_bytes() {
    assert_eq!(Symbol::new(" \u{fe0f}"), Err(SymbolError::Empty));
    assert_eq!(spelled(&"x".repeat(64)).len(), 64);
    assert_eq!(Symbol::new(&"x".repeat(65)), Err(SymbolError::TooLong));
}

#[test]
fn a_symbols_hash_goes_by_its_canonical_spelling() {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let hash = |text| hasher.hash_one(Symbol::new(text).unwrap());
    assert_eq!(hash("\u{2764}"), hash("\u{2764}\u{fe0f}"));
    assert_ne!(hash("a"), hash("b"));
}

#[test]
fn a_symbol_prints_its_text_when_debugged() {
    assert!(format!("{:?}", Symbol::new("0305").unwrap()).contains("0305"));
}

#[test]
fn a_symbols_schema_is_a_bounded_string_that_is_written_in_place() {
    let alone = schemars::schema_for!(Symbol).to_value();
    assert_eq!(alone["title"], "Symbol");
    let item = &schemars::schema_for!(Vec<Symbol>).to_value()["items"];
    assert_eq!(item["type"], "string");
    assert_eq!([&item["minLength"], &item["maxLength"]], [1, 64]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_canonical_symbol_reads_back_as_itself(
        text in "[ae1 ❤👍\u{301}\u{fe0f}\u{fe0e}\u{200d}\u{20e3}\u{2000}]{1,6}",
    ) {
        if let Ok(symbol) = Symbol::new(&text) {
            prop_assert_eq!(Symbol::new(symbol.as_str()), Ok(symbol));
        }
    }
}

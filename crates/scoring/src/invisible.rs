//! Characters that cannot be seen, which keyboards and pasting leave in text.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;

/// The flags of England, Scotland and Wales are this one, followed by invisible tags.
const BLACK_FLAG: char = '\u{1f3f4}';
const LAST_TAG: char = '\u{e007f}';

/// Unicode does not count this blank as whitespace, so it is often used to make an invisible name.
const BLANK_BRAILLE: char = '\u{2800}';

/// Unicode's `Default_Ignorable_Code_Point`. It is written out, as a score must not change with a
/// library's tables.
#[inline]
fn is_ignorable(c: char) -> bool {
    matches!(
        c,
        '\u{ad}'
            | '\u{34f}'
            | '\u{61c}'
            | '\u{115f}'..='\u{1160}'
            | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}'
            | '\u{ffa0}'
            | '\u{fff0}'..='\u{fff8}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}'
    )
}

/// Whether `c` only chooses between an emoji's plain and coloured looks.
#[inline]
pub(crate) fn is_emoji_selector(c: char) -> bool {
    matches!(c, '\u{fe0e}' | '\u{fe0f}')
}

/// Whether `c` chooses another shape for the letter before it, as for a kanji in a name.
fn is_shape_selector(c: char) -> bool {
    matches!(
        c,
        '\u{180b}'..='\u{180d}' | '\u{180f}' | '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}'
    )
}

#[inline]
fn is_padding(c: char) -> bool {
    is_ignorable(c) || c.is_whitespace()
}

/// Text without the spaces and invisible characters at its edges. A shape selector or a flag's tags
/// stay, as they are part of the last visible character.
#[inline]
pub(crate) fn trim(text: &str) -> &str {
    let text = text.trim_start_matches(is_padding);
    let (visible, rest) = text.split_at(text.trim_end_matches(is_padding).len());
    let rest = rest.trim_start_matches(is_emoji_selector);
    let kept = match rest.chars().next() {
        Some(next) if is_shape_selector(next) => Some(next.len_utf8()),
        Some(_) if visible.ends_with(BLACK_FLAG) => length_of_tags(rest),
        _ => None,
    };
    kept.map_or(visible, |kept| &text[..text.len() - rest.len() + kept])
}

/// The bytes in the whole run of tags that `text` starts with, if it does.
fn length_of_tags(text: &str) -> Option<usize> {
    let is_tag = |c| ('\u{e0020}'..LAST_TAG).contains(&c);
    let after_tags = text.strip_prefix(is_tag)?.trim_start_matches(is_tag);
    Some(text.len() - after_tags.strip_prefix(LAST_TAG)?.len())
}

fn shows_nothing(c: char) -> bool {
    is_padding(c) || c.is_control() || c == BLANK_BRAILLE
}

/// Whether text has nothing visible in it.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(shows_nothing)
}

/// A name for people to read. One that is empty or hides something is put in quotes, with what it
/// hides spelled out.
///
/// ```
/// use scoring::invisible::spelled_out;
/// assert_eq!(spelled_out("amy lee"), "amy lee");
/// assert_eq!(spelled_out("amy "), r#""amy ""#);
/// assert_eq!(spelled_out("amy\u{200b}"), r#""amy\u{200b}""#);
/// ```
pub fn spelled_out(name: &str) -> Cow<'_, str> {
    let mut spelled = String::new();
    // A name with quotes of its own must not pass for one that was given them here.
    let mut needs_quotes = name.is_empty() || name.starts_with([' ', '"']) || name.ends_with(' ');
    for cluster in name.graphemes(true) {
        // An emoji's own joiners and tags hide nothing.
        if emojis::get(cluster).is_some_and(|emoji| emoji.as_str() == cluster) {
            spelled.push_str(cluster);
            continue;
        }
        for c in cluster.chars() {
            let is_hidden = match c {
                ' ' => spelled.ends_with(' '),
                _ => shows_nothing(c),
            };
            needs_quotes |= is_hidden;
            match c {
                '\t' | '\n' | '\r' => spelled.extend(c.escape_default()),
                _ if is_hidden => spelled.extend(c.escape_unicode()),
                '"' | '\\' => spelled.extend(['\\', c]),
                _ => spelled.push(c),
            }
        }
    }
    if needs_quotes {
        format!("\"{spelled}\"").into()
    } else {
        name.into()
    }
}

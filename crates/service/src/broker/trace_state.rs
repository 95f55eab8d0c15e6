//! The vendors' part of a W3C trace context, which goes wherever its `traceparent` does.
//!
//! OpenTelemetry's own reader lets any character through, and this text goes into a header.

pub const HEADER: &str = "tracestate";

const MAX_MEMBERS: usize = 32;

/// The most bytes in a key, and in a value.
const MAX_KEY_OR_VALUE_BYTES: usize = 256;

/// The length that the standard asks to be passed on. No more is kept, as every result stores a
/// copy.
const MAX_BYTES: usize = 512;

/// When a list has to be cut, members that are longer than this go first.
const LONG_MEMBER: usize = 128;

/// Older servers look for their own headers anywhere in the header block. A value with such a name
/// in it could hide the header that keeps a result from being stored twice.
const SERVERS_PREFIX: &str = "Nats-";

/// A valid list that is not empty.
#[derive(Debug, PartialEq, Eq)]
pub struct TraceState(Box<str>);

impl TraceState {
    /// Reads a message's values for the header as one list. If any of it is wrong, all is dropped.
    pub fn of<'a>(values: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut members: Vec<&str> = values
            .flat_map(|value| value.split(','))
            .map(|member| member.trim_matches([' ', '\t']))
            .filter(|member| !member.is_empty())
            .take(MAX_MEMBERS + 1)
            .collect();
        if members.len() > MAX_MEMBERS || !are_valid(&members) {
            return None;
        }
        members.retain(|member| !member.contains(SERVERS_PREFIX));
        while members.join(",").len() > MAX_BYTES {
            let long = members
                .iter()
                .rposition(|member| member.len() > LONG_MEMBER);
            members.remove(long.unwrap_or(members.len() - 1));
        }
        (!members.is_empty()).then(|| Self(members.join(",").into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn are_valid(members: &[&str]) -> bool {
    let mut keys = Vec::new();
    for member in members {
        match member.split_once('=') {
            Some((key, value)) if is_key(key) && is_value(value) && !keys.contains(&key) => {
                keys.push(key);
            }
            _ => return false,
        }
    }
    true
}

fn is_key(key: &str) -> bool {
    let may_start = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let may_follow = |c| may_start(c) || "_-*/@".contains(c);
    key.len() <= MAX_KEY_OR_VALUE_BYTES && key.starts_with(may_start) && key.chars().all(may_follow)
}

fn is_value(value: &str) -> bool {
    let is_allowed = |c| matches!(c, ' '..='~') && c != '=';
    (1..=MAX_KEY_OR_VALUE_BYTES).contains(&value.len()) && value.chars().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(values: &[&str]) -> Option<String> {
        TraceState::of(values.iter().copied()).map(|state| state.as_str().to_owned())
    }

    fn members(count: usize, length: usize) -> Vec<String> {
        let member = |number| format!("k{number:02}={}", "v".repeat(length - 4));
        (0..count).map(member).collect()
    }

    #[test]
    fn several_headers_make_one_list_in_their_order() {
        let list = read(&["b=1 ,\t,7@a=x y", "", "c=:"]);
        assert_eq!(list.unwrap(), "b=1,7@a=x y,c=:");
    }

    #[test]
    fn a_list_with_anything_wrong_is_dropped() {
        let too_many = members(MAX_MEMBERS + 1, 5).join(",");
        let too_long = format!("a={}", "v".repeat(MAX_KEY_OR_VALUE_BYTES + 1));
        let wrong = [
            "a", "a=", "=1", "A=1", "a =1", "@a=1", "a=b=c", "a=é", "a=\r1", "ok=2",
        ];
        for wrong in wrong.into_iter().chain([&*too_long]) {
            assert_eq!(read(&["ok=1", wrong]), None, "{wrong}");
        }
        assert_eq!(read(&[&too_many]), None);
        assert_eq!(read(&[" , "]), None);
    }

    #[test]
    fn a_long_list_loses_its_long_members_and_then_its_last() {
        let all = members(MAX_MEMBERS, 5).join(",");
        assert_eq!(read(&[&all]).unwrap(), all);
        let long = format!("long={}", "v".repeat(LONG_MEMBER));
        let cut = read(&[&long, &members(6, 100).join(",")]);
        assert_eq!(cut.unwrap(), members(5, 100).join(","));
    }
}

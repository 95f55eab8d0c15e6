//! A guess's W3C trace context, which goes on to its outcome.

use std::fmt;

pub const HEADER: &str = "traceparent";

/// The version that is written. A later one may have more fields.
const KNOWN_VERSION: [u8; 1] = [0];

/// The version that the standard forbids.
const INVALID_VERSION: [u8; 1] = [0xff];

/// "Sampled" and "random trace id". The standard has all other flags cleared.
const KNOWN_FLAGS: u8 = 0b11;

/// Held as numbers, so that nothing a publisher wrote reaches an outcome's headers as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub flags: [u8; 1],
}

impl TraceParent {
    /// Reads a message's values for the header. With several, it is not known which is meant.
    pub fn of<'a>(mut values: impl Iterator<Item = &'a str>) -> Option<Self> {
        let parent = Self::parse(values.next()?);
        parent.filter(|_| values.next().is_none())
    }

    /// Reads `<version>-<trace>-<span>-<flags>`, each in lowercase hex.
    fn parse(header: &str) -> Option<Self> {
        let mut parts = header.trim_matches([' ', '\t']).split('-');
        let version = from_hex(parts.next()?)?;
        let trace = from_hex(parts.next()?)?;
        let span = from_hex(parts.next()?)?;
        let [flags] = from_hex(parts.next()?)?;
        let is_too_long = version == KNOWN_VERSION && parts.next().is_some();
        if version == INVALID_VERSION || is_too_long || trace == [0; 16] || span == [0; 8] {
            return None;
        }
        let flags = [flags & KNOWN_FLAGS];
        Some(Self { trace, span, flags })
    }
}

fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return None;
    }
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    Some(bytes)
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trace = hex::encode(self.trace);
        let span = hex::encode(self.span);
        let flags = hex::encode(self.flags);
        write!(f, "00-{trace}-{span}-{flags}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "1f2e3d4c5b6a79880123456789abcdef";
    const SPAN: &str = "a1b2c3d4e5f60718";

    #[test]
    fn a_valid_header_is_written_back_as_it_came() {
        let header = format!("00-{TRACE}-{SPAN}-01");
        assert_eq!(TraceParent::parse(&header).unwrap().to_string(), header);
    }

    #[test]
    fn of_a_later_version_only_what_is_known_is_kept() {
        let parent = TraceParent::parse(&format!("cc-{TRACE}-{SPAN}-f9-more")).unwrap();
        assert_eq!(parent.to_string(), format!("00-{TRACE}-{SPAN}-01"));
    }

    #[test]
    fn two_headers_are_as_good_as_none() {
        let header = format!("00-{TRACE}-{SPAN}-01");
        assert_eq!(TraceParent::of([&*header; 2].into_iter()), None);
    }

    #[test]
    fn an_invalid_header_is_dropped() {
        for header in [
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("00-{:032}-{SPAN}-01", 0),
            format!("00-{TRACE}-{:016}-01", 0),
            format!("00-{SPAN}-{SPAN}-01"),
            format!("00-{TRACE}-{SPAN}"),
            format!("00-{}-{SPAN}-01", TRACE.to_uppercase()),
            format!("00-{TRACE}-{SPAN}-0A"),
            format!("00-{TRACE}-{SPAN}-01-"),
            format!("00-{TRACE}-{SPAN}-01-more"),
            format!("01-{TRACE}-{SPAN}-01.more"),
        ] {
            assert_eq!(TraceParent::parse(&header), None, "{header}");
        }
    }
}

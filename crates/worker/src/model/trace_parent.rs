//! A guess's W3C trace context, which goes on to its outcome.

use std::fmt;

pub const HEADER: &str = "traceparent";

/// The version that the standard forbids.
const INVALID_VERSION: [u8; 1] = [0xff];

/// Held as numbers, so that nothing a publisher wrote reaches an outcome's headers as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub flags: [u8; 1],
}

impl TraceParent {
    /// Reads `<version>-<trace>-<span>-<flags>`, each in hex.
    pub fn parse(header: &str) -> Option<Self> {
        let mut parts = header.trim().split('-');
        let version = from_hex(parts.next()?)?;
        let trace = from_hex(parts.next()?)?;
        let span = from_hex(parts.next()?)?;
        let flags = from_hex(parts.next()?)?;
        if version == INVALID_VERSION || trace == [0; 16] || span == [0; 8] {
            return None;
        }
        Some(Self { trace, span, flags })
    }
}

fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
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
    fn an_invalid_header_is_dropped() {
        for header in [
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("00-{:032}-{SPAN}-01", 0),
            format!("00-{TRACE}-{:016}-01", 0),
            format!("00-{SPAN}-{SPAN}-01"),
            format!("00-{TRACE}-{SPAN}"),
        ] {
            assert_eq!(TraceParent::parse(&header), None, "{header}");
        }
    }
}

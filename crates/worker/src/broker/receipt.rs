//! What a delivery's reply subject says about it.

use crate::model::outcome::Origin;

#[derive(Debug, PartialEq, Eq)]
pub struct Receipt {
    pub origin: Origin,
    /// How often this message has been delivered, this time included.
    pub deliveries: u64,
    /// How many deliveries the consumer has made in all.
    pub serial: u64,
}

/// Reads `$JS.ACK.<stream>.<consumer>.<deliveries>.<sequence>.<consumer
/// sequence>.<stamp>.<pending>`. The longer form has a domain and an account before the stream.
pub fn read(subject: &str) -> Option<Receipt> {
    let is_short = subject.bytes().filter(|&byte| byte == b'.').count() == 8;
    let tokens = subject
        .as_bytes()
        .strip_prefix(b"$JS.ACK.")?
        .split(|&byte| byte == b'.')
        .skip(if is_short { 2 } else { 4 });
    let digit = |sum: u64, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| sum.wrapping_mul(10).wrapping_add((byte - b'0').into()))
    };
    let mut numbers = tokens.map_while(|token| token.iter().try_fold(0, digit));
    let (deliveries, sequence, serial, stamp) = (
        numbers.next()?,
        numbers.next()?,
        numbers.next()?,
        numbers.next()?,
    );
    Some(Receipt {
        origin: Origin {
            sequence,
            stamp: stamp as i64,
            trace: None,
        },
        deliveries,
        serial,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_are_read() {
        for subject in [
            "$JS.ACK.S.workers.2.41.50.1700.9",
            "$JS.ACK.hub.HASH.S.workers.2.41.50.1700.9.token",
        ] {
            let origin = Origin {
                sequence: 41,
                stamp: 1700,
                trace: None,
            };
            assert_eq!(
                read(subject),
                Some(Receipt {
                    origin,
                    deliveries: 2,
                    serial: 50
                })
            );
        }
        assert_eq!(read("_INBOX.x"), None);
    }
}

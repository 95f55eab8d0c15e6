//! Reads the durations and sizes that operators give, within what the broker can hold.

use std::time::Duration;

use crate::broker::config::{Limit, Period};

/// The broker counts nanoseconds and bytes in 63 bits. Half of that leaves room to double a value.
const TOO_LARGE: u64 = 1 << 62;

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration.is_zero() || duration >= Duration::from_nanos(TOO_LARGE) {
        return Err("must be more than zero and less than 146 years".to_owned());
    }
    Ok(duration)
}

pub fn age_limit(text: &str) -> Result<Period, String> {
    if text == "none" {
        return Ok(Period::NONE);
    }
    positive_duration(text).map(Period::of)
}

pub fn size_limit(text: &str) -> Result<Limit, String> {
    if text == "none" {
        return Ok(Limit::NONE);
    }
    match parse_size::parse_size(text) {
        Ok(bytes @ 1..TOO_LARGE) => Ok(Limit::of(bytes)),
        _ => Err("expected a size such as 500MB or 20GiB, or none".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_is_positive_and_fits_the_broker() {
        assert_eq!(age_limit("2m"), Ok(Period::of(Duration::from_secs(120))));
        assert_eq!(age_limit("none"), Ok(Period::NONE));
        assert!(age_limit("146y").is_ok());
        for bad in ["0s", "147y", "soon", "-1s"] {
            assert!(age_limit(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_size_is_positive_and_fits_the_broker() {
        assert_eq!(size_limit("2KiB"), Ok(Limit::of(2048)));
        assert_eq!(size_limit("none"), Ok(Limit::NONE));
        for bad in ["0", "4EiB", "large", "-1"] {
            assert!(size_limit(bad).is_err(), "{bad}");
        }
    }
}

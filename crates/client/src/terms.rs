//! Reads the times, limits and amounts in a game's definition.

use scoring::payout::MAX_POOL;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::values;

/// An earlier time is taken for some language's value for "unset": the year 1 in Go and .NET, 1601
/// on Windows, 1899 or 1900 in spreadsheets and SQL, and 1970 for a zero timestamp.
const EARLIEST_YEAR: i32 = 2000;

/// Ten years. Go writes a duration in nanoseconds, and even one second of those is more than this.
const MAX_SECONDS: u64 = 10 * 366 * 24 * 3600;

pub(crate) fn moment(raw: &str) -> Result<OffsetDateTime, String> {
    let moment = OffsetDateTime::parse(values::text(raw)?.trim(), &Rfc3339).ok();
    // A moment that RFC 3339 cannot write in UTC could not be stored.
    let in_utc = moment.and_then(|moment| moment.checked_to_offset(time::UtcOffset::UTC));
    match in_utc {
        Some(moment) if moment.year() >= EARLIEST_YEAR => Ok(moment),
        Some(_) => Err(format!(
            "is before the year {EARLIEST_YEAR}, so it looks like a time that was never set; \
             leave it out, or send null, for a game that has none"
        )),
        None => Err("is not RFC 3339 with a zone, such as 2030-01-31T12:00:00Z".into()),
    }
}

/// Zero is refused, as it may mean "none at all" or "no limit".
pub(crate) fn limit(raw: &str) -> Result<u64, String> {
    match amount(raw)? {
        0 => Err("is 0; leave it out, or send null, for a game that has none".into()),
        limit => Ok(limit),
    }
}

pub(crate) fn seconds(raw: &str) -> Result<u64, String> {
    match values::whole(raw) {
        Ok(..=MAX_SECONDS) => limit(raw),
        Ok(_) => Err("is more than ten years; give it in seconds".into()),
        Err(_) => Err("is not a whole number of seconds, such as 300".into()),
    }
}

/// Reads a whole number that is small enough for every language's JSON reader to keep exact.
pub(crate) fn amount(raw: &str) -> Result<u64, String> {
    match values::whole(raw)? {
        amount @ ..=MAX_POOL => Ok(amount),
        _ => Err(format!("is more than {MAX_POOL}")),
    }
}

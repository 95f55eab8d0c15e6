//! Fits a page into one reply.

use bytes::Bytes;
use scoring_client::{ApiError, Page, RejectionCode, to_json};
use serde::Serialize;

/// Serializes a reply in at most `room` bytes, dropping `items` from the end until it fits. That is
/// an error if none is left, or if the page has a limit, as its reader counts on that many.
pub fn fit<R: Serialize, T: Serialize>(
    mut reply: R,
    items: impl Fn(&mut R) -> &mut Vec<T>,
    page: Page,
    room: usize,
) -> Result<Bytes, ApiError> {
    let whole = to_json(&reply);
    if whole.len() <= room {
        return Ok(whole);
    }
    let (items, mut bytes) = (items(&mut reply), whole.len());
    while bytes > room
        && let Some(last) = items.pop()
    {
        bytes -= to_json(&last).len();
    }
    if page.limit.is_some() || items.is_empty() {
        let message = format!(
            "only {} items fit in a reply; ask for a smaller limit, or give none",
            items.len()
        );
        return Err(ApiError::new(RejectionCode::TooLarge, message));
    }
    Ok(to_json(&reply))
}

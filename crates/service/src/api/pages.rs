//! Fetches the items of a page, and no more than a reply can hold.

use std::pin::pin;

use futures_util::{StreamExt, stream};
use scoring_client::{ApiError, Page, RejectionCode, to_json};
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::broker::fault::Fault;
use crate::broker::link::JetStream;

/// The broker answers its API in turn, so more reads than these would delay every other request.
const READS_IN_ALL: usize = 64;
const READS_PER_PAGE: usize = 16;

/// Enough for all of a reply but its items.
const ENVELOPE_BYTES: usize = 2048;

pub struct Pager(Semaphore);

impl Pager {
    pub fn new() -> Self {
        Self(Semaphore::new(READS_IN_ALL))
    }

    /// Fetches an item for each key, and leaves out those that are gone. If they do not all fit,
    /// that is an error only for a page with a limit, whose reader counts on getting that many.
    pub async fn fill<K, T: Serialize>(
        &self,
        js: &JetStream,
        page: Page,
        keys: Vec<K>,
        fetch: impl AsyncFn(K) -> Result<Option<T>, Fault>,
    ) -> Result<Vec<T>, ApiError> {
        let fetch_in_turn = async |key| {
            let _turn = self.0.acquire().await;
            fetch(key).await
        };
        let mut fetched = pin!(
            stream::iter(keys)
                .map(fetch_in_turn)
                .buffered(READS_PER_PAGE)
        );

        let mut items = Vec::new();
        let mut bytes = ENVELOPE_BYTES;
        while let Some(item) = fetched.next().await {
            let Some(item) = item? else { continue };
            bytes += to_json(&item).len() + ",".len();
            if bytes <= js.nats().max_payload() {
                items.push(item);
            } else if page.limit.is_none() && !items.is_empty() {
                break;
            } else {
                let message = format!(
                    "only {} items fit in a reply; ask for a smaller limit, or give none",
                    items.len()
                );
                return Err(ApiError::new(RejectionCode::TooLarge, message));
            }
        }
        Ok(items)
    }
}

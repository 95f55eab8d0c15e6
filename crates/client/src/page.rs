//! Parts of long answers.

use schemars::JsonSchema;
use serde::Serialize;

use crate::RejectionCode::{Malformed, TooLarge};
use crate::fields::{Field, Fields};
use crate::{Rejection, values};

pub(crate) const LIMIT: Field = Field::new("limit", &[], Malformed);
pub(crate) const OFFSET: Field = Field::new("offset", &[], Malformed);
pub(crate) const AS_OF: Field = Field::new("as_of", &[], Malformed);
pub(crate) const ORDER: Field = Field::new("order", &[], Malformed);

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 10_000;

/// Which part of a long answer to give.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Page {
    /// How many items: at most 10,000. Unless given, 100, or as many of those as fit in a reply.
    #[schemars(range(max = MAX_LIMIT))]
    pub limit: Option<u64>,
    /// How many to pass over first.
    pub offset: Option<u64>,
}

impl Page {
    /// The first `limit` items.
    pub fn first(limit: u64) -> Self {
        Self {
            limit: Some(limit),
            offset: None,
        }
    }

    /// The positions, from 0, of the items asked for.
    pub fn range(self) -> std::ops::Range<usize> {
        let offset = self.offset.unwrap_or(0).min(u32::MAX.into()) as usize;
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT) as usize;
        offset..offset.saturating_add(limit)
    }

    pub(crate) fn read(request: &Fields<'_>) -> Result<Self, Rejection> {
        let limit = request.get(&LIMIT, values::whole)?;
        // A reader that got fewer than it asked for would take that page for the last.
        if limit.is_some_and(|limit| limit > MAX_LIMIT) {
            let message = format!("limit is more than {MAX_LIMIT}; ask for a page at a time");
            return Err(Rejection::new(TooLarge, message));
        }
        let offset = request.get(&OFFSET, values::whole)?;
        Ok(Self { limit, offset })
    }
}

//! Reads the catalogue of settled games for the chores.

use std::collections::VecDeque;
use std::time::Duration;

use scoring_client::GameId;
use scoring_referee::CatalogueEntry;
use time::OffsetDateTime;
use tracing::warn;

use crate::books::{self, SavedCheckpoint};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// Returns the catalogue's listings after a sequence, each with the sequence of its part, and the
/// `after` for the next call.
pub async fn listings_after(
    js: &JetStream,
    saved: &SavedCheckpoint,
    after: u64,
) -> Result<(Vec<(u64, CatalogueEntry)>, u64), BrokerFault> {
    let mut found = Vec::new();
    let visit = |part, listings: Option<Vec<CatalogueEntry>>| match listings {
        Some(listings) => found.extend(listings.into_iter().map(|listing| (part, listing))),
        None => warn!("some games are passed over, as part {part} of the catalogue is damaged"),
    };
    let subject = books::subject(js.names(), books::CATALOGUE);
    let cursor = books::read_lines(js, &subject, saved, after, visit).await?;
    Ok((found, cursor))
}

/// The settled games that a chore has yet to get to, in the catalogue's order.
#[derive(Default)]
pub struct Queue {
    /// Each with the sequence of its part of the catalogue.
    waiting: VecDeque<(u64, CatalogueEntry)>,
    /// The catalogue has been read up to this sequence.
    cursor: u64,
}

impl Queue {
    /// Adds the games that a checkpoint has beyond the sequence `done_through`.
    pub async fn top_up(
        &mut self,
        js: &JetStream,
        saved: &SavedCheckpoint,
        done_through: u64,
    ) -> Result<(), BrokerFault> {
        let (listings, cursor) = listings_after(js, saved, self.cursor.max(done_through)).await?;
        // A forgotten game is listed a second time.
        let settled = listings.into_iter().filter(|(_, it)| !it.is_forgotten);
        self.waiting.extend(settled);
        self.cursor = cursor;
        Ok(())
    }

    /// When the first game will have been settled for `age`.
    pub fn next_due(&self, age: Duration) -> Option<OffsetDateTime> {
        let (_, first) = self.waiting.front()?;
        first.at.stamp.checked_add(age.try_into().ok()?)
    }

    /// The first game, if it has been settled for `age`.
    pub fn due(&self, age: Duration, now: OffsetDateTime) -> Option<&GameId> {
        let (_, first) = self.waiting.front()?;
        (self.next_due(age)? <= now).then_some(&first.game)
    }

    /// Drops the first game, and moves `done_through` on if it was the last of its part.
    pub fn pop(&mut self, done_through: &mut u64) {
        if let Some((part, _)) = self.waiting.pop_front()
            && self.waiting.front().is_none_or(|&(next, _)| next != part)
        {
            *done_through = part;
        }
    }
}

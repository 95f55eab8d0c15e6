//! Reads what the books and the journal say has happened, for a replay or an audit.

use std::collections::BTreeMap;

use scoring_client::{GameId, Stream};
use scoring_referee::{BookLine, CatalogueEntry, StreamPosition};
use serde::de::DeserializeOwned;

use crate::books::{self, IMPORT_END};
use crate::broker::checked_read;
use crate::broker::fault::BrokerFault;
use crate::replica::Replica;

/// A game's lines since its book last began anew, as far as they can be read.
pub struct Lines<T = BookLine> {
    pub readable: Vec<T>,
    /// Whether some lines could not be read.
    pub is_damaged: bool,
}

impl<T> Default for Lines<T> {
    fn default() -> Self {
        Self {
            readable: Vec::new(),
            is_damaged: false,
        }
    }
}

impl<T: From<BookLine>> Lines<T> {
    /// `None` stands for a damaged part.
    fn add(&mut self, line: Option<BookLine>) {
        match line {
            Some(line) if line.1.begins_book() => {
                (self.readable, self.is_damaged) = (vec![line.into()], false)
            }
            Some(line) if !self.is_damaged && !self.readable.is_empty() => {
                self.readable.push(line.into())
            }
            _ => self.is_damaged = true,
        }
    }
}

/// What the catalogue says of a game: the messages of the log at which it took each step.
#[derive(Clone, Copy)]
pub struct SettledGame {
    pub created: StreamPosition,
    pub settled: StreamPosition,
    pub forgotten: Option<StreamPosition>,
}

/// A game's book, and its events since the last checkpoint.
pub async fn book(replica: &Replica, id: &GameId) -> Result<Lines, BrokerFault> {
    book_as(replica, id).await
}

/// Like [`book`], with each line in another form.
pub async fn book_as<T: From<BookLine>>(
    replica: &Replica,
    id: &GameId,
) -> Result<Lines<T>, BrokerFault> {
    let mut lines = Lines::default();
    match replica.lines(id, |line| lines.add(line)).await {
        Err(BrokerFault::Unreadable { .. }) => lines.add(None),
        read => read?,
    }
    Ok(lines)
}

/// A game as it was taken over from an older format. It has no lines if it was created later.
pub async fn import(replica: &Replica, id: &GameId) -> Result<Lines, BrokerFault> {
    let mut lines = Lines::default();
    for line in all_on(replica, &format!("import.{id}")).await? {
        lines.add(line);
    }
    Ok(lines)
}

/// The last message of the log that an earlier release decided, or 0 if none did.
pub async fn imported_through(replica: &Replica) -> Result<u64, BrokerFault> {
    match all_on::<StreamPosition>(replica, IMPORT_END).await?.pop() {
        Some(Some(end)) => Ok(end.sequence),
        Some(None) => Err(checked_read::unreadable(
            &replica.js,
            Stream::Books,
            IMPORT_END,
        )),
        None => Ok(0),
    }
}

/// Every settled game, except those in a damaged part of the catalogue.
pub async fn settled_games(
    replica: &Replica,
) -> Result<BTreeMap<GameId, SettledGame>, BrokerFault> {
    // Copy the unbooked listings first, as a checkpoint may move them to the books at any time.
    let unbooked = replica.state().await?.unbooked.listings.clone();
    let booked = all_on::<CatalogueEntry>(replica, books::CATALOGUE).await?;
    let listings = booked.into_iter().flatten();
    let mut games = BTreeMap::new();
    for listing in listings.chain(unbooked.into_iter().map(|(_, listing)| listing)) {
        // A game is listed again when it is forgotten, and each time that it is replayed.
        let game = games.entry(listing.game).or_insert(SettledGame {
            created: listing.created,
            settled: listing.at,
            forgotten: None,
        });
        if listing.is_forgotten {
            game.forgotten.get_or_insert(listing.at);
        }
    }
    Ok(games)
}

/// The lines on one of the books' subjects. `None` stands for a damaged part.
async fn all_on<T: DeserializeOwned>(
    replica: &Replica,
    tail: &str,
) -> Result<Vec<Option<T>>, BrokerFault> {
    let base = replica.state().await?.base.clone();
    let subject = books::subject(replica.js.names(), tail);
    let mut all = Vec::new();
    let visit = |_, part: Option<Vec<T>>| match part {
        Some(lines) => all.extend(lines.into_iter().map(Some)),
        None => all.push(None),
    };
    books::read_lines(&replica.js, &subject, &base, 0, visit).await?;
    Ok(all)
}

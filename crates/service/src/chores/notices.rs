//! The first half of erasing a forgotten game: finds its messages in the log, and appends notices
//! that list them. Without those, a later reader of the log would take the gaps for a loss.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use scoring_referee::{BookLine, CatalogueEntry, Change, Event, Input, StreamPosition};

use super::catalogue::listings_after;
use crate::books::{self, SavedCheckpoint};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::{bulk, checked_read, damage, host, inspect, mark};
use crate::log;
use crate::referee::Term;

/// The most bytes that one range takes in a notice, and that a whole notice may take.
const RANGE_BYTES: usize = 64;
const NOTICE_BYTES: usize = 128 << 10;

/// A forgotten game's messages in the log.
#[derive(Default)]
struct GameMessages {
    sequences: BTreeSet<u64>,
    /// The part of the log in which it may have messages that its book does not tell of.
    to_search: Option<RangeInclusive<u64>>,
}

/// Appends notices for each game that the catalogue has newly listed as forgotten.
pub async fn give(term: &Term) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let base = term.replica.state().await?.base.clone();
    let after = term.chores.borrow().noticed_through;
    let (listings, _) = listings_after(js, &base, after).await?;
    let Some(&(last_part, _)) = listings.last() else {
        return Ok(());
    };
    let listings = listings.into_iter().map(|(_, listing)| listing);
    let forgotten = Vec::from_iter(listings.filter(|listing| listing.is_forgotten));
    if !forgotten.is_empty() {
        give_for(term, &base, &forgotten).await?;
    }
    term.chores.borrow_mut().noticed_through = last_part;
    Ok(())
}

/// Gives a game's notice again, as the log has lost it.
pub async fn give_again(term: &Term, game: &GameId) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let base = term.replica.state().await?.base.clone();
    let (listings, _) = listings_after(js, &base, 0).await?;
    let mut listings = listings.into_iter().map(|(_, listing)| listing);
    let forgotten = listings.rfind(|listing| listing.is_forgotten && listing.game == *game);
    give_for(term, &base, forgotten.as_slice()).await
}

async fn give_for(
    term: &Term,
    base: &SavedCheckpoint,
    forgotten: &[CatalogueEntry],
) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let imported_through = import_end(js, base).await?;
    let mut games = BTreeMap::new();
    for listing in forgotten {
        let game_messages = find_messages(js, base, listing, imported_through).await?;
        games.insert(listing.game.clone(), game_messages);
    }
    search_log(term, &mut games).await?;

    let end = inspect::position(js, Stream::Guesses).await?;
    for (game, game_messages) in games {
        // A book may name sequences beyond the end of a log that has lost its tail. Leave those
        // out, as other messages will get them.
        let notices = append(js, game_messages.sequences.range(..=end).copied()).await?;
        term.chores.borrow_mut().to_erase.push((game, notices));
    }
    Ok(())
}

/// The sequence of the log up to which games were taken over from an older format, or 0.
async fn import_end(js: &JetStream, base: &SavedCheckpoint) -> Result<u64, BrokerFault> {
    let mut end = 0;
    let visit = |_, lines: Option<Vec<StreamPosition>>| {
        end = lines
            .iter()
            .flatten()
            .fold(end, |end, it| end.max(it.sequence));
    };
    let subject = books::subject(js.names(), books::IMPORT_END);
    books::read_lines(js, &subject, base, 0, visit).await?;
    Ok(end)
}

/// Finds the game's guesses, and its commands before the `forget`. The `forget` itself stays, as it
/// names no player and tells a replay what became of the game.
async fn find_messages(
    js: &JetStream,
    base: &SavedCheckpoint,
    listing: &CatalogueEntry,
    imported_through: u64,
) -> Result<GameMessages, BrokerFault> {
    let (created, forgotten) = (listing.created.sequence.max(1), listing.at.sequence);
    let mut game_messages = GameMessages::default();
    // An import does not record repeated guesses, so the imported part of the log is searched.
    let mut search_through = imported_through;
    let visit = |_, lines: Option<Vec<BookLine>>| match lines {
        Some(lines) => {
            let guesses = lines.iter().filter(|(_, event)| is_of_a_guess(event));
            game_messages
                .sequences
                .extend(guesses.map(|(at, _)| at.sequence));
        }
        None => search_through = search_through.max(forgotten),
    };
    let book = books::game_subject(js.names(), &listing.game);
    books::read_lines(js, &book, base, 0, visit).await?;
    game_messages.to_search = Some(created..=search_through).filter(|range| !range.is_empty());

    let commands = log::commands(js.names(), &listing.game);
    let mut after = 0;
    while let Some(command) = checked_read::next(js, Stream::Guesses, &commands, after).await?
        && command.sequence < forgotten
    {
        after = command.sequence;
        game_messages.sequences.insert(after);
    }
    Ok(game_messages)
}

fn is_of_a_guess(event: &Event) -> bool {
    matches!(
        event,
        Event::Repeated(..) | Event::Changed(_, Change::Guessed(_) | Change::Rejected(_))
    )
}

/// Reads the log once, for all the games that need it.
async fn search_log(
    term: &Term,
    games: &mut BTreeMap<GameId, GameMessages>,
) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let ranges = games
        .values()
        .filter_map(|game_messages| game_messages.to_search.clone());
    let spanning = |one: RangeInclusive<u64>, other: RangeInclusive<u64>| {
        *one.start().min(other.start())..=*one.end().max(other.end())
    };
    let Some(sequences) = ranges.reduce(spanning) else {
        return Ok(());
    };
    let mut note = |stored: &Stored| -> Result<(), BrokerFault> {
        let input = log::message(js.names(), stored)?.input;
        if matches!(input, Input::Guess(_))
            && let Some(game_messages) = input.game().and_then(|game| games.get_mut(&game))
        {
            game_messages.sequences.insert(stored.sequence);
        }
        Ok(())
    };
    // A log that has lost its tail may end before the range does.
    let end = inspect::position(js, Stream::Guesses).await?;
    let sequences = *sequences.start()..=end.min(*sequences.end());
    let part = bulk::StreamRange {
        stream: Stream::Guesses,
        sequences: sequences.clone(),
        filter: bulk::EVERYTHING.to_owned(),
    };
    let mut messages = bulk::BulkReader::start(js, &term.dialer, part);
    let mut read = RangeInclusiveSet::new();
    while let Some(stored) = messages.next().await? {
        read.insert(stored.sequence..=stored.sequence);
        note(&stored)?;
    }
    if sequences.is_empty() {
        return Ok(());
    }

    // The reader passes over what the broker fails to read.
    let overlooked = checked_read::still_in_log(js, read.gaps(&sequences)).await?;
    for sequence in overlooked.into_iter().flatten() {
        if let Some(stored) = damage::first_readable_from(js, Stream::Guesses, sequence).await? {
            note(&stored)?;
        }
    }
    Ok(())
}

/// Appends as many notices as the sequences need. There is always at least one, as its stamp
/// decides when the erasure is due.
async fn append(
    js: &JetStream,
    sequences: impl Iterator<Item = u64>,
) -> Result<Vec<StreamPosition>, BrokerFault> {
    let ranges = RangeInclusiveSet::from_iter(sequences.map(|it| it..=it));
    let ranges = Vec::from_iter(ranges);
    let most = NOTICE_BYTES.min(host::largest_readable(js)) / RANGE_BYTES;
    let mut notices = Vec::new();
    for listed in ranges
        .chunks(most.max(1))
        .chain(ranges.is_empty().then_some(&[][..]))
    {
        let sequence = log::append(js, &Input::Erasure(listed.to_vec())).await?;
        // Only the broker knows its stamp.
        let stored = js.get(Stream::Guesses, sequence).await?;
        let stored =
            stored.ok_or_else(|| checked_read::unreadable(js, Stream::Guesses, sequence))?;
        notices.push(mark::position_of(&stored));
    }
    Ok(notices)
}

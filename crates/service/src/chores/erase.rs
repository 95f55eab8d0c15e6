//! The second half of erasing a forgotten game, once its [`notices`] are on disk.

use rangemap::RangeInclusiveSet;
use scoring_client::jetstream::Stored;
use scoring_client::{GameId, Stream};
use scoring_referee::{BookLine, Command, Event, Input, StreamPosition};
use serde::de::IgnoredAny;
use serde_json::json;
use tracing::info;

use super::horizon::Horizon;
use super::{notices, purge};
use crate::books::{self, SavedCheckpoint};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::version::Version;
use crate::broker::{checked_read, host};
use crate::log;
use crate::referee::Term;

/// From this version on, a snapshot has only live messages. An older server may copy its files, so
/// a deleted message has to be overwritten to stay out of backups. Newer ones are spared that, as
/// they would rewrite a whole file for each message.
const SNAPSHOTS_ONLY_MESSAGES: Version = Version(2, 15, 0);

pub fn is_any_due(term: &Term, horizon: &Horizon) -> bool {
    let to_erase = &term.chores.borrow().to_erase;
    to_erase
        .iter()
        .any(|(_, notices)| are_on_disk(notices, horizon))
}

fn are_on_disk(notices: &[StreamPosition], horizon: &Horizon) -> bool {
    notices.iter().all(|it| it.stamp <= horizon.start.at.stamp)
}

/// Erases the games whose notices are on disk. If [`is_any_due`], the caller must first trim the
/// journal to the horizon.
pub async fn those_due(term: &Term, horizon: &Horizon) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let decided = horizon.start.checkpoint.head.log;
    let is_passed = |notice: &StreamPosition| notice.sequence <= decided.sequence;
    let to_erase = term.chores.borrow().to_erase.clone();
    let mut all_read = Ok(());
    for entry @ (game, notices) in &to_erase {
        if !are_on_disk(notices, horizon) {
            continue;
        }
        match listed_in(js, notices).await? {
            None => notices::give_again(term, game).await?,
            Some(listed) if notices.iter().all(is_passed) => {
                match erase(term, horizon, game, &listed).await {
                    // A message that is damaged for good must not keep the other games waiting.
                    Err(fault @ BrokerFault::Unreadable { .. }) => {
                        all_read = Err(fault);
                        continue;
                    }
                    erased => erased?,
                }
                info!("game {game} is erased");
            }
            Some(_) => continue,
        }
        term.chores.borrow_mut().to_erase.retain(|it| it != entry);
    }
    all_read
}

/// The sequences that some notices list, or `None` if the log has gone back to before one of them.
async fn listed_in(
    js: &JetStream,
    notices: &[StreamPosition],
) -> Result<Option<RangeInclusiveSet<u64>>, BrokerFault> {
    let mut listed = RangeInclusiveSet::new();
    for &notice in notices {
        if !log::has(js, Stream::Guesses, notice).await? {
            return Ok(None);
        }
        // If a notice has expired, so has all that it lists.
        let stored = checked_read::first_from(js, Stream::Guesses, notice.sequence).await?;
        if let Some(stored) = stored.filter(|stored| stored.sequence == notice.sequence)
            && let Input::Erasure(ranges) = log::message(js.names(), &stored)?.input
        {
            listed.extend(ranges.into_iter().filter(|range| !range.is_empty()));
        }
    }
    Ok(Some(listed))
}

async fn erase(
    term: &Term,
    horizon: &Horizon,
    game: &GameId,
    listed: &RangeInclusiveSet<u64>,
) -> Result<(), BrokerFault> {
    let (js, names) = (&term.replica.js, term.replica.js.names());
    for stream in [Stream::Results, Stream::Rejected] {
        let filter = purge::outcomes_of(names, stream, game);
        purge::subjects(js, stream, &filter, horizon.end_of(stream)).await?;
    }
    erase_from_log(js, game, listed).await?;

    let import = books::subject(names, &format!("import.{game}"));
    purge::subjects(js, Stream::Books, &import, horizon.start.at.sequence).await?;
    // Two referees may each have written the same lines, and a worker may start from either's
    // checkpoint. So purge only what neither needs.
    let base = term.replica.state().await?.base.clone();
    let book = books::game_subject(names, game);
    let by_horizon = last_part_before_remains(js, &book, &horizon.start).await?;
    let by_base = last_part_before_remains(js, &book, &base).await?;
    purge::subjects(js, Stream::Books, &book, by_horizon.min(by_base)).await?;
    Ok(())
}

/// The sequence of the part before the one in which the game is forgotten, or 0.
async fn last_part_before_remains(
    js: &JetStream,
    book: &str,
    saved: &SavedCheckpoint,
) -> Result<u64, BrokerFault> {
    let (mut previous, mut found) = (0, 0);
    let visit = |sequence, lines: Option<Vec<BookLine>>| {
        if let Some([(_, Event::Forgotten(_)), ..]) = lines.as_deref() {
            found = previous;
        }
        // A damaged part may be a deposed referee's, in the middle of one that counts.
        if lines.is_some() {
            previous = sequence;
        }
    };
    books::read_lines(js, book, saved, 0, visit).await?;
    Ok(found)
}

/// Deletes the game's `create` commands before its guesses, so that no replay can settle it with
/// guesses missing. They go newest first, as a repeat would otherwise take the original's place.
async fn erase_from_log(
    js: &JetStream,
    game: &GameId,
    listed: &RangeInclusiveSet<u64>,
) -> Result<(), BrokerFault> {
    let server = host::version(js, Stream::Guesses).await?;
    let overwrites = Version::read(&server) < SNAPSHOTS_ONLY_MESSAGES;
    let commands = log::commands(js.names(), game);
    let (mut creations, mut after) = (Vec::new(), 0);
    while let Some(stored) = checked_read::next(js, Stream::Guesses, &commands, after).await? {
        after = stored.sequence;
        let input = log::message(js.names(), &stored)?.input;
        if matches!(input, Input::Command(Command::Create(..))) && listed.contains(&after) {
            creations.push(stored);
        }
    }
    for creation in creations.iter().rev() {
        delete(js, creation, overwrites).await?;
    }

    let mut not_found = Vec::new();
    for sequence in listed.iter().cloned().flatten() {
        let Some(stored) = js.get(Stream::Guesses, sequence).await? else {
            not_found.push(sequence..=sequence);
            continue;
        };
        // If the log has gone back, a sequence in the book may now be another game's.
        if log::message(js.names(), &stored)?.input.game().as_ref() == Some(game) {
            delete(js, &stored, overwrites).await?;
        }
    }
    let unread = checked_read::still_in_log(js, not_found).await?;
    match unread.into_iter().flatten().next() {
        Some(sequence) => {
            let what = format_args!("message {sequence}");
            Err(checked_read::unreadable(js, Stream::Guesses, what))
        }
        None => Ok(()),
    }
}

async fn delete(js: &JetStream, stored: &Stored, overwrites: bool) -> Result<(), BrokerFault> {
    let subject = js.api_subject("STREAM.MSG.DELETE", Stream::Guesses, "");
    let request = json!({"seq": stored.sequence, "no_erase": !overwrites});
    let Err(fault) = js.call::<IgnoredAny>(subject, &request).await else {
        return Ok(());
    };
    // Servers have several errors for a message that somebody else has just removed.
    match checked_read::first_from(js, Stream::Guesses, stored.sequence).await? {
        Some(found) if found.sequence == stored.sequence => Err(fault.into()),
        _ => Ok(()),
    }
}

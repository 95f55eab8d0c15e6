//! Writes a checkpoint every few seconds, for as long as anything changes.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use scoring_client::Stream;
use scoring_referee::Game;
use scoring_referee::stored::{Checkpoint, OutboxMark, SavedView};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Term;
use crate::books::{self, Draft, OUTPUTS};
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::log;
use crate::replica::CHECKPOINT_AT_LINES;

const EVERY: Duration = Duration::from_secs(2);

/// Each checkpoint lists every unsettled game, so the pause grows by this much for each.
const PER_UNSETTLED_GAME: Duration = Duration::from_millis(1);

/// A checkpoint is written early once there are this many new games, and they are at least a tenth
/// of the unsettled ones. Each new game takes two writes.
const MANY_NEW_GAMES: usize = 2000;

const POLL_EVERY: Duration = Duration::from_millis(100);

/// Writes checkpoints, starting from a `mark` that stands. The mark advances only after `redone`
/// has stored the outputs since then again.
pub async fn run(
    term: &Term,
    mark: OutboxMark,
    redone: impl Future<Output = Result<(), BrokerFault>>,
) -> Result<Infallible, BrokerFault> {
    let redo = async {
        redone.await?;
        term.believes_acks.set(true);
        Ok(())
    };
    let (never, ()) = tokio::try_join!(biased; keep_books(term, mark), redo)?;
    Ok(never)
}

/// Writes a stopping worker's last checkpoint, so that the next referee has no outputs to redo.
pub async fn close_books(term: &Term) -> Result<(), BrokerFault> {
    if !term.believes_acks.get() {
        return Ok(());
    }
    let base = term.replica.state().await?.base.clone();
    let mark = books::standing_mark(&term.replica.js, &base).await?;
    write(term, fastrand::u64(..), next_mark(term, mark).await?).await
}

async fn keep_books(term: &Term, mut mark: OutboxMark) -> Result<Infallible, BrokerFault> {
    let mut writer = fastrand::u64(..);
    loop {
        until_due(term, mark).await?;
        let attempt = async {
            if term.believes_acks.get() {
                mark = next_mark(term, mark).await?;
            }
            write(term, writer, mark).await
        };
        match attempt.await {
            Ok(()) => {}
            Err(fault @ BrokerFault::LostMessages { .. }) => return Err(fault),
            Err(fault) => {
                warn!("cannot write a checkpoint: {fault}");
                writer = fastrand::u64(..);
                sleep(EVERY).await;
            }
        }
    }
}

async fn until_due(term: &Term, mark: OutboxMark) -> Result<(), BrokerFault> {
    let began = Instant::now();
    loop {
        sleep(POLL_EVERY).await;
        let state = term.replica.state().await?;
        let saved = &state.base.checkpoint;
        let has_changes = mark.floor < state.head.sequence
            || saved.mark != mark
            || saved.chores != *term.chores.borrow()
            || saved.losses != *term.losses.borrow();
        let unsettled = state.games.roster().unsettled.len();
        let is_time = began.elapsed() >= EVERY + PER_UNSETTLED_GAME * unsettled as u32;
        let new_games = unsettled.saturating_sub(saved.roster.unsettled_count);
        let has_many_changes = state.unbooked.count >= CHECKPOINT_AT_LINES
            || new_games >= MANY_NEW_GAMES.max(unsettled / 10);
        if has_changes && is_time || has_many_changes {
            return Ok(());
        }
    }
}

/// Reads the ack floor before the streams' ends, so that the ends cover every acknowledged output.
async fn next_mark(term: &Term, old: OutboxMark) -> Result<OutboxMark, BrokerFault> {
    let js = &term.replica.js;
    let acknowledged = inspect::consumer(js).await?.done_through();
    let floor = acknowledged.min(term.replica.state().await?.head.sequence);
    if floor <= old.floor {
        return Ok(old);
    }
    let mut mark = OutboxMark { floor, ..old };
    // Read the results last, so that a mark which covers a conflict also covers the result that won
    // the id.
    for (end, stream) in mark.ends.iter_mut().zip(OUTPUTS).rev() {
        *end = inspect::tail(js, stream).await?.0.into();
    }
    if !books::mark_stands(js, old).await? {
        let stream = "an output stream".to_owned();
        return Err(BrokerFault::LostMessages { stream });
    }
    Ok(mark)
}

/// Writes a checkpoint. `mark` must have been read before this call, so that every output which it
/// covers comes from a batch that the checkpoint covers too.
async fn write(term: &Term, writer: u64, mark: OutboxMark) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let state = term.replica.state().await?;
    if state.own_term.is_none() {
        return Err(BrokerFault::Deposed);
    }
    let base = state.base.clone();
    let mut checkpoint = Checkpoint {
        head: state.head,
        passed_over: state.passed_over.iter().cloned().collect(),
        roster: state.games.roster().into(),
        writers: base.checkpoint.writers.clone(),
        book_ends: base.checkpoint.book_ends.clone(),
        mark,
        unstored: term.replica.unstored_beyond(mark),
        is_first: base.checkpoint.is_first,
        losses: term.losses.borrow().clone(),
        chores: term.chores.borrow().clone(),
    };
    if checkpoint == base.checkpoint {
        return Ok(());
    }
    checkpoint.is_first = base.at.sequence == 0;

    let mut draft = Draft::new(writer);
    let mut settled = BTreeSet::new();
    for (game, lines) in &state.unbooked.games {
        if !state.games.roster().unsettled.contains_key(game) {
            settled.insert(game.clone());
        }
        let subject = books::game_subject(js.names(), game);
        // Start a new part wherever the book begins anew, so that earlier parts can be erased
        // whole.
        for section in Vec::from_iter(lines.packed()).chunk_by(|_, &(_, begins_book)| !begins_book)
        {
            draft.add_packed(subject.clone(), section.iter().map(|&(line, _)| line));
        }
        if state.unbooked.changes_view_of(game) {
            let view = SavedView(state.games.get(game).map(Game::view));
            draft.add(books::view_subject(js.names(), game), [view]);
        }
    }
    let listings = state.unbooked.listings.iter().map(|(_, listing)| listing);
    draft.add(books::subject(js.names(), books::CATALOGUE), listings);
    drop(state);

    // The new checkpoint relies on the old one's parts, so check that those are not lost.
    log::check_has(js, Stream::Books, base.at).await?;
    let saved = draft.save(js, checkpoint, &settled).await?;
    // Going on from the old base would write these lines again in the next checkpoint.
    if !term.replica.adopt(saved.into()).await {
        return Err(BrokerFault::Deposed);
    }
    term.checkpointed.notify_one();
    Ok(())
}

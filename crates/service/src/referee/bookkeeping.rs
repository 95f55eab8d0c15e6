//! Writes a checkpoint every few seconds, for as long as anything changes.

use std::convert::Infallible;
use std::time::Duration;

use scoring_client::Stream;
use scoring_referee::stored::{Checkpoint, OutboxMark, SavedView};
use scoring_referee::{Game, Position};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Term;
use crate::books::{self, Draft, OUTPUTS};
use crate::broker::fault::Fault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::log;
use crate::replica::MANY_LINES;

const EVERY: Duration = Duration::from_secs(2);

/// Each checkpoint lists every unsettled game, so each of those adds this to the pause.
const PER_UNSETTLED_GAME: Duration = Duration::from_millis(1);

/// So many new games are written without waiting for the pause, once they are a tenth of the
/// unsettled ones. Each takes two writes.
const MANY_NEW_GAMES: usize = 2000;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// `mark` stands. It does not move on until the outputs since then are `redone`.
pub async fn run(
    term: &Term,
    mark: OutboxMark,
    redone: impl Future<Output = Result<(), Fault>>,
) -> Result<Infallible, Fault> {
    let redo = async {
        redone.await?;
        term.believes_acks.set(true);
        Ok(())
    };
    let (never, ()) = tokio::try_join!(biased; keep_books(term, mark), redo)?;
    Ok(never)
}

/// A stopping worker's last checkpoint, which leaves the next referee nothing to store again.
pub async fn close_books(term: &Term) -> Result<(), Fault> {
    if !term.believes_acks.get() {
        return Ok(());
    }
    let base = term.replica.state().await?.base.clone();
    let mark = books::standing_mark(&term.replica.js, &base).await?;
    write(term, fastrand::u64(..), next_mark(term, mark).await?).await
}

async fn keep_books(term: &Term, mut mark: OutboxMark) -> Result<Infallible, Fault> {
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
            Err(fault @ Fault::LostMessages { .. }) => return Err(fault),
            Err(fault) => {
                warn!("cannot write a checkpoint: {fault}");
                writer = fastrand::u64(..);
                sleep(EVERY).await;
            }
        }
    }
}

async fn until_due(term: &Term, mark: OutboxMark) -> Result<(), Fault> {
    let began = Instant::now();
    loop {
        sleep(LOOK_EVERY).await;
        let state = term.replica.state().await?;
        let saved = &state.base.checkpoint;
        let has_news = mark.floor < state.head.sequence
            || saved.mark != mark
            || saved.chores != *term.chores.borrow()
            || saved.losses != *term.losses.borrow();
        let unsettled = state.games.roster().unsettled.len();
        let is_time = began.elapsed() >= EVERY + PER_UNSETTLED_GAME * unsettled as u32;
        let new_games = unsettled.saturating_sub(saved.roster.unsettled_count);
        let has_much_news =
            state.unbooked.count >= MANY_LINES || new_games >= MANY_NEW_GAMES.max(unsettled / 10);
        if has_news && is_time || has_much_news {
            return Ok(());
        }
    }
}

/// The ack floor is read first, so that the ends take in all that it vouches for.
async fn next_mark(term: &Term, old: OutboxMark) -> Result<OutboxMark, Fault> {
    let js = &term.replica.js;
    let acknowledged = inspect::consumer(js).await?.done_through();
    let floor = acknowledged.min(term.replica.state().await?.head.sequence);
    if floor <= old.floor {
        return Ok(old);
    }
    let mut mark = OutboxMark { floor, ..old };
    // The results come last, so that a mark which has a conflict has the result that it lost to.
    for (end, stream) in mark.ends.iter_mut().zip(OUTPUTS).rev() {
        *end = inspect::tail(js, stream).await?.0.into();
    }
    if !books::mark_stands(js, old).await? {
        let stream = "an output stream".to_owned();
        return Err(Fault::LostMessages { stream });
    }
    Ok(mark)
}

/// The mark must have been read already. An output within it is then from a batch within the books.
async fn write(term: &Term, writer: u64, mark: OutboxMark) -> Result<(), Fault> {
    let js = &term.replica.js;
    let state = term.replica.state().await?;
    if state.own_term.is_none() {
        return Err(Fault::Deposed);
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
    for (game, lines) in &state.unbooked.games {
        let subject = books::game_subject(js.names(), game);
        // What comes before a new beginning can then be erased by itself.
        for run in Vec::from_iter(lines.packed()).chunk_by(|_, &(_, begins_book)| !begins_book) {
            draft.add_packed(subject.clone(), run.iter().map(|&(line, _)| line));
        }
        if state.unbooked.changes_view_of(game) {
            let view = SavedView(state.games.get(game).map(Game::view));
            draft.add(books::view_subject(js.names(), game), [view]);
        }
    }
    let listings = state.unbooked.listings.iter().map(|(_, listing)| listing);
    draft.add(books::subject(js.names(), books::CATALOGUE), listings);
    drop(state);

    // The new checkpoint vouches for the parts that the old one did.
    check_books_have(js, base.at).await?;
    let saved = draft.save(js, checkpoint).await?;
    // Otherwise the next checkpoint would have these parts twice.
    if !term.replica.adopt(saved.into()).await {
        return Err(Fault::Deposed);
    }
    term.checkpointed.notify_one();
    Ok(())
}

async fn check_books_have(js: &JetStream, checkpoint: Position) -> Result<(), Fault> {
    if log::has(js, Stream::Books, checkpoint).await? {
        return Ok(());
    }
    let stream = js.names().stream(Stream::Books).to_owned();
    Err(Fault::LostMessages { stream })
}

//! Reads the parts of a book that count.

use std::collections::VecDeque;
use std::rc::Rc;

use futures_util::future::try_join_all;
use scoring_client::jetstream::Stored;
use scoring_client::{Game as View, GameId, Stream};
use scoring_referee::stored::{BookPart, SavedView};
use scoring_referee::{BookLine, BookReader};
use serde::de::DeserializeOwned;

use super::SavedCheckpoint;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::{checked_read, inspect, records};

/// A book with more parts than this is read in [`STRETCHES`] concurrent stretches.
const FEW_PARTS: usize = 16;
const STRETCHES: u64 = 16;

/// How much of each stretch is read ahead of its turn.
const BYTES_AHEAD: usize = 1 << 20;

/// Calls `visit` with the sequence and the lines of each part on a subject that comes `after` a
/// sequence and counts for `saved`. The lines of a damaged part are `None`. Returns the `after` for
/// the next call.
pub async fn read_lines<T: DeserializeOwned>(
    js: &JetStream,
    subject: &str,
    saved: &SavedCheckpoint,
    after: u64,
    mut visit: impl FnMut(u64, Option<Vec<T>>),
) -> Result<u64, BrokerFault> {
    let Some(end) = saved.last_part() else {
        return Ok(after);
    };
    let last = checked_read::last(js, Stream::Books, subject);
    let (last, ()) = tokio::try_join!(biased; last, check_not_behind(js, saved))?;
    let through = end.min(last.map_or(0, |last| last.sequence));
    // A get finds only the next part. So a long book is read in stretches, side by side.
    let mut first = Stretch::new(after, through);
    first.read_ahead(js, subject, FEW_PARTS).await?;
    let span = through
        .saturating_sub(first.after)
        .div_ceil(STRETCHES)
        .max(1);
    let starts = (first.after..through).step_by(span as usize);
    let mut rest = Vec::from_iter(starts.map(|at| Stretch::new(at, through.min(at + span))));
    try_join_all(
        rest.iter_mut()
            .map(|it| it.read_ahead(js, subject, usize::MAX)),
    )
    .await?;
    // The other stretches begin where the first one's read-ahead stopped.
    first.through = first.after;

    let mut at_hand = Vec::new();
    for mut stretch in [first].into_iter().chain(rest) {
        while let Some(message) = stretch.next(js, subject).await? {
            match records::complete_with::<BookPart<T>>(js, Stream::Books, &message, &at_hand).await
            {
                Ok(None) => {
                    at_hand.push(message);
                    continue;
                }
                Ok(Some(part)) if saved.checkpoint.has_part(part.writer, message.sequence) => {
                    visit(message.sequence, Some(part.lines));
                }
                Ok(Some(_)) => {}
                Err(BrokerFault::Damaged { .. }) if is_straggler(js, &message).await? => {}
                Err(BrokerFault::Damaged { .. }) => visit(message.sequence, None),
                Err(fault) => return Err(fault),
            }
            at_hand.clear();
            // Unpacking a large book takes long enough to look like a frozen worker.
            tokio::task::yield_now().await;
        }
    }
    // The get and `check_not_behind` may have been answered by different leaders, so also compare
    // with where the checkpoint says that the book ends.
    let game = super::game_of(js.names(), subject);
    let known_end = game.and_then(|game| saved.checkpoint.book_end(&game));
    if let Some(missing) = known_end.filter(|&end| end > through.max(after)) {
        visit(missing, None);
    }
    Ok(after.max(end))
}

/// Whether an incomplete part is a harmless leftover that began before the book's first message. A
/// deposed referee may finish a part after its successor has begun the book anew. Purging the old
/// book then removes only that part's beginning.
async fn is_straggler(js: &JetStream, last: &Stored) -> Result<bool, BrokerFault> {
    let Some(first) = js.next(Stream::Books, &last.subject, 0).await? else {
        return Ok(false);
    };
    let begins_at = async |sequence| records::first_message(js, Stream::Books, sequence).await;
    let book_begins_whole = begins_at(first.sequence).await? == first.sequence;
    Ok(book_begins_whole && begins_at(last.sequence).await? < first.sequence)
}

/// Fails if the answering server lacks parts that count for `saved`. Call it alongside gets, as a
/// deposed stream leader answers those too, without the latest parts.
pub async fn check_not_behind(js: &JetStream, saved: &SavedCheckpoint) -> Result<(), BrokerFault> {
    let books = inspect::stream(js, Stream::Books).await?;
    if Some(books.state.last_seq) < saved.last_part() {
        let stream = books.config.name;
        return Err(BrokerFault::Behind { stream });
    }
    Ok(())
}

/// A game's view as of a checkpoint, if the last saved view counts for that. On `None`, the caller
/// has to load the game's book.
pub async fn saved_view(
    js: &JetStream,
    id: &GameId,
    saved: &SavedCheckpoint,
) -> Result<Option<View>, BrokerFault> {
    let subject = super::view_subject(js.names(), id);
    let Some(last) = js.last(Stream::Books, &subject).await? else {
        return Ok(None);
    };
    match records::complete::<BookPart<SavedView>>(js, Stream::Books, &last).await {
        Ok(Some(mut part)) if saved.checkpoint.has_part(part.writer, last.sequence) => {
            Ok(part.lines.pop().and_then(|SavedView(view)| view))
        }
        Ok(_) | Err(BrokerFault::Damaged { .. }) => Ok(None),
        Err(fault) => Err(fault),
    }
}

/// The messages on a subject that come `after` one sequence and `through` another. The subject must
/// be known to have a message at or beyond `through`.
struct Stretch {
    after: u64,
    through: u64,
    ahead: VecDeque<Stored>,
}

impl Stretch {
    fn new(after: u64, through: u64) -> Self {
        let ahead = VecDeque::new();
        Self {
            after,
            through,
            ahead,
        }
    }

    async fn read_ahead(
        &mut self,
        js: &JetStream,
        subject: &str,
        most: usize,
    ) -> Result<(), BrokerFault> {
        let mut bytes = 0;
        while self.after < self.through && self.ahead.len() < most && bytes < BYTES_AHEAD {
            let next = js.next(Stream::Books, subject, self.after).await?;
            let next = next.ok_or_else(|| checked_read::unreadable(js, Stream::Books, subject))?;
            self.after = next.sequence;
            if self.after <= self.through {
                bytes += next.payload.len();
                self.ahead.push_back(next);
            }
        }
        Ok(())
    }

    async fn next(&mut self, js: &JetStream, subject: &str) -> Result<Option<Stored>, BrokerFault> {
        self.read_ahead(js, subject, 1).await?;
        Ok(self.ahead.pop_front())
    }
}

/// A game, as far as its book has been read.
pub struct Book {
    pub id: GameId,
    pub game: BookReader,
    /// The checkpoint that it has been read up to.
    read_for: Rc<SavedCheckpoint>,
    cursor: u64,
}

impl Book {
    pub fn new(id: &GameId) -> Self {
        Self {
            id: id.clone(),
            game: BookReader::new(id.clone()),
            read_for: Rc::default(),
            cursor: 0,
        }
    }

    /// Reads on, up to a checkpoint. A fault leaves it half read.
    pub async fn read_to(
        &mut self,
        js: &JetStream,
        saved: &Rc<SavedCheckpoint>,
    ) -> Result<(), BrokerFault> {
        if !saved.extends(&self.read_for) {
            *self = Self::new(&self.id);
        }
        let subject = super::game_subject(js.names(), &self.id);
        let visit = |_, lines: Option<Vec<BookLine>>| match lines {
            Some(lines) => lines.iter().for_each(|line| self.game.read(line)),
            None => self.game.skip_damage(),
        };
        self.cursor = read_lines(js, &subject, saved, self.cursor, visit).await?;
        self.read_for = saved.clone();
        Ok(())
    }
}

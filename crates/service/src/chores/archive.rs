//! Removes the subjects by id of the games that have been settled for `--archive-after`. They are
//! only copies of what each game's book has, and each takes up the server's memory.

use scoring_client::{GameId, Stream};
use time::OffsetDateTime;

use super::catalogue::Queue;
use super::horizon::Horizon;
use super::{ChoreError, purge, settings};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::{checked_read, inspect};
use crate::referee::Term;

/// Returns when the next game is due, if one is waiting.
pub async fn those_due(
    term: &Term,
    queue: &mut Queue,
    horizon: &Horizon,
    now: OffsetDateTime,
) -> Result<Option<OffsetDateTime>, ChoreError> {
    let js = &term.replica.js;
    let Some(archive_after) = settings::load(js).await?.0 else {
        return Ok(None);
    };
    let done_through = term.chores.borrow().archived_through;
    queue.top_up(js, &horizon.start, done_through).await?;
    if queue.due(archive_after, now).is_some() {
        let outputs = ArchivedStream::both(js, horizon).await?;
        while let Some(game) = queue.due(archive_after, now) {
            archive(term, game, &outputs).await?;
            queue.pop(&mut term.chores.borrow_mut().archived_through);
        }
    }
    Ok(queue.next_due(archive_after))
}

/// A stream that has subjects by id, and how much of it may go.
struct ArchivedStream {
    stream: Stream,
    /// The last sequence that is behind the horizon.
    end: u64,
    /// The durable consumer that is furthest behind: the sequence that it has read through, and its
    /// name.
    slowest_reader: Option<(u64, String)>,
}

impl ArchivedStream {
    async fn both(js: &JetStream, horizon: &Horizon) -> Result<Vec<Self>, BrokerFault> {
        let mut outputs = Vec::new();
        for stream in [Stream::Results, Stream::Rejected] {
            let readers = inspect::durable_consumers(js, stream).await?.into_iter();
            // Ignore a consumer that has never delivered a message, or it would block archiving for
            // ever.
            let behind = readers.filter(|it| it.backlog() > 0 && it.delivered.consumer_seq > 0);
            let places = behind.map(|it| (it.done_through(), it.config.durable_name));
            outputs.push(Self {
                stream,
                end: horizon.end_of(stream),
                slowest_reader: places.min(),
            });
        }
        Ok(outputs)
    }
}

async fn archive(term: &Term, game: &GameId, outputs: &[ArchivedStream]) -> Result<(), ChoreError> {
    let js = &term.replica.js;
    let filter = |output: &ArchivedStream| purge::outcomes_of(js.names(), output.stream, game);
    for output in outputs {
        if let Some((read_through, name)) = &output.slowest_reader {
            let unread =
                checked_read::next(js, output.stream, &filter(output), *read_through).await?;
            if unread.is_some_and(|unread| unread.sequence <= output.end) {
                return Err(ChoreError::Reader {
                    stream: js.names().stream(output.stream).to_owned(),
                    consumer: name.clone(),
                });
            }
        }
    }
    let mut had_subjects = false;
    for output in outputs {
        had_subjects |= purge::subjects(js, output.stream, &filter(output), output.end).await?;
    }
    term.metrics.archived.inc_by(had_subjects.into());
    Ok(())
}

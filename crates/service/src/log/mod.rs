//! The log: the guess stream, with the workers' commands among the guesses.

mod appender;
pub mod gaps;
pub mod tail;

use async_nats::HeaderMap;
use rangemap::RangeInclusiveSet;
use scoring_client::jetstream::Stored;
use scoring_client::jetstream::batch::Outgoing;
use scoring_client::{GameId, Namespace, Stream};
use scoring_referee::stored::{MessageMetadata, NewerFormat};
use scoring_referee::{Hold, Input, Message, StreamPosition};

pub use self::appender::{AppendOutcome, Appender};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::mark::{self, MessageRef};
use crate::broker::{checked_read, damage, inspect, origin};

/// Holds a random number, by which the worker that appended a message finds its decision. The
/// sequence would not do, as a log that has lost its tail gives sequences out again.
pub const TOKEN_HEADER: &str = "Scoring-Token";

/// The subject of a game's commands.
pub fn commands(names: &Namespace, game: &GameId) -> String {
    format!("{names}.commands.{game}")
}

/// The subject of an input that names no game. No game has the id `_`.
fn for_all_games(names: &Namespace, kind: &str) -> String {
    format!("{names}.commands._.{kind}")
}

pub fn is_command(names: &Namespace, subject: &str) -> bool {
    let is_guess = subject.starts_with(names.root(Stream::Guesses));
    // A namespace is one token.
    !is_guess && subject.split('.').nth(1) == Some("commands")
}

pub fn is_hold(names: &Namespace, subject: &str) -> bool {
    subject.ends_with("._.hold") && is_command(names, subject)
}

/// Parses a stored message as an input for the referee.
pub fn message<'a>(names: &Namespace, stored: &'a Stored) -> Result<Message<'a>, NewerFormat> {
    let input = if is_command(names, &stored.subject) {
        Input::from_command_body(&stored.payload)?
    } else {
        Input::Guess(&stored.payload)
    };
    let at = mark::position_of(stored);
    Ok(Message { at, input })
}

/// The token, size and trace context of a stored message, for its entry in the journal.
pub fn source(stored: &Stored) -> MessageMetadata {
    let traced = origin::OutcomeSource::of(stored);
    MessageMetadata {
        token: stored.header(TOKEN_HEADER).and_then(|it| it.parse().ok()),
        bytes: stored.payload.len() as u64,
        needs_no_subject: false,
        trace_parent: traced.origin.trace.map(|parent| parent.to_string()),
        trace_state: traced.trace_state.map(|state| state.as_str().to_owned()),
    }
}

/// Makes one attempt, and returns the message's sequence.
pub async fn append(js: &JetStream, input: &Input<'_>) -> Result<u64, BrokerFault> {
    let Outgoing {
        subject,
        headers,
        body,
    } = outgoing(js.names(), input, HeaderMap::new());
    Ok(js.publish(Stream::Guesses, subject, headers, body).await?)
}

/// The message that carries an input.
pub fn outgoing(names: &Namespace, input: &Input<'_>, headers: HeaderMap) -> Outgoing {
    let subject = match input {
        Input::Guess(_) => [names.root(Stream::Guesses), ".api"].concat(),
        Input::Command(command) => commands(names, command.game()),
        Input::Hold(_) => for_all_games(names, "hold"),
        Input::Erasure(_) => for_all_games(names, "erasure"),
        Input::Tick => for_all_games(names, "tick"),
    };
    Outgoing {
        subject: subject.into(),
        headers,
        body: input.to_body().into(),
    }
}

/// The holds that were appended after a sequence, each with its own sequence.
pub async fn holds_after(js: &JetStream, after: u64) -> Result<Vec<(u64, Hold)>, BrokerFault> {
    let mut holds = Vec::new();
    for stored in all_after(js, "hold", after).await? {
        if let Input::Hold(hold) = Input::from_command_body(&stored.payload)? {
            holds.push((stored.sequence, hold));
        }
    }
    Ok(holds)
}

pub async fn has_had_hold(js: &JetStream) -> Result<bool, BrokerFault> {
    let subject = for_all_games(js.names(), "hold");
    let last = checked_read::last(js, Stream::Guesses, &subject).await?;
    Ok(last.is_some())
}

/// The sequences that were erased on purpose, according to the erasure notices after a sequence.
pub async fn erased_after(
    js: &JetStream,
    after: u64,
) -> Result<RangeInclusiveSet<u64>, BrokerFault> {
    let mut erased = RangeInclusiveSet::new();
    for stored in all_after(js, "erasure", after).await? {
        if let Input::Erasure(ranges) = Input::from_command_body(&stored.payload)? {
            erased.extend(ranges.into_iter().filter(|range| !range.is_empty()));
        }
    }
    Ok(erased)
}

async fn all_after(js: &JetStream, kind: &str, mut after: u64) -> Result<Vec<Stored>, BrokerFault> {
    let subject = for_all_games(js.names(), kind);
    let last = checked_read::last(js, Stream::Guesses, &subject).await?;
    let last = last.map_or(0, |last| last.sequence);
    let mut all = Vec::new();
    while after < last {
        let next = js.next(Stream::Guesses, &subject, after).await?;
        let next = next.ok_or_else(|| checked_read::unreadable(js, Stream::Guesses, &subject))?;
        after = next.sequence;
        all.push(next);
    }
    Ok(all)
}

/// False if the stream has lost this message along with its tail. A message that has expired or
/// been removed does not count as lost.
pub async fn has(
    js: &JetStream,
    stream: Stream,
    message: StreamPosition,
) -> Result<bool, BrokerFault> {
    if message.sequence == 0 {
        return Ok(true);
    }
    let end = inspect::position(js, stream).await?;
    if end < message.sequence {
        return Ok(false);
    }
    let found = damage::first_readable_from(js, stream, message.sequence).await?;
    let found = found.filter(|found| found.sequence == message.sequence);
    Ok(!MessageRef::from(message).is_rolled_back(end, found.as_ref().map(MessageRef::of)))
}

/// Like [`has`], but a lost message is a fault.
pub async fn check_has(
    js: &JetStream,
    stream: Stream,
    message: StreamPosition,
) -> Result<(), BrokerFault> {
    if has(js, stream, message).await? {
        return Ok(());
    }
    let stream = js.names().stream(stream).to_owned();
    Err(BrokerFault::LostMessages { stream })
}

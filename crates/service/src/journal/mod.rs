//! The journal: the referee's decisions, in batches that each name the one before.

use std::time::Duration;

use async_nats::HeaderMap;
use scoring_client::jetstream::Stored;
use scoring_client::{Namespace, SEQUENCE_HEADER, Stream};
use scoring_referee::stored::{self, BatchHash, JournalBatch, JournalHead};

use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::records::{self, RecordDestination};
use crate::broker::{damage, inspect, mark};
use crate::sabotage::{self, Sabotage};
use crate::setup::installed::Installed;

/// Where the stream repeats each message that it stores.
pub fn live_subject(names: &Namespace) -> String {
    format!("{names}.journalled")
}

/// Where the referee answers, to show that there is one.
pub fn ping_subject(names: &Namespace) -> String {
    format!("{names}.referee")
}

/// Stores a batch if the journal still ends at the sequence `end`.
pub async fn append(
    js: &JetStream,
    batch: &JournalBatch,
    end: u64,
) -> Result<JournalHead, BrokerFault> {
    let to = RecordDestination {
        stream: Stream::Journal,
        subject: js.names().root(Stream::Journal),
        after: Some(end).filter(|_| !sabotage::is_on(Sabotage::NoFence)),
    };
    // This header lets `backlog` find a batch's place in the log without unpacking the batch.
    let mut headers = HeaderMap::new();
    headers.insert(SEQUENCE_HEADER, batch.through.sequence.to_string());
    let last = records::append(js, to, &stored::pack(batch), headers).await?;
    Ok(JournalHead {
        sequence: last.sequence,
        hash: BatchHash::of(&last.payload),
        log: batch.through,
    })
}

/// Reads the batch whose last message is `last`. `None` if the message is an earlier piece of one.
pub async fn read(js: &JetStream, last: &Stored) -> Result<Option<JournalBatch>, BrokerFault> {
    records::complete(js, Stream::Journal, last).await
}

/// Whether the journal has this batch.
pub async fn stands(js: &JetStream, head: JournalHead) -> Result<bool, BrokerFault> {
    if head.sequence == 0 {
        return Ok(true);
    }
    let mut found = js.get(Stream::Journal, head.sequence).await?;
    if found.is_none() && inspect::position(js, Stream::Journal).await? >= head.sequence {
        found = damage::first_readable_from(js, Stream::Journal, head.sequence).await?;
    }
    Ok(found
        .is_some_and(|it| it.sequence == head.sequence && BatchHash::of(&it.payload) == head.hash))
}

/// The messages of the log that may have no stored outcome yet, commands included.
#[derive(Debug, Clone, Copy, Default)]
pub struct Backlog {
    pub guesses: u64,
    /// The age of the oldest of those messages.
    pub oldest: Duration,
    /// Every message of the log up to this sequence has its outcome.
    pub stored_through: u64,
}

pub async fn backlog(js: &JetStream, installed: &Installed) -> Result<Backlog, BrokerFault> {
    let log = &installed.stream(Stream::Guesses).state;
    let stored_through = log_through(js, installed, installed.consumer.done_through()).await?;
    let gone = log.first_seq.saturating_sub(1);
    let mut backlog = Backlog {
        stored_through,
        ..Backlog::default()
    };
    if log.last_seq > stored_through.max(gone)
        && let Some(first) = js.next(Stream::Guesses, ">", stored_through).await?
    {
        let beyond = (log.last_seq + 1).saturating_sub(first.sequence);
        let stored = stored_out_of_turn(js, installed, first.sequence - 1).await?;
        backlog.guesses = beyond.saturating_sub(stored).max(beyond.min(1));
        backlog.oldest = js.nats().age(mark::stamp_of(&first));
    }
    Ok(backlog)
}

/// Estimates how many of the log's messages `after` a sequence are in batches that were
/// acknowledged above the ack floor. That is nearly all of them while a dead worker's batches await
/// redelivery. The broker only counts the unacknowledged batches, so each is taken to be of average
/// size.
async fn stored_out_of_turn(
    js: &JetStream,
    installed: &Installed,
    after: u64,
) -> Result<u64, BrokerFault> {
    let consumer = &installed.consumer;
    let delivered = consumer
        .delivered
        .stream_seq
        .saturating_sub(consumer.done_through());
    let acknowledged = delivered.saturating_sub(consumer.num_ack_pending);
    if acknowledged == 0 || consumer.num_ack_pending == 0 {
        return Ok(0);
    }
    let through = log_through(js, installed, consumer.delivered.stream_seq).await?;
    Ok(through.saturating_sub(after) * acknowledged / delivered)
}

/// How far the log goes in the newest batch that ends at or before a `sequence` of the journal.
async fn log_through(
    js: &JetStream,
    installed: &Installed,
    sequence: u64,
) -> Result<u64, BrokerFault> {
    let kept = installed.stream(Stream::Journal).state.sequences();
    // The journal's first batch counts as done: it is either a referee's empty claim, or the batch
    // that a trim stopped at.
    let done = sequence.max(*kept.start());
    for sequence in (*kept.start()..=done.min(*kept.end())).rev() {
        let message = js.get(Stream::Journal, sequence).await?;
        if let Some(through) = message.and_then(|message| message.guess_sequence()) {
            return Ok(through);
        }
    }
    // No referee has run on this journal. A store that was migrated starts further on.
    let newest = crate::books::newest(js).await?;
    Ok(newest.map_or(0, |saved| saved.checkpoint.head.log.sequence))
}

//! Finds the oldest checkpoint that a worker may ever have to start from, and trims up to it.
//!
//! A checkpoint is *durable* once it is old enough to be on disk, its batch and its mark stand, and
//! no loss has been found since. The batches up to that mark's floor then have their outputs for good.
//! The horizon is the newest checkpoint that goes no further than those batches.

use scoring_client::Stream;
use scoring_referee::stored::{JournalHead, OutboxMark};
use time::OffsetDateTime;

use super::{on_disk_after, purge};
use crate::books::{self, SavedCheckpoint};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::records;
use crate::journal;

pub struct Horizon {
    /// The oldest checkpoint that a worker may have to start from.
    pub start: SavedCheckpoint,
    /// The durable mark. All the outputs of the batches up to `start` are within its ends.
    mark: OutboxMark,
}

impl Horizon {
    /// The sequence of an output stream up to which a settled game's messages may be removed.
    pub fn end_of(&self, output: Stream) -> u64 {
        books::output_end(self.mark, output)
    }
}

/// A checkpoint that is old enough to be on disk.
#[derive(Clone, Copy)]
struct AgedCheckpoint {
    /// Where it is in the books.
    sequence: u64,
    head: JournalHead,
    mark: OutboxMark,
    /// When the latest loss that this checkpoint knows of was found.
    last_loss: Option<i64>,
}

#[derive(Default)]
pub struct HorizonFinder {
    /// Oldest first, starting with the spare checkpoint before the horizon.
    aged: Vec<AgedCheckpoint>,
    /// The checkpoint that the streams are known to start with.
    trimmed_to: u64,
}

impl HorizonFinder {
    /// The horizon, if there is one yet, and when the next checkpoint will be old enough.
    pub async fn find(
        &mut self,
        js: &JetStream,
        now: OffsetDateTime,
        last_loss: Option<i64>,
    ) -> Result<(Option<Horizon>, Option<OffsetDateTime>), BrokerFault> {
        let moves_at = self.take_in_aged(js, now).await?;
        let stands = async |it: AgedCheckpoint| journal::stands(js, it.head).await;
        // Require the same last loss, as outputs that were stored again since a loss can make an
        // older mark seem to stand.
        let is_durable = async |it: AgedCheckpoint| {
            Ok(it.last_loss == last_loss
                && stands(it).await?
                && books::mark_stands(js, it.mark).await?)
        };
        let Some(durable) = last_that(&self.aged, is_durable).await? else {
            return Ok((None, moves_at));
        };
        let mark = self.aged[durable].mark;
        let is_done =
            async |it: AgedCheckpoint| Ok(it.head.sequence <= mark.floor && stands(it).await?);
        let Some(start) = last_that(&self.aged[..=durable], is_done).await? else {
            return Ok((None, moves_at));
        };
        let sequence = self.aged[start].sequence;
        let spare = last_that(&self.aged[..start], is_done).await?;
        self.aged.drain(..spare.unwrap_or(start));

        let start = books::next_checkpoint(js, sequence - 1).await?;
        // If it has gone, another referee has trimmed further.
        let start = start.filter(|start| start.at.sequence == sequence);
        Ok((start.map(|start| Horizon { start, mark }), moves_at))
    }

    async fn take_in_aged(
        &mut self,
        js: &JetStream,
        now: OffsetDateTime,
    ) -> Result<Option<OffsetDateTime>, BrokerFault> {
        loop {
            let after = self.aged.last().map_or(0, |last| last.sequence);
            let Some(SavedCheckpoint { at, checkpoint }) =
                books::next_checkpoint(js, after).await?
            else {
                return Ok(None);
            };
            let on_disk_at = at.stamp + on_disk_after();
            if on_disk_at > now {
                return Ok(Some(on_disk_at));
            }
            self.aged.push(AgedCheckpoint {
                sequence: at.sequence,
                head: checkpoint.head,
                mark: checkpoint.mark,
                last_loss: checkpoint.losses.into_values().max(),
            });
        }
    }

    /// Trims up to the checkpoint before the horizon, if there is one. An idle namespace would
    /// otherwise be left with a single checkpoint, and could not start if that were damaged.
    pub async fn trim_to_spare(
        &mut self,
        js: &JetStream,
        horizon: &Horizon,
    ) -> Result<(), BrokerFault> {
        if self.aged[0].sequence == horizon.start.at.sequence {
            return Ok(());
        }
        self.trim(js).await
    }

    /// Trims right up to the horizon.
    pub async fn trim_fully(
        &mut self,
        js: &JetStream,
        horizon: &Horizon,
    ) -> Result<(), BrokerFault> {
        self.aged
            .retain(|it| it.sequence >= horizon.start.at.sequence);
        self.trim(js).await
    }

    /// Removes the checkpoints before `aged[0]`, and the journal before the last message of that
    /// checkpoint's batch. That message stays, to show that the checkpoint stands.
    async fn trim(&mut self, js: &JetStream) -> Result<(), BrokerFault> {
        let AgedCheckpoint { sequence, head, .. } = self.aged[0];
        if self.trimmed_to == sequence {
            return Ok(());
        }
        let subject = books::subject(js.names(), books::CHECKPOINTS);
        let begins_at = records::first_message(js, Stream::Books, sequence).await?;
        purge::subjects(js, Stream::Books, &subject, begins_at - 1).await?;
        purge::front(js, Stream::Journal, head.sequence.saturating_sub(1)).await?;
        self.trimmed_to = sequence;
        Ok(())
    }
}

/// The index of the newest checkpoint that passes a test.
async fn last_that(
    aged: &[AgedCheckpoint],
    passes: impl AsyncFn(AgedCheckpoint) -> Result<bool, BrokerFault>,
) -> Result<Option<usize>, BrokerFault> {
    for (index, &each) in aged.iter().enumerate().rev() {
        if passes(each).await? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

//! Finds where a new referee goes on, and holds the games if the log has lost messages.
//!
//! Every other stream can be rebuilt from the log. The log itself cannot, and no game may settle
//! without a guess that a player has paid for.

use std::ops::RangeInclusive;

use scoring_client::{Held, Settlement, Stream};
use scoring_referee::stored::{BatchHash, JournalBatch, OutboxMark};
use scoring_referee::{Command, Hold, Input, StreamPosition};
use time::OffsetDateTime;
use tracing::warn;

use super::Term;
use crate::books::{self, OUTPUTS};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::mark::MessageRef;
use crate::broker::{bulk, inspect, scan};
use crate::sabotage::{self, Sabotage};
use crate::{log, outbox};

/// A settlement is stamped after the message that made it, but perhaps by another server's clock.
const CLOCK_MARGIN: time::Duration = time::Duration::seconds(2);

pub struct Resumption {
    /// The last message of the log that has been decided.
    pub after: StreamPosition,
    /// The newest mark that stands.
    pub mark: OutboxMark,
}

pub async fn find(term: &Term) -> Result<Resumption, BrokerFault> {
    let js = &term.replica.js;
    let (decided, base) = {
        let state = term.replica.state().await?;
        (state.head.log, state.base.clone())
    };
    let mark = books::standing_mark(js, &base).await?;
    for (stream, end) in OUTPUTS.into_iter().zip(base.checkpoint.mark.ends) {
        if mark != base.checkpoint.mark && !log::has(js, stream, end).await? {
            term.note_loss(stream);
        }
    }

    let mut after = decided;
    let mut lost_at = None;
    if !log::has(js, Stream::Guesses, decided).await? {
        let latest;
        (after, latest) = last_in_both(term, decided).await?;
        // An earlier referee may have got as far as appending the hold.
        let holds = log::holds_after(js, after.sequence).await?;
        if !holds.iter().any(|(_, hold)| hold.after <= after.sequence) {
            lost_at = Some(latest);
        }
    }
    // The journal may have lost its tail too, and then only the outputs show the log's loss.
    if !term.is_handover {
        lost_at = lost_at.max(lost_by_outputs(term, mark).await?);
    }
    if lost_at.is_some() {
        let cause = "the guess stream has lost its latest messages, as when the power fails";
        term.note_loss(Stream::Guesses);
        hold(term, after, lost_at, cause, mark).await?;
    }
    Ok(Resumption { after, mark })
}

/// Returns the newest message that is in both the journal and the log, and the latest stamp among
/// the messages that only the journal has.
async fn last_in_both(
    term: &Term,
    decided: StreamPosition,
) -> Result<(StreamPosition, OffsetDateTime), BrokerFault> {
    let js = &term.replica.js;
    let (head, passed_over) = {
        let state = term.replica.state().await?;
        (state.head, state.passed_over.clone())
    };
    let mut latest = decided.stamp;
    for sequence in (1..=head.sequence).rev() {
        let Some(stored) = js.get(Stream::Journal, sequence).await? else {
            break;
        };
        let batch = outbox::read_batch(js, &stored).await?;
        let Some(batch) = batch.filter(|_| !passed_over.contains(&sequence)) else {
            continue;
        };
        let positions = positions_in(&batch);
        let kept = count_kept(js, &positions).await?;
        latest = positions[kept..]
            .iter()
            .fold(latest, |latest, it| latest.max(it.stamp));
        if let Some(&last) = positions[..kept].last() {
            return Ok((last, latest));
        }
        if batch.previous == BatchHash::default() {
            break;
        }
    }
    // The log has lost more than the journal still covers. That is longer than the servers' clocks
    // can differ, so any message stamped after the lost ones is new.
    let kept = inspect::stream(js, Stream::Guesses)
        .await?
        .state
        .sequences();
    let just_after = latest + time::Duration::NANOSECOND;
    let first_new = scan::first_at(js, Stream::Guesses, kept, just_after).await?;
    Ok((StreamPosition::unstamped(first_new - 1), latest))
}

/// The messages of the log that a batch shows to have been decided, in order.
fn positions_in(batch: &JournalBatch) -> Vec<StreamPosition> {
    if batch.is_replay || batch.entries.is_empty() {
        return vec![batch.through];
    }
    batch.entries.iter().map(|it| it.decision.at).collect()
}

/// How many of these messages the log has. It loses only its tail, so this is a binary search.
async fn count_kept(js: &JetStream, positions: &[StreamPosition]) -> Result<usize, BrokerFault> {
    let (mut low, mut high) = (0, positions.len());
    while low < high {
        let middle = low.midpoint(high);
        if log::has(js, Stream::Guesses, positions[middle]).await? {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}

/// The stamp of a message that an output or a checkpoint names and the log lacks, unless a hold
/// covers it.
async fn lost_by_outputs(
    term: &Term,
    mark: OutboxMark,
) -> Result<Option<OffsetDateTime>, BrokerFault> {
    let js = &term.replica.js;
    // If the log has the highest sequence and the latest stamp, it has every other message too.
    let (mut furthest, mut latest) = (StreamPosition::default(), StreamPosition::default());
    for stream in OUTPUTS {
        let mut outputs = outbox::since_mark(js, &term.dialer, stream, mark).await?;
        while let Some(stored) = outputs.next().await? {
            let answered = MessageRef::in_headers(|name| stored.header(name)).unwrap_or_default();
            let answered = StreamPosition::from(answered);
            furthest = furthest.max(answered);
            latest = std::cmp::max_by_key(latest, answered, |it| it.stamp);
        }
    }
    let mut lost_at = None;
    for answered in [furthest, latest, term.booked] {
        if !log::has(js, Stream::Guesses, answered).await? {
            let covers = |(_, hold): &(u64, Hold)| {
                hold.after < answered.sequence && hold.lost_at >= Some(answered.stamp)
            };
            if !log::holds_after(js, 0).await?.iter().any(covers) {
                lost_at = lost_at.max(Some(answered.stamp));
            }
        }
    }
    Ok(lost_at)
}

/// Holds the unsettled games, because the messages in `gap` left the log before they were decided.
pub async fn hold_for_gap(term: &Term, gap: RangeInclusive<u64>) -> Result<(), BrokerFault> {
    let js = &term.replica.js;
    let after = gap.start() - 1;
    // A successor may have decided them while this worker was frozen.
    term.check_fence().await?;
    warn!(
        "messages {} to {} of the log are gone",
        gap.start(),
        gap.end()
    );
    term.note_loss(Stream::Guesses);
    let (has_games, base) = {
        let state = term.replica.state().await?;
        (
            !state.games.roster().unsettled.is_empty(),
            state.base.clone(),
        )
    };
    let holds = log::holds_after(js, after).await?;
    if has_games && !holds.iter().any(|(_, hold)| hold.after == after) {
        let cause = "messages expired or were deleted from the guess stream before they were read";
        hold(
            term,
            StreamPosition::unstamped(after),
            None,
            cause,
            base.checkpoint.mark,
        )
        .await?;
    }
    expect_holds(term, after).await
}

/// Appends a hold that acts `after` a message. First it appends a recall of each settlement stored
/// since that message or since `mark`, as the messages that led to it may be among the lost ones.
async fn hold(
    term: &Term,
    after: StreamPosition,
    lost_at: Option<OffsetDateTime>,
    cause: &str,
    mark: OutboxMark,
) -> Result<(), BrokerFault> {
    if sabotage::is_on(Sabotage::OverlookLosses) {
        return Ok(());
    }
    let js = &term.replica.js;
    let kept = inspect::stream(js, Stream::Settlements)
        .await?
        .state
        .sequences();
    let [.., marked] = mark.ends;
    let mut first = marked.sequence + 1;
    if let Some(stamp) = after.known_stamp() {
        first =
            first.min(scan::first_at(js, Stream::Settlements, kept, stamp - CLOCK_MARGIN).await?);
    }
    let part = bulk::StreamRange {
        stream: Stream::Settlements,
        sequences: first..=inspect::position(js, Stream::Settlements).await?,
        filter: bulk::EVERYTHING.to_owned(),
    };
    let mut settlements = bulk::BulkReader::start(js, &term.dialer, part);
    while let Some(stored) = settlements.next().await? {
        if let Ok(settlement) = stored.json::<Settlement>() {
            log::append(js, &Input::Command(Command::Recall(settlement.into()))).await?;
        }
    }
    let after = after.sequence;
    let held = Held::new(Held::INCOMPLETE, cause);
    log::append(
        js,
        &Input::Hold(Hold {
            after,
            lost_at,
            held,
        }),
    )
    .await?;
    Ok(())
}

/// Tells the games of the holds that are further on in the log than the sequence `decided`.
pub async fn expect_holds(term: &Term, decided: u64) -> Result<(), BrokerFault> {
    let holds = log::holds_after(&term.replica.js, decided).await?;
    term.replica.lock().await.games.expect(holds, decided);
    Ok(())
}

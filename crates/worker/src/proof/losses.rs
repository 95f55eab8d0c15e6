//! Notices that the guess stream or the games bucket has gone back, and holds the games it touches.
//!
//! The other streams can be made again from these two. These two cannot be made again from
//! anything, so all that can be done is not to pay, and to keep the sequences that are given out
//! again from being taken for the lost ones.

use std::time::{Duration, UNIX_EPOCH};

use scoring_client::jetstream::Stored;
use scoring_client::{CONSUMER, Settlement, Stream};
use time::OffsetDateTime;
use tokio::time::sleep;
use tracing::warn;

use super::readers;
use super::trail::{OUTCOMES, Trail};
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::{checked_read, inspect, scan};
use crate::games::bucket::{self, Saved};
use crate::games::ledger;
use crate::model::checkpoint::{Checkpoint, Seen, Tails};
use crate::model::final_result::DECIDED_HEADER;
use crate::model::ledger::{Ledger, Setback};
use scoring_service::broker::mark::{self, Mark};
use crate::model::record::Record;
use crate::model::rewind::Rewind;
use crate::model::witness::Witness;
use scoring_service::sabotage::{self, Sabotage};

/// How many of each stream's last outcomes a session looks at before it begins. Workers store
/// outcomes nearly in order, so the furthest guess is among them.
const RECENT: u64 = 4096;

/// A loss holds games, so it must still be there after this long. A cluster that is starting may
/// have given a stale answer.
const SECOND_LOOK: Duration = Duration::from_millis(500);

/// Deals with any loss that shows, so that nothing is scored or answered by positions that have
/// changed their meaning.
pub async fn before_session(js: &JetStream) -> Result<(), Fault> {
    readers::restart_those_ahead(js).await;
    loop {
        match look_at_the_tails(js).await {
            Ok(false) => return Ok(()),
            Ok(true) | Err(Fault::LedgerChanged) => {}
            Err(fault) => return Err(fault),
        }
    }
}

/// Says whether it has found a loss, after which there may be another.
async fn look_at_the_tails(js: &JetStream) -> Result<bool, Fault> {
    let ledger = load_ledger(js).await?;
    let last_change = ledger::last_change(js).await?;
    let tails = inspect::tails(js).await?;

    let newest = ledger.checkpoints.first().cloned().unwrap_or_default();
    let recent = |&stream: &Stream| {
        let mut seen: Seen = newest.seen(stream);
        if OUTCOMES.contains(&stream) {
            let too_old = tails.position(stream).saturating_sub(RECENT);
            seen.read_through = seen.read_through.max(too_old);
        }
        seen
    };
    let since = Checkpoint {
        streams: Stream::ALL.iter().map(recent).collect(),
        ..Checkpoint::default()
    };
    let trail = Trail::read(js, &tails, &since, 1..=u64::MAX - 1, &ledger.rewinds).await?;
    if notice(js, &ledger, &tails, trail.suspects(), last_change).await? {
        return Ok(true);
    }
    notice_lost_acks(js, ledger.clone(), &newest).await?;
    Ok(false)
}

/// Lost acks do no harm, and show only until their guesses have been delivered again. So they are
/// looked for before any guess is taken.
async fn notice_lost_acks(
    js: &JetStream,
    mut ledger: Ledger,
    newest: &Checkpoint,
) -> Result<(), Fault> {
    let is_behind = async || Ok::<_, Fault>(newest.is_ahead_of(&inspect::consumer(js).await?));
    if !is_behind().await? {
        return Ok(());
    }
    sleep(SECOND_LOOK).await;
    if is_behind().await? {
        warn!("the consumer {CONSUMER} has gone back, so some guesses will be delivered again");
        ledger.losses.insert(CONSUMER.to_owned(), seconds_now(js));
        // So that the next session does not find the same loss.
        if let Some(newest) = ledger.checkpoints.first_mut() {
            newest.consumer = Default::default();
        }
        ledger::save(js, &mut ledger).await?;
    }
    Ok(())
}

/// The ledger, once any loss that it records has been written into the games.
pub async fn load_ledger(js: &JetStream) -> Result<Ledger, Fault> {
    let mut ledger = ledger::load(js).await?;
    apply_setback(js, &mut ledger).await?;
    Ok(ledger)
}

/// Says whether there was a loss, and deals with it. The ledger, the `suspects` and the bucket's
/// `last_change` must all be from before the `tails`.
pub async fn notice(
    js: &JetStream,
    ledger: &Ledger,
    tails: &Tails,
    mut suspects: Vec<Witness>,
    last_change: Option<Mark>,
) -> Result<bool, Fault> {
    if sabotage::is_on(Sabotage::OverlookLosses) {
        return Ok(false);
    }
    let newest = ledger.checkpoints.first();
    let guess = newest.map(|newest| newest.seen(Stream::Guesses).end);
    suspects.extend(guess.map(|guess| Witness {
        guess,
        stored_at: 0,
    }));
    suspects.retain(|suspect| !suspect.is_of_lost_guess(&ledger.rewinds));
    let evidence = Evidence {
        js,
        ledger,
        suspects,
        last_change,
    };

    if evidence.weigh(tails).await?.is_none() {
        return Ok(false);
    }
    sleep(SECOND_LOOK).await;
    let Some(mut ledger) = evidence.weigh(&inspect::tails(js).await?).await? else {
        // The tails that the caller has were stale, and so are of no use to it.
        return Ok(true);
    };
    // The loss is recorded first, so that whoever comes next finishes it if this worker dies.
    ledger::save(js, &mut ledger).await?;
    apply_setback(js, &mut ledger).await?;
    Ok(true)
}

async fn apply_setback(js: &JetStream, ledger: &mut Ledger) -> Result<(), Fault> {
    let Some(setback) = ledger.setback.take() else {
        return Ok(());
    };
    bucket::update_all(js, |record, changed_at| {
        setback.apply_to(record, changed_at)
    })
    .await?;
    if setback.has_lost_records {
        ledger::note_change(js, Mark::default()).await?;
    }
    if let Some(settlement) = ledger.orphaned_settlement {
        apply_to_its_game(js, setback, settlement).await?;
    }
    ledger::save(js, ledger).await
}

/// The setback may have passed over the game of an orphaned settlement. Other workers write to that
/// record to test it, which can make it look newer than the loss.
async fn apply_to_its_game(
    js: &JetStream,
    setback: Setback,
    settlement: Mark,
) -> Result<(), Fault> {
    let Some(stored) = js.get(Stream::Settlements, settlement.sequence).await? else {
        return Ok(());
    };
    let Ok(Settlement { game, .. }) = stored.json() else {
        return Ok(());
    };
    let apply = async |record: &mut Record| {
        bucket::heed_settlement(js, record).await?;
        setback.apply_to_older(record, mark::stamp_of(&stored));
        Ok::<_, Fault>(())
    };
    match bucket::update(js, &game, apply).await {
        Err(fault) if !fault.is_about_one_record() => Err(fault),
        _ => Ok(()),
    }
}

/// The message that a stream has now at a mark's sequence.
pub async fn find(
    js: &JetStream,
    stream: Stream,
    tails: &Tails,
    mark: Mark,
) -> Result<Option<Mark>, Fault> {
    let end = tails.of(stream).end;
    if mark.sequence == 0 || mark.sequence > end.sequence {
        return Ok(None);
    }
    if mark.sequence == end.sequence && end.stamp.is_some() {
        return Ok(Some(end));
    }
    Ok(js.get(stream, mark.sequence).await?.as_ref().map(Mark::of))
}

pub fn seconds_now(js: &JetStream) -> u64 {
    let since_1970 = js.nats().now().duration_since(UNIX_EPOCH);
    since_1970.unwrap_or_default().as_secs()
}

struct Evidence<'a> {
    js: &'a JetStream,
    ledger: &'a Ledger,
    suspects: Vec<Witness>,
    last_change: Option<Mark>,
}

impl Evidence<'_> {
    /// The ledger with the loss in it, if there is one.
    async fn weigh(&self, tails: &Tails) -> Result<Option<Ledger>, Fault> {
        let rewind = self.rewind(tails).await?;
        let orphan = self.orphaned_settlement(tails).await?;
        let has_lost_change = match self.last_change {
            Some(change) => self.is_lost(Stream::Games, tails, change).await?,
            None => false,
        };
        let has_lost_records = has_lost_change || orphan.is_some();
        if rewind.is_none() && !has_lost_records {
            return Ok(None);
        }

        let mut ledger = self.ledger.clone();
        ledger.rewinds.extend(rewind);
        ledger.orphaned_settlement = orphan.or(ledger.orphaned_settlement);
        ledger.setback = Some(Setback {
            rewind,
            has_lost_records,
            last_revision: inspect::position(self.js, Stream::Games).await?,
        });
        for (stream, is_lost) in [
            (Stream::Guesses, rewind.is_some()),
            (Stream::Games, has_lost_records),
        ] {
            if is_lost {
                let name = self.js.names().stream(stream);
                warn!("{name} seems to have gone back; the games that this touches will be held");
                ledger.losses.insert(name.to_owned(), seconds_now(self.js));
            }
        }
        Ok(Some(ledger))
    }

    async fn is_lost(&self, stream: Stream, tails: &Tails, mark: Mark) -> Result<bool, Fault> {
        let found = match mark.stamp {
            Some(_) => find(self.js, stream, tails, mark).await?,
            // There is nothing to compare a message with.
            None => None,
        };
        Ok(mark.is_rolled_back(tails.position(stream), found))
    }

    async fn rewind(&self, tails: &Tails) -> Result<Option<Rewind>, Fault> {
        let mut lost = Vec::new();
        for &suspect in &self.suspects {
            if self.is_lost(Stream::Guesses, tails, suspect.guess).await? {
                lost.push(suspect);
            }
        }
        let Some(latest) = lost.into_iter().max_by_key(|witness| witness.stamp()) else {
            return Ok(None);
        };
        // All that survived was stamped before the lost guess, and all that is new after it.
        let just_after =
            OffsetDateTime::UNIX_EPOCH + time::Duration::nanoseconds(latest.stamp() + 1);
        let first = tails.of(Stream::Guesses).info.state.first_seq.max(1);
        let kept = first..=tails.position(Stream::Guesses);
        let first_new = scan::first_at(self.js, Stream::Guesses, kept, just_after).await?;
        let resumed_at = match self.js.get(Stream::Guesses, first_new).await? {
            Some(guess) => mark::stamp_of(&guess),
            None => inspect::broker_clock(self.js).await?.unix_timestamp_nanos() as i64,
        };
        Ok(Some(latest.rewind(first_new, resumed_at)))
    }

    /// The last settlement, if its game's record is gone or is from before it.
    async fn orphaned_settlement(&self, tails: &Tails) -> Result<Option<Mark>, Fault> {
        let js = self.js;
        let last = tails.of(Stream::Settlements).end;
        let newest = self.ledger.checkpoints.first();
        let checked = newest.map(|newest| newest.seen(Stream::Settlements).end);
        if last.sequence == 0 || [checked, self.ledger.orphaned_settlement].contains(&Some(last)) {
            return Ok(None);
        }
        let Some(stored) = js.get(Stream::Settlements, last.sequence).await? else {
            return Ok(None);
        };
        Ok(has_lost_its_record(js, &stored).await?.then_some(last))
    }
}

async fn has_lost_its_record(js: &JetStream, settlement: &Stored) -> Result<bool, Fault> {
    let Ok(Settlement { game, .. }) = settlement.json() else {
        return Ok(false);
    };
    let is_too_early = |record: &Record| match settlement.header(DECIDED_HEADER) {
        Some(_) => !record.is_decided(),
        None => record.end.is_none(),
    };
    let key = js.names().game(&game);
    loop {
        let stored = match checked_read::last(js, Stream::Games, &key).await {
            Ok(Some(stored)) => stored,
            Ok(None) => return Ok(true),
            Err(fault) if fault.is_about_one_record() => return Ok(false),
            Err(fault) => return Err(fault),
        };
        let mut record = match Record::read(&key, &stored.payload, stored.sequence) {
            Ok(Some(record)) if is_too_early(&record) => record,
            _ => return Ok(false),
        };
        // A deposed leader may have answered. Only a write shows that this is current. A refusal
        // shows nothing, as another worker may have been asking the same.
        if bucket::save(js, &mut record).await? == Saved::Yes {
            return Ok(true);
        }
    }
}

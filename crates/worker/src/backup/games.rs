//! Makes the restored games agree with the restored settlements, and holds those that may not pay.

use std::cell::RefCell;

use anyhow::{Context, Result};

use futures_util::{TryStreamExt, stream};
use indicatif::ProgressBar;
use scoring_client::jetstream::Stored;
use scoring_client::{Held, Settlement, State, Stream};
use serde::Serialize;

use tracing::warn;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::{bucket, ending, ledger};
use crate::model::cut;
use crate::model::ending::Cause;
use scoring_service::broker::mark::Mark;
use crate::model::record::Record;
use scoring_service::setup::provision;

const GAMES_AT_ONCE: usize = 32;

/// How the games stand after a restore.
#[derive(Default, Serialize)]
pub struct Tally {
    pub settled: u64,
    /// Open or closing, as they were.
    pub resumed: u64,
    /// With the code `restored`.
    pub held: u64,
    pub unreadable: u64,
}

/// Has the workers check every guess anew. Their checkpoints name the ends that the streams had at
/// the source, so they would take the restored ones for streams that have lost something.
pub async fn forget_checkpoints(js: &JetStream) -> Result<()> {
    ledger::forget_checkpoints(js).await?;
    // The records that were stored during the backup have new sequences and stamps now.
    Ok(ledger::note_change(js, Mark::default()).await?)
}

pub async fn reconcile(js: &JetStream, resume: bool, progress: &ProgressBar) -> Result<Tally> {
    // A game that is changed here moves beyond this position, and so is not visited twice.
    let (position, info) = inspect::position_and_info(js, Stream::Games).await?;
    progress.reset();
    progress.set_length(info.state.messages);
    progress.set_message("games");

    let keys = bucket::every_game(js);
    let next = async |after| {
        let read = async || {
            Ok(js
                .next(Stream::Games, &keys, after)
                .await
                .map_err(Fault::from)?)
        };
        let found = provision::patiently(read).await?;
        let found = found.filter(|stored| stored.sequence <= position);
        anyhow::Ok(found.map(|stored| (stored.clone(), stored.sequence)))
    };
    let tally = RefCell::new(Tally::default());
    let visit = async |stored: Stored| {
        progress.inc(1);
        match Record::read(&stored.subject, &stored.payload, stored.sequence) {
            Ok(Some(record)) => {
                let attempt = async || Ok(reconcile_one(js, &record, resume).await?);
                let after = provision::patiently(attempt).await;
                let after =
                    after.with_context(|| format!("cannot restore game {}", record.id()))?;
                tally.borrow_mut().count(after.as_ref());
            }
            Ok(None) => {}
            Err(problem) => {
                warn!("{problem}, so it is restored as it was, and not held");
                tally.borrow_mut().count(None);
            }
        }
        Ok(())
    };
    stream::try_unfold(0, next)
        .try_for_each_concurrent(GAMES_AT_ONCE, visit)
        .await?;
    Ok(tally.into_inner())
}

/// Returns the game as it then is, or `None` if something about it cannot be read.
async fn reconcile_one(
    js: &JetStream,
    game: &Record,
    resume: bool,
) -> Result<Option<Record>, Fault> {
    let id = game.id();
    let stored = js
        .last(Stream::Settlements, &js.names().settled(id))
        .await?;
    if stored.is_some() && game.settled {
        return Ok(Some(game.clone()));
    }
    // One that cannot be read is as good as none, and the game must not pay a second time.
    let settlement = stored
        .as_ref()
        .and_then(|stored| stored.json::<Settlement>().ok());
    let resume = resume && stored.is_none();
    let change = async |record: &mut Record| {
        cut::reconcile(record, settlement.as_ref(), resume);
        Ok::<_, Fault>(())
    };
    match bucket::update(js, id, change).await {
        Ok(Some(record)) if is_held(&record) => ending::end(js, id, Cause::Close).await,
        Err(Fault::NotAGame(_)) => Ok(None),
        other => other,
    }
}

fn is_held(record: &Record) -> bool {
    record
        .held()
        .is_some_and(|held| held.code == Held::RESTORED)
}

impl Tally {
    fn count(&mut self, game: Option<&Record>) {
        match game {
            None => self.unreadable += 1,
            Some(game) if game.state() == State::Settled => self.settled += 1,
            Some(game) if is_held(game) => self.held += 1,
            Some(_) => self.resumed += 1,
        }
    }
}

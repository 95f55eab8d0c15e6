//! Loads and saves the [`Ledger`].
//!
//! It is a key in the games bucket, and so cannot show that the bucket itself has gone back. For
//! that, the boards stream has a note of the last change to a game.

use async_nats::HeaderMap;
use scoring_client::{Stream, to_json};

use super::bucket;
use scoring_service::broker::checked_read;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::link::JetStream;
use crate::model::ledger::Ledger;
use scoring_service::broker::mark::Mark;

/// No game's key has a dot in it.
fn key(js: &JetStream) -> String {
    format!("{}.broker.ledger", js.names().root(Stream::Games))
}

/// No game has the id `_`.
fn note_subject(js: &JetStream) -> String {
    format!("{}._.games", js.names().root(Stream::Boards))
}

/// A ledger that has been deleted or spoiled counts as empty. Everything is then proved afresh.
pub async fn load(js: &JetStream) -> Result<Ledger, Fault> {
    let stored = match checked_read::last(js, Stream::Games, &key(js)).await {
        Ok(Some(stored)) => stored,
        // If that was a passing error, the broker refuses to let the empty one be saved.
        Ok(None) | Err(Fault::Unreadable { .. }) => return Ok(Ledger::default()),
        Err(fault) => return Err(fault),
    };
    Ok(Ledger {
        revision: stored.sequence,
        ..stored.json().unwrap_or_default()
    })
}

pub async fn save(js: &JetStream, ledger: &mut Ledger) -> Result<(), Fault> {
    let stored = bucket::put_if_unchanged(js, &key(js), ledger.revision, to_json(ledger)).await?;
    ledger.revision = stored.ok_or(Fault::LedgerChanged)?;
    Ok(())
}

/// Has the workers check every guess anew.
pub async fn forget_checkpoints(js: &JetStream) -> Result<(), Fault> {
    loop {
        let mut ledger = load(js).await?;
        ledger.checkpoints.clear();
        match save(js, &mut ledger).await {
            Err(Fault::LedgerChanged) => {}
            saved => return saved,
        }
    }
}

/// The last change to a game that has been noted.
pub async fn last_change(js: &JetStream) -> Result<Option<Mark>, Fault> {
    let note = js.last(Stream::Boards, &note_subject(js)).await?;
    Ok(note.and_then(|note| note.json().ok()))
}

/// Sees to it that the bucket's sequence `revision` has been noted, or a later one.
pub async fn note_revision(js: &JetStream, revision: u64) -> Result<(), Fault> {
    if revision <= last_change(js).await?.unwrap_or_default().sequence {
        return Ok(());
    }
    let change = Mark {
        sequence: revision,
        stamp: None,
    };
    note_change(js, change).await
}

pub async fn note_change(js: &JetStream, change: Mark) -> Result<(), Fault> {
    let subject = note_subject(js).into();
    js.publish(Stream::Boards, subject, HeaderMap::new(), to_json(&change))
        .await?;
    Ok(())
}

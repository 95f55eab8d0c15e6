//! Moves a store from formats 1 to 4 to today's. Nothing outside this folder knows those formats.
//!
//! 1. Create the journal and the books.
//! 2. [Lock](lock) the old workers out. Publishers go on throughout.
//! 3. [Import](import) each game into its book, and check it against what it has paid. If that fails,
//!    let the old workers in again.
//! 4. [Store](pending) the outcomes and the settlements that the old workers had not got to.
//! 5. Let the log take commands, and write the first checkpoint.
//! 6. Ten minutes later, [remove](leftovers) the old streams.
//!
//! Writing the checkpoint commits the migration. Until then no book counts, and every other write
//! is one that the old workers could have made. So an interrupted migration simply starts again,
//! and of several that run at once, the first to finish wins.

mod evidence;
mod game;
mod import;
mod lease;
mod leftovers;
mod lock;
mod old;
mod old_log;
mod outputs;
mod pending;
mod play;
mod survey;

use anyhow::anyhow;
use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use scoring_service::books;
use scoring_service::broker::fault::{BrokerFault, SessionError, absent_on};
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::setup::provision::{self, CreateOptions};
use tracing::{info, warn};

use self::import::Import;
pub use self::leftovers::{remove_leftovers, tidy_up};
use self::old::OldStream;
use self::old::bucket::Bucket;

/// Where an old store comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StoreOrigin {
    /// The store has been in use until now.
    Upgrade,
    /// The store has just been restored. Unless `resume` is set, its unsettled games are closed and
    /// held.
    Restore { resume: bool },
}

/// The streams that only older formats have. Each is `Stream::Other` on its connection.
pub fn old_streams(js: &JetStream) -> [JetStream; 3] {
    OldStream::ALL.map(|stream| stream.on(js))
}

/// Whether the store is in an older format, or half-way out of one.
pub async fn is_needed(js: &JetStream) -> Result<bool, BrokerFault> {
    Ok(has_bucket(js).await? && !has_checkpoint(js).await?)
}

/// Migrates the store, if that is needed.
pub async fn run(
    js: &JetStream,
    dialer: &Dialer,
    wanted: CreateOptions,
) -> Result<(), SessionError> {
    if !is_needed(js).await.map_err(provision::classify)? {
        return Ok(());
    }
    // Boxed, as it is large and every session would carry it.
    let migrated = Box::pin(migrate(js, dialer, wanted, StoreOrigin::Upgrade)).await;
    if matches!(&migrated, Err(SessionError::Fault(fault)) if fault.is_denial()) {
        warn!(
            "this store is in an older format, and this user may not migrate it; \
             run `worker init` as the operator"
        );
    }
    migrated
}

/// Migrates an old backup, whose streams have been restored as they were.
pub async fn restored(js: &JetStream, dialer: &Dialer, resume: bool) -> Result<(), SessionError> {
    let origin = StoreOrigin::Restore { resume };
    Box::pin(migrate(js, dialer, CreateOptions::default(), origin)).await
}

async fn migrate(
    js: &JetStream,
    dialer: &Dialer,
    mut wanted: CreateOptions,
    origin: StoreOrigin,
) -> Result<(), SessionError> {
    lock::check_streams(js).await?;
    wanted.ack_wait = wanted.ack_wait.or(lock::old_ack_wait(js).await?);
    // Create the journal and the books before locking, so that an account with no room for them
    // leaves the old workers running.
    provision::create_own(js, wanted).await?;
    lock::lock(js).await?;

    while lease::acquire(js).await? {
        info!("migrating the store from an older format");
        let drafted = lease::hold_during(js, draft(js, dialer, origin)).await;
        match drafted {
            Ok(Some(import)) => return Ok(import.commit(js).await?),
            Ok(None) => warn!("an older worker is still storing outcomes; starting again"),
            // A failure counts only if the store is still unmigrated. Another migration that has
            // finished meanwhile may have changed what this one was reading.
            Err(SessionError::Fatal(refusal)) if is_needed(js).await? => {
                lock::unlock(js).await?;
                let refusal = anyhow!(
                    "cannot migrate the store: {refusal:#}; the older release can still run on it"
                );
                return Err(refusal.into());
            }
            Err(SessionError::Fatal(_)) => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}

/// Does all but write the checkpoint. `None` if the store has changed meanwhile.
async fn draft(
    js: &JetStream,
    dialer: &Dialer,
    origin: StoreOrigin,
) -> Result<Option<Import>, SessionError> {
    let bucket = Bucket::read(js, dialer).await?;
    for key in &bucket.unreadable {
        let problem = format!("the key {key:?} of the games bucket is not a game that can be read");
        // An upgrade deletes the old streams, so skipping a game would lose it for good. A backup
        // stays intact, and restoring it without one game is better than not at all.
        if origin == StoreOrigin::Upgrade {
            return Err(anyhow!("{problem}; mend or delete it").into());
        }
        warn!("{problem}, and is left out");
    }
    lock::delete_old_consumer(js).await?;
    let import = Import::draft(js, dialer, bucket, origin).await?;
    if import.is_some() {
        lock::update_shared_streams(js).await?;
    }
    Ok(import)
}

async fn has_bucket(js: &JetStream) -> Result<bool, BrokerFault> {
    let info = inspect::stream(&OldStream::Bucket.on(js), Stream::Other).await;
    Ok(absent_on(ErrorCode::STREAM_NOT_FOUND, info)?.is_some())
}

async fn has_checkpoint(js: &JetStream) -> Result<bool, BrokerFault> {
    let oldest = books::next_checkpoint(js, 0).await;
    let oldest = absent_on(ErrorCode::STREAM_NOT_FOUND, oldest)?;
    Ok(oldest.flatten().is_some())
}

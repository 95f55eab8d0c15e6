//! Removes a settled game's outcomes and its archive for good. Its record, its settlement and its
//! final board stay.

use std::time::Duration;

use scoring_client::{GameId, Stream};
use tokio::time::sleep;

use super::clearing;
use super::gathering::Gathered;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::{bucket, housekeeping, settlement};
use crate::model::archive::Archive;
use crate::model::housekeeping::{ON_DISK_AFTER, Pauses};
use crate::model::record::Record;

/// How long to leave it to a worker that is removing subjects just now.
const OVERTAKEN_PAUSE: Duration = Duration::from_millis(500);

/// Marks a game as forgotten if it is settled, and returns it as it then is. From then on it shows
/// no results, and any worker removes them.
pub async fn mark(js: &JetStream, id: &GameId) -> Result<Option<Record>, Fault> {
    let forget = async |record: &mut Record| {
        bucket::heed_settlement(js, record).await?;
        if !record.settled || record.is_forgotten() {
            return Ok(());
        }
        // This is the last chance to make a lost board again from the results.
        if let Err(fault) = settlement::complete(js, record).await
            && !fault.is_about_one_record()
        {
            return Err(fault);
        }
        if !are_payouts_safe(js, record).await? {
            return Err(Fault::cannot_archive(
                "after a power loss its payouts could be made again only from its results, so it \
                 keeps them until its settlement has been stored for six minutes",
            ));
        }
        // Workers look for chores only once there is a key.
        if !housekeeping::load(js).await?.is_in_use() {
            housekeeping::give_notice(js).await?;
        }
        let position = inspect::position(js, Stream::Guesses).await?;
        record.archive = Some(Archive::forgotten_at(position));
        Ok(())
    };
    bucket::update(js, id, forget).await
}

/// Whether a power loss could no longer take a game's payouts, if it had no results. A record lists
/// them, unless they are very many or release 0.1.0 settled the game.
async fn are_payouts_safe(js: &JetStream, record: &Record) -> Result<bool, Fault> {
    let decided = record.decided.as_ref();
    if decided.is_some_and(|decided| !decided.settlement.more) {
        return Ok(true);
    }
    let Some(settlement) = settlement::find(js, record.id()).await? else {
        return Ok(false);
    };
    Ok(inspect::broker_clock(js).await? - settlement.time >= ON_DISK_AFTER)
}

/// Takes the rest of the steps for a game that is marked, with the shortest pauses that are safe.
pub async fn finish(js: &JetStream, record: &Record) -> Result<(), Fault> {
    let Some(archive) = record.archive.as_ref().filter(|_| record.is_forgotten()) else {
        return Ok(());
    };
    let replicas = inspect::stream(js, Stream::Games)
        .await?
        .config
        .num_replicas;
    let pauses = Pauses::new(Duration::ZERO, replicas);
    sleep(pauses.before_notice).await;
    housekeeping::give_notice(js).await?;
    sleep(pauses.after_notice).await;
    loop {
        let (key, gathered) = (
            &mut housekeeping::at_rest(js).await?,
            &mut Gathered::default(),
        );
        match clearing::clear(js, record.id(), archive, key, gathered).await {
            Err(Fault::Overtaken) => sleep(OVERTAKEN_PAUSE.mul_f64(fastrand::f64())).await,
            cleared => return cleared.map(drop),
        }
    }
}

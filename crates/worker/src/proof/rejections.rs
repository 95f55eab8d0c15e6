//! Finds out which guesses may have been rejected, from the checkpoint and the rejections since.

use scoring_client::Stream;

use scoring_service::broker::fault::Fault;
use scoring_service::broker::follower::Follower;
use scoring_service::broker::inspect;
use scoring_service::broker::item::Item;
use scoring_service::broker::link::JetStream;
use crate::games::ledger;
use scoring_service::broker::info::StreamInfo;
use scoring_service::broker::mark::{self, Mark};
use crate::model::maybe_rejected::MaybeRejected;

/// A session waits for this reading, so more rejections than this are not read.
const MOST: u64 = 65_536;

pub async fn so_far(js: &JetStream) -> Result<MaybeRejected, Fault> {
    match read_since_checkpoint(js).await? {
        Some(exact) => Ok(exact),
        // A rejection that was not read may be any guess's.
        None => {
            let last_guess = inspect::position(js, Stream::Guesses).await?;
            Ok(MaybeRejected::any_through(last_guess))
        }
    }
}

/// `None` unless it has read every one. The broker passes over a message that it cannot read, and
/// that looks the same as one that has been removed.
async fn read_since_checkpoint(js: &JetStream) -> Result<Option<MaybeRejected>, Fault> {
    let ledger = ledger::load(js).await?;
    let checkpoint = ledger.checkpoints.first().cloned().unwrap_or_default();
    let (position, info) = inspect::position_and_info(js, Stream::Rejected).await?;
    let seen = checkpoint.seen(Stream::Rejected);
    if may_have_gone_back(js, seen.end, position, &info).await? {
        return Ok(None);
    }

    let expired_through = info.state.first_seq.saturating_sub(1);
    let after = seen.read_through.max(expired_through);
    let expected = position.saturating_sub(after);
    if expected > MOST {
        return Ok(None);
    }

    let mut rejected = MaybeRejected::any_through(checkpoint.through);
    let mut read = 0;
    if expected > 0 {
        let add = |rejection: Item<'_>| {
            read += u64::from(rejection.sequence <= position);
            let guess = rejection.guess.map(|guess| guess.sequence);
            rejected.later.extend(guess);
        };
        let mut follower = Follower::of_all(Stream::Rejected, after).without_payloads();
        follower.read_through(js, position, add).await?;
    }
    Ok((read == expected).then_some(rejected))
}

/// Whether a power loss may have taken the rejections up to `last_seen`. Newer ones may then have been
/// given sequences that the checkpoint counts as read. Any difference counts, even one that archiving
/// or expiry has made, as a false alarm only costs this session some reads.
async fn may_have_gone_back(
    js: &JetStream,
    last_seen: Mark,
    position: u64,
    info: &StreamInfo,
) -> Result<bool, Fault> {
    if last_seen.sequence == 0 {
        return Ok(false);
    }
    let found = js.get(Stream::Rejected, last_seen.sequence).await?;
    let stamp = found.as_ref().map(mark::stamp_of);
    let is_unreadable = found.is_none() && info.state.must_have(last_seen.sequence);
    Ok(is_unreadable || last_seen.sequence > position || stamp != last_seen.stamp)
}

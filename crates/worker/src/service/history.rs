//! One player's guesses.
//!
//! There is no index by player, which would cost a second write per guess. So this reads through
//! the game's results, and keeps no more of them than the page needs.

use std::collections::{BTreeMap, HashMap};

use scoring_client::{Attempt, History, HistoryRequest, Scored};

use super::live_board::{self, Followers};
use crate::broker::fault::Fault;
use crate::broker::follower::{Follower, Item};
use crate::broker::link::JetStream;
use crate::model::outcome::Correction;
use crate::model::record::Record;

/// `end` is the last place that counts.
pub async fn read(
    js: &JetStream,
    record: &Record,
    end: u64,
    request: &HistoryRequest,
) -> Result<History, Fault> {
    let mut followers = Followers::new(js, record);
    let corrected = corrected_places(js, &mut followers.corrections).await?;
    let page = request.page.range();

    // The player's first results by place, up to the end of the page.
    let mut first: BTreeMap<u64, Scored> = BTreeMap::new();
    let keep_if_theirs = |item: Item<'_>| {
        if let Some(play) = live_board::play(item.subject, item.payload, item.guess_sequence)
            && play.player == request.player
            && let Ok(result) = serde_json::from_slice(item.payload)
        {
            let place = corrected.get(&play.place).unwrap_or(&play.place);
            first.insert(*place, result);
            if first.len() > page.end {
                first.pop_last();
            }
        }
    };
    followers.results.catch_up(js, keep_if_theirs).await?;

    let mut attempts = Vec::new();
    for (place, result) in first.into_iter().skip(page.start) {
        let mut attempt = Attempt::new(result, place, place <= end);
        if record.is_sealed() {
            attempt.result = None;
        }
        attempts.push(attempt);
    }
    Ok(History::new(
        record.id().clone(),
        request.player.clone(),
        attempts,
    ))
}

/// For each place that a result names wrongly, the place of the guess's earliest copy.
async fn corrected_places(
    js: &JetStream,
    corrections: &mut Follower,
) -> Result<HashMap<u64, u64>, Fault> {
    let mut corrected = HashMap::new();
    let note = |item: Item<'_>| {
        if let Some(Correction { from, to, .. }) = Correction::read(item.subject, item.payload) {
            let earliest = corrected.entry(from).or_insert(to);
            *earliest = to.min(*earliest);
        }
    };
    corrections.catch_up(js, note).await?;
    Ok(corrected)
}

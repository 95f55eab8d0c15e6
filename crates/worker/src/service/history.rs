//! One player's guesses. There is no index by player, which would cost a second write per guess, so
//! this reads through the game's results and keeps no more of them than the page needs.

use std::collections::{BTreeMap, HashMap};

use scoring_client::jetstream::{Fault, JetStream};
use scoring_client::{Attempt, History, HistoryRequest, Scored};

use super::standings::{Correction, followers, play};
use crate::games::record::Record;

/// `end` is the last place that counts.
pub async fn read(
    js: &JetStream,
    record: &Record,
    end: u64,
    request: &HistoryRequest,
) -> Result<History, Fault> {
    let (mut results, mut corrections) = followers(js, record);
    let mut moved: HashMap<u64, u64> = HashMap::new();
    corrections
        .catch_up(js, |item| {
            if let Some(Correction { from, to, .. }) = Correction::read(&item) {
                moved
                    .entry(from)
                    .and_modify(|known| *known = to.min(*known))
                    .or_insert(to);
            }
        })
        .await?;
    let range = request.page.range();
    let mut earliest: BTreeMap<u64, Scored> = BTreeMap::new();
    results
        .catch_up(js, |item| {
            let Some(stored) = play(&item)
                .filter(|play| play.player == request.player)
                .map(|play| play.place)
            else {
                return;
            };
            let place = moved.get(&stored).copied().unwrap_or(stored);
            earliest.extend(serde_json::from_slice(item.payload).map(|result| (place, result)));
            if earliest.len() > range.end {
                earliest.pop_last();
            }
        })
        .await?;
    let attempts = earliest
        .into_iter()
        .skip(range.start)
        .map(|(place, result)| {
            let mut attempt = Attempt::new(result, place, place <= end);
            attempt.result.take_if(|_| record.is_sealed());
            attempt
        });
    Ok(History::new(
        record.id().clone(),
        request.player.clone(),
        attempts.collect(),
    ))
}

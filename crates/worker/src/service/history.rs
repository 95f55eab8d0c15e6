//! The answer to `history`.
//!
//! The game's fold knows where each result is, so a page reads only its own results. An index in
//! the broker would do the same, at the cost of a second write per guess.

use std::cell::Cell;

use scoring::fold::Fold;
use scoring_client::{ApiError, Attempt, HistoryOrder, HistoryRequest, Player};

use super::boards::Boards;
use super::current;
use super::pages::Pager;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::games::archive;
use crate::model::entry::Entry;
use crate::model::record::Record;
use crate::model::standings::Standings;

/// The entries on the page that was asked for.
fn page_of(request: &HistoryRequest, record: &Record, fold: &Fold<Player>) -> Vec<Entry> {
    let player = request.player.as_ref();
    let total = fold.guesses(player);
    let on_page = request.page.range().take_while(|&at| at < total);
    let numbers = on_page.map(|at| match request.order {
        Some(HistoryOrder::Newest) => total - 1 - at,
        _ => at,
    });
    let guesses = numbers.filter_map(|number| fold.guess(player, number));
    guesses.map(|guess| Entry::new(record, guess)).collect()
}

pub struct Histories<'a> {
    pub js: &'a JetStream,
    pub boards: &'a Boards,
    pub pager: &'a Pager,
    pub archives: &'a archive::Reader,
}

impl Histories<'_> {
    /// A page of guesses, and how many there are in all.
    pub async fn read(&self, request: &HistoryRequest) -> Result<(Vec<Attempt>, u64), ApiError> {
        let record = current::game(self.js, &request.game).await?;
        let lacks_a_result = Cell::new(false);
        let page = self.page(&record, request, &lacks_a_result).await?;
        if !lacks_a_result.get() {
            return Ok(page);
        }
        // Results have expired, or been replaced or archived, since the fold read them.
        let record = current::game(self.js, &request.game).await?;
        self.boards.forget(self.js, &record);
        self.page(&record, request, &lacks_a_result).await
    }

    async fn page(
        &self,
        record: &Record,
        request: &HistoryRequest,
        lacks_a_result: &Cell<bool>,
    ) -> Result<(Vec<Attempt>, u64), ApiError> {
        let total = Cell::new(0);
        let pick = |record: &Record, fold: &Fold<Player>| {
            total.set(fold.guesses(request.player.as_ref()) as u64);
            page_of(request, record, fold)
        };
        let entries = entries(self.js, self.boards, record, pick).await?;
        let show = async |entry: Entry| {
            let Some(result) = self.archives.result_at(record, entry.result_at).await? else {
                lacks_a_result.set(true);
                return Ok(None);
            };
            Ok(result.json().ok().map(|result| entry.show(record, result)))
        };
        let attempts = self
            .pager
            .fill(self.js, request.page, entries, show)
            .await?;
        Ok((attempts, total.get()))
    }
}

/// The entries that `pick` takes from a game's fold, each as final as the backlog allows.
pub async fn entries(
    js: &JetStream,
    boards: &Boards,
    record: &Record,
    pick: impl Fn(&Record, &Fold<Player>) -> Vec<Entry>,
) -> Result<Vec<Entry>, Fault> {
    let pick = |record: &Record, standings: &Standings| pick(record, standings.fold());
    let entries = boards.with_standings(js, record, pick).await?;
    if !entries.iter().any(Entry::awaits_backlog) {
        return Ok(entries);
    }
    // The fold is read again, as it must have all that the consumer shows as done.
    let scored_through = inspect::consumer(js).await?.done_through();
    let mut entries = boards.with_standings(js, record, pick).await?;
    for entry in &mut entries {
        entry.note_scored_through(scored_through);
    }
    Ok(entries)
}

//! Finds the games on a page of a list, without loading any.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use scoring_client::{GameId, ListOrder, ListRequest, State};
use scoring_referee::{Listing, Position, Roster};
use tracing::warn;

use super::Replica;
use crate::books::{self, Saved};
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;

/// The settled games that the books list. It reads nothing until the first list is asked for.
#[derive(Default)]
pub(super) struct Catalogue {
    /// Each with the command that created it.
    settled: BTreeMap<GameId, Position>,
    read_for: Rc<Saved>,
    cursor: u64,
    is_damaged: bool,
}

impl Replica {
    /// The games on a page, and how many match in all. It does not catch up.
    pub async fn find(&self, request: &ListRequest) -> Result<(Vec<GameId>, u64), Fault> {
        let mut catalogue = self.catalogue.lock().await;
        loop {
            let state = self.state().await?;
            if Rc::ptr_eq(&catalogue.read_for, &state.base) {
                let unbooked = state.unbooked.listings.iter().map(|(_, listing)| listing);
                return Ok(catalogue.find(state.games.roster(), unbooked, request));
            }
            let base = state.base.clone();
            drop(state);
            catalogue.read_to(&self.js, base).await?;
        }
    }

    /// Notes which of these ids belong to no game. For many, that is quicker than a look for each
    /// one's book.
    pub async fn note_unknown(&self, ids: &BTreeSet<GameId>) -> Result<(), Fault> {
        let mut catalogue = self.catalogue.lock().await;
        let base = self.state().await?.base.clone();
        catalogue.read_to(&self.js, base).await?;
        let mut state = self.lock().await;
        if catalogue.is_damaged || !Rc::ptr_eq(&catalogue.read_for, &state.base) {
            return Ok(());
        }
        for id in ids {
            let is_known = catalogue.settled.contains_key(id)
                || state.games.roster().unsettled.contains_key(id)
                || state.unbooked.lines.contains_key(id);
            if !is_known && state.games.must_load(id) {
                state.games.load(id, None)?;
            }
        }
        Ok(())
    }
}

impl Catalogue {
    async fn read_to(&mut self, js: &JetStream, base: Rc<Saved>) -> Result<(), Fault> {
        if Rc::ptr_eq(&self.read_for, &base) {
            return Ok(());
        }
        if !base.extends(&self.read_for) {
            *self = Self::default();
        }
        // They are kept apart until all are read, as a caller may give up half-way.
        let mut settled = Vec::new();
        let visit = |_, listings: Option<Vec<Listing>>| match listings {
            Some(listings) => settled.extend(listings.into_iter().map(|it| (it.game, it.created))),
            None => {
                warn!("lists lack some games, as a part of the catalogue is damaged");
                self.is_damaged = true;
            }
        };
        let subject = books::subject(js.names(), books::CATALOGUE);
        self.cursor = books::read_lines(js, &subject, &base, self.cursor, visit).await?;
        self.settled.extend(settled);
        self.read_for = base;
        Ok(())
    }

    fn find<'a>(
        &'a self,
        roster: &'a Roster,
        unbooked: impl Iterator<Item = &'a Listing>,
        request: &ListRequest,
    ) -> (Vec<GameId>, u64) {
        let unsettled = roster.unsettled.iter();
        let unsettled = unsettled.map(|(id, game)| (id, (&game.created, game.state())));
        let just_settled = BTreeMap::from_iter(unbooked.map(|it| (&it.game, &it.created)));
        let settled = union(just_settled.into_iter(), self.settled.iter());
        let settled = settled.map(|(id, created)| (id, (created, State::Settled)));
        // A game that is replayed is listed again, and may even be unsettled again.
        let by_id = union(unsettled, settled);

        let prefix = request.prefix.as_deref();
        let matching = by_id.filter(|&(id, (_, state))| {
            request.state.is_none_or(|wanted| wanted == state)
                && prefix.is_none_or(|prefix| id.as_str().starts_with(prefix))
        });
        let mut games = Vec::from_iter(matching.map(|(id, (created, _))| Reverse((created, id))));

        let total = games.len();
        let page = request.page.range();
        let page = page.start.min(total)..page.end.min(total);
        if request.order == Some(ListOrder::Newest) {
            sort_range(&mut games, page.clone());
        }
        let ids = games[page].iter().map(|&Reverse((_, id))| id.clone());
        (ids.collect(), total as u64)
    }
}

/// Merges two lists that are sorted by id. Where both have a game, the first one's item counts.
fn union<'a, T>(
    first: impl Iterator<Item = (&'a GameId, T)>,
    second: impl Iterator<Item = (&'a GameId, T)>,
) -> impl Iterator<Item = (&'a GameId, T)> {
    let pairs = first.merge_join_by(second, |one, other| one.0.cmp(other.0));
    pairs.map(|pair| pair.reduce(|first, _| first))
}

/// Fills a range with what a sort would put there, in linear time.
fn sort_range<T: Ord>(items: &mut [T], range: Range<usize>) {
    if range.is_empty() {
        return;
    }
    items.select_nth_unstable(range.end - 1);
    items[..range.end].select_nth_unstable(range.start);
    items[range].sort_unstable();
}

//! Finds the games on a page of a list, without loading any.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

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
    pub async fn list(&self, request: &ListRequest) -> Result<(Vec<GameId>, u64), Fault> {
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
        let visit = |_, listings: Option<Vec<Listing>>| match listings {
            Some(listings) => self
                .settled
                .extend(listings.into_iter().map(|it| (it.game, it.created))),
            None => {
                warn!("lists lack some games, as a part of the catalogue is damaged");
                self.is_damaged = true;
            }
        };
        let subject = books::subject(js.names(), books::CATALOGUE);
        self.cursor = books::read_lines(js, &subject, &base, self.cursor, visit).await?;
        self.read_for = base;
        Ok(())
    }

    fn find<'a>(
        &'a self,
        roster: &'a Roster,
        unbooked: impl Iterator<Item = &'a Listing>,
        request: &ListRequest,
    ) -> (Vec<GameId>, u64) {
        let is_wanted = |state| request.state.is_none_or(|wanted| wanted == state);
        // A game that is replayed is listed again, and may even be unsettled again.
        let mut recent =
            BTreeMap::from_iter(unbooked.map(|it| (&it.game, (&it.created, State::Settled))));
        let unsettled = roster.unsettled.iter();
        recent.extend(unsettled.map(|(id, game)| (id, (&game.created, game.state()))));

        let mut games = Vec::new();
        if is_wanted(State::Settled) {
            games.extend(
                self.settled
                    .iter()
                    .filter(|(id, _)| !recent.contains_key(id)),
            );
        }
        let recent = recent
            .into_iter()
            .filter(|(_, (_, state))| is_wanted(*state));
        games.extend(recent.map(|(id, (created, _))| (id, created)));
        if let Some(prefix) = &request.prefix {
            games.retain(|(id, _)| id.as_str().starts_with(prefix));
        }
        match request.order {
            Some(ListOrder::Newest) => {
                games.sort_by(|one, other| (other.1, other.0).cmp(&(one.1, one.0)))
            }
            _ => games.sort(),
        }
        let page = request.page.range();
        let on_page = games.iter().skip(page.start).take(page.len());
        let ids = on_page.map(|&(id, _)| id.clone()).collect();
        (ids, games.len() as u64)
    }
}

//! Finds the games on a page of a list, without loading any.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use scoring_client::{GameId, ListOrder, ListRequest, State};
use scoring_referee::{CatalogueEntry, Roster, StreamPosition, Unsettled};
use tracing::warn;

use super::Replica;
use crate::books::{self, SavedCheckpoint};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// The settled games that the books list. It is read only when first needed.
#[derive(Default)]
pub(super) struct Catalogue {
    settled: BTreeMap<GameId, Lifecycle>,
    read_for: Rc<SavedCheckpoint>,
    cursor: u64,
    is_damaged: bool,
}

/// Where in the log a game took its steps, which tells its state at any earlier moment.
#[derive(Clone, Copy)]
struct Lifecycle {
    created: StreamPosition,
    ended: Option<u64>,
    settled: Option<u64>,
}

/// The games on a page.
pub struct ListedGames {
    pub ids: Vec<GameId>,
    /// How many match on all pages together.
    pub total: u64,
    /// The sequence in the log that they are listed as of.
    pub as_of: u64,
}

impl From<&CatalogueEntry> for Lifecycle {
    fn from(listing: &CatalogueEntry) -> Self {
        Self {
            created: listing.created,
            ended: Some(listing.ended),
            settled: Some(listing.at.sequence),
        }
    }
}

impl From<&Unsettled> for Lifecycle {
    fn from(game: &Unsettled) -> Self {
        Self {
            created: game.created,
            ended: game.ended.map(|at| at.sequence),
            settled: None,
        }
    }
}

impl Lifecycle {
    /// `None` if the game did not exist yet.
    fn state_at(&self, sequence: u64) -> Option<State> {
        let has_taken = |step: Option<u64>| step.is_some_and(|step| step <= sequence);
        if has_taken(self.settled) {
            Some(State::Settled)
        } else if has_taken(self.ended) {
            Some(State::Closing)
        } else {
            has_taken(Some(self.created.sequence)).then_some(State::Open)
        }
    }

    fn last_step(&self) -> u64 {
        self.ended
            .max(self.settled)
            .unwrap_or(0)
            .max(self.created.sequence)
    }
}

/// Adds a listing. A forgotten game's listing does not say when the game settled, so it does not
/// replace an earlier one.
fn note<Id: Ord>(settled: &mut BTreeMap<Id, Lifecycle>, id: Id, listing: &CatalogueEntry) {
    let lifecycle = settled.entry(id).or_insert(listing.into());
    if !listing.is_forgotten {
        *lifecycle = listing.into();
    }
}

impl Replica {
    /// The games on a page of a list. It does not catch up with the journal first.
    pub async fn find(&self, request: &ListRequest) -> Result<ListedGames, BrokerFault> {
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

    /// Records which of these ids belong to no game. For many ids, reading the catalogue is faster
    /// than searching for each one's book.
    pub async fn note_unknown(&self, ids: &BTreeSet<GameId>) -> Result<(), BrokerFault> {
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
                || state.unbooked.games.contains_key(id);
            if !is_known && state.games.must_load(id) {
                state.games.load(id, None)?;
            }
        }
        Ok(())
    }
}

impl Catalogue {
    async fn read_to(
        &mut self,
        js: &JetStream,
        base: Rc<SavedCheckpoint>,
    ) -> Result<(), BrokerFault> {
        if Rc::ptr_eq(&self.read_for, &base) {
            return Ok(());
        }
        if !base.extends(&self.read_for) {
            *self = Self::default();
        }
        // Collect the listings first, so that a cancelled read leaves the catalogue unchanged.
        let mut settled = Vec::new();
        let visit = |_, listings: Option<Vec<CatalogueEntry>>| match listings {
            Some(listings) => settled.extend(listings),
            None => {
                warn!("lists lack some games, as a part of the catalogue is damaged");
                self.is_damaged = true;
            }
        };
        let subject = books::subject(js.names(), books::CATALOGUE);
        self.cursor = books::read_lines(js, &subject, &base, self.cursor, visit).await?;
        for listing in settled {
            note(&mut self.settled, listing.game.clone(), &listing);
        }
        self.read_for = base;
        Ok(())
    }

    fn find<'a>(
        &'a self,
        roster: &'a Roster,
        unbooked: impl Iterator<Item = &'a CatalogueEntry>,
        request: &ListRequest,
    ) -> ListedGames {
        let unsettled = roster
            .unsettled
            .iter()
            .map(|(id, game)| (id, game.as_ref().into()));
        let mut just_settled = BTreeMap::new();
        for listing in
            unbooked.filter(|it| !it.is_forgotten || !self.settled.contains_key(&it.game))
        {
            note(&mut just_settled, &listing.game, listing);
        }
        let booked = self.settled.iter().map(|(id, &lifecycle)| (id, lifecycle));
        // A game that is replayed is listed again, and may even be unsettled again.
        let by_id = union(unsettled, union(just_settled.into_iter(), booked));

        let prefix = request.prefix.as_deref();
        let (mut games, mut last_step) = (Vec::new(), 0);
        for (id, lifecycle) in by_id {
            last_step = lifecycle.last_step().max(last_step);
            if let Some(state) = lifecycle.state_at(request.as_of.unwrap_or(u64::MAX))
                && request.state.is_none_or(|wanted| wanted == state)
                && prefix.is_none_or(|prefix| id.as_str().starts_with(prefix))
            {
                games.push(Reverse((
                    lifecycle.created.sequence,
                    lifecycle.created.stamp,
                    id,
                )));
            }
        }

        let total = games.len();
        let page = request.page.range();
        let page = page.start.min(total)..page.end.min(total);
        if request.order == Some(ListOrder::Newest) {
            sort_range(&mut games, page.clone());
        }
        let ids = games[page].iter().map(|&Reverse((.., id))| id.clone());
        ListedGames {
            ids: ids.collect(),
            total: total as u64,
            as_of: request.as_of.map_or(last_step, |then| then.min(last_step)),
        }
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

//! Every game's id, sorted in each way that a list can ask for. It takes about 250 bytes a game.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;

use scoring_client::{ListOrder, ListRequest, State};

use super::record::Record;

type Id = Rc<str>;

/// Sorts games by when they were created: by their start, and then by their first revision.
type Age = (u64, u64);

#[derive(Default)]
pub struct Catalogue {
    all: Shelf,
    open: Shelf,
    closing: Shelf,
    settled: Shelf,
}

#[derive(Default)]
struct Shelf {
    by_id: BTreeMap<Id, Age>,
    by_age: BTreeSet<(Age, Id)>,
}

/// Part of the games that match a request.
pub struct Found {
    pub ids: Vec<Id>,
    pub total: usize,
}

impl Catalogue {
    /// Takes in a new game, or a new version of one.
    pub fn note(&mut self, record: &Record) {
        let id = Id::from(record.id().as_str());
        self.remove(&id);
        if record.is_started() {
            let age = (record.start(), record.created.unwrap_or(0));
            let by_state = match record.state() {
                State::Open => &mut self.open,
                State::Closing => &mut self.closing,
                _ => &mut self.settled,
            };
            for shelf in [&mut self.all, by_state] {
                shelf.by_id.insert(id.clone(), age);
                shelf.by_age.insert((age, id.clone()));
            }
        }
    }

    pub fn remove(&mut self, id: &str) {
        for shelf in [
            &mut self.all,
            &mut self.open,
            &mut self.closing,
            &mut self.settled,
        ] {
            if let Some((id, age)) = shelf.by_id.remove_entry(id) {
                shelf.by_age.remove(&(age, id));
            }
        }
    }

    pub fn find(&self, request: &ListRequest) -> Found {
        let shelf = match request.state {
            None => &self.all,
            Some(State::Open) => &self.open,
            Some(State::Closing) => &self.closing,
            Some(_) => &self.settled,
        };
        let prefix = request.prefix.as_deref().unwrap_or_default();
        let total = match prefix {
            "" => shelf.by_id.len(),
            _ => shelf.starting_with(prefix).count(),
        };
        let in_order: Box<dyn Iterator<Item = &Id>> = match request.order.unwrap_or_default() {
            ListOrder::Newest => {
                let newest_first = shelf.by_age.iter().rev().map(|(_, id)| id);
                Box::new(newest_first.filter(|id| id.starts_with(prefix)).take(total))
            }
            _ => Box::new(shelf.starting_with(prefix)),
        };
        let page = request.page.range();
        let ids = in_order
            .skip(page.start)
            .take(page.len())
            .cloned()
            .collect();
        Found { ids, total }
    }
}

impl Shelf {
    fn starting_with(&self, prefix: &str) -> impl Iterator<Item = &Id> {
        let onwards = (Bound::Included(prefix), Bound::Unbounded);
        let ids = self.by_id.range::<str, _>(onwards).map(|(id, _)| id);
        ids.take_while(move |id| id.starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use scoring_client::{EndedBy, Request};
    use serde_json::{Value, json};

    use super::*;
    use crate::model::examples::game;
    use crate::model::record::End;

    /// The ids on the page, and the total.
    fn listed(catalogue: &Catalogue, request: Value) -> (String, usize) {
        let request = Request::parse("game.list", request.to_string().as_bytes());
        let Ok(Request::GameList(request)) = request else {
            panic!("{request:?}");
        };
        let found = catalogue.find(&request);
        (found.ids.join(" "), found.total)
    }

    #[test]
    fn games_are_found_by_state_and_prefix_in_either_order() {
        let mut catalogue = Catalogue::default();
        for (created, id) in (1..).zip(["b2", "a", "b1", "c", "b3"]) {
            let mut record = game(json!({"id": id}));
            record.created = Some(created);
            catalogue.note(&record);
            if id == "b1" {
                let by = EndedBy::Close;
                record.end = Some(End { sequence: 20, by });
                catalogue.note(&record);
            }
        }
        for (request, ids, total) in [
            (json!({}), "a b1 b2 b3 c", 5),
            (
                json!({"order": "newest", "limit": 2, "offset": 1}),
                "c b1",
                5,
            ),
            (json!({"prefix": "b", "offset": 1}), "b2 b3", 3),
            (json!({"prefix": "b", "order": "newest"}), "b3 b1 b2", 3),
            (json!({"prefix": "b", "state": "open"}), "b2 b3", 2),
            (json!({"state": "closing", "order": "newest"}), "b1", 1),
            (json!({"prefix": "bb"}), "", 0),
        ] {
            assert_eq!(listed(&catalogue, request), (ids.to_owned(), total));
        }
        catalogue.remove("b3");
        let newest = json!({"order": "newest", "limit": 1});
        assert_eq!(listed(&catalogue, newest), ("c".to_owned(), 4));
    }
}

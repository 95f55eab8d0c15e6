//! Brings a run to its end, as an operator would, and holds what is left to the guarantees.

use std::collections::{BTreeMap, BTreeSet};

use scoring_client::{CONSUMER, Stream};
use serde_json::json;

use super::archives;
use super::faults::wait;
use super::nats::link::World;
use super::service::Service;
use super::stored::{self, game_of};
use super::stories::{Aftermath, Story};
use crate::judge::checker;
use crate::judge::deal::Dealt;
use crate::judge::evidence::Evidence;

pub struct Ending<'a> {
    pub world: &'a World,
    pub service: &'a Service,
    pub story: Story,
    pub aftermath: Aftermath,
    /// The games that were held for a loss, and were then forced to settle.
    pub held: BTreeSet<String>,
    pub violations: Vec<String>,
}

impl Ending<'_> {
    /// Waits until the workers have finished everything, and judges it.
    pub async fn finish(&mut self) -> Evidence {
        self.settle_all().await;
        let games = self.service.games.borrow().clone();
        self.wait_until_proved().await;
        // While results are lost, a history cannot be right.
        if self.story != Story::Ordinary {
            self.service.final_entries.take();
        }
        let mut boards = BTreeMap::new();
        let has_board = |id: &&String| !self.is_excused(id) && !self.has_lost_its_board(id);
        for id in games.keys().filter(has_board) {
            boards.insert(
                id.clone(),
                self.service.ask("board", &json!({"game": id})).await,
            );
            if self.story != Story::Expiry {
                let history = self
                    .service
                    .ask("history", &json!({"game": id, "all": true}))
                    .await;
                self.service.note_entries(id, &history["guesses"]);
            }
        }
        // Again, as a copy of a guess that was delayed may arrive at any time.
        self.wait_until_proved().await;

        let all = |stream| stored::all(self.world, stream);
        let outcomes = |stream| archives::outcomes(self.world, stream);
        let mut evidence = Evidence {
            confirmed: self.service.confirmed.take(),
            games: self.service.games.borrow().clone(),
            guesses: all(Stream::Guesses),
            results: [outcomes(Stream::Results), outcomes(Stream::Sealed)].concat(),
            rejections: outcomes(Stream::Rejected),
            settlements: all(Stream::Settlements),
            boards,
            final_entries: self.service.final_entries.take(),
        };
        self.check_holds();
        self.check_payments();
        if self.story == Story::Ordinary {
            self.violations.extend(checker::check(&evidence));
            return evidence;
        }
        let excused = self.excuse(&mut evidence);
        self.violations
            .extend(checker::check_except(&evidence, &excused));
        evidence
    }

    pub async fn settle_all(&mut self) {
        let games = self.service.games.borrow().clone();
        for game in games.values() {
            if !self.aftermath.forgotten.contains(game.id()) {
                self.see_settled(game).await;
            }
        }
    }

    async fn see_settled(&mut self, game: &Dealt) {
        let id = game.id();
        let has_clock = !stored::record(self.world, id)["course"]["closes_at"].is_null();
        if game.closed_between.is_none() && game.ends_at().is_none() && !has_clock {
            self.service.close(&game.definition).await;
        }
        while stored::body(self.world, Stream::Settlements, id).is_null() {
            let record = stored::record(self.world, id);
            let rulings = &record["rulings"];
            let is_held = rulings["hold"]["may_pass"] == false;
            if is_held {
                self.held.insert(id.to_owned());
            }
            let awaits_review = rulings["examined"] == true && rulings["reviewed"] != true;
            if is_held || awaits_review {
                self.service
                    .ask("game.settle", &json!({"game": id, "force": is_held}))
                    .await;
            }
            wait(50).await;
        }
        let settlement = stored::body(self.world, Stream::Settlements, id);
        if settlement["incomplete"] == true && !settlement["void"].is_null() {
            // A game that pays nobody is marked where another would be held.
            self.held.insert(id.to_owned());
        }
        let is_reviewed = stored::record(self.world, id)["rulings"]["reviewed"] == true;
        if game.definition["review"] == true && !is_reviewed && !self.is_excused(id) {
            self.report("mispaid", format!("game {id} was paid with no review"));
        }
    }

    /// Until every guess is acknowledged, and the workers' proof has caught up with the streams.
    async fn wait_until_proved(&self) {
        let is_proved = || {
            let checkpoint = &stored::ledger(self.world)["checkpoints"][0];
            let has_seen = |stream: Stream| {
                let seen = &checkpoint["streams"][stream as usize]["end"]["sequence"];
                *seen == stored::position(self.world, stream)
            };
            checkpoint["through"] == stored::position(self.world, Stream::Guesses)
                && checkpoint["doubts"] == json!([])
                && [Stream::Results, Stream::Sealed, Stream::Rejected]
                    .into_iter()
                    .all(has_seen)
        };
        while !(is_proved() && self.world.lock().server.is_drained(CONSUMER)) {
            wait(50).await;
        }
    }

    fn check_holds(&mut self) {
        let Aftermath {
            may_be_held,
            must_be_held,
            forgotten,
            ..
        } = &self.aftermath;
        let mut wrong = Vec::new();
        for id in self
            .held
            .difference(may_be_held)
            .filter(|_| self.story != Story::Expiry)
        {
            wrong.push(("wrong", format!("game {id} was held, and had lost nothing")));
        }
        for id in must_be_held
            .difference(&self.held)
            .filter(|id| !forgotten.contains(*id))
        {
            wrong.push(("mispaid", format!("game {id} was not held")));
        }
        let losses = &stored::ledger(self.world)["losses"];
        if self.story == Story::Ordinary && *losses != json!({}) {
            wrong.push((
                "lost",
                format!("the workers report {losses}, with no power loss"),
            ));
        }
        for (kind, what) in wrong {
            self.report(kind, what);
        }
    }

    fn check_payments(&mut self) {
        let sent = self.world.lock().server.sent_to_payments.clone();
        let mut first = BTreeMap::new();
        for settlement in &sent {
            let game = game_of(settlement);
            let is_another = *first.entry(game).or_insert(&settlement.body) != &settlement.body;
            if is_another && !self.aftermath.paid_without_trace.contains(game) {
                self.report(
                    "mispaid",
                    format!("game {game} has had two different settlements"),
                );
            }
        }
    }

    fn report(&mut self, kind: &str, what: String) {
        self.violations.push(format!("{kind}: {what}"));
    }
}

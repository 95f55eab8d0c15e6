//! Brings a run to its end, as an operator would, and gathers what it has left.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use scoring_client::Stream;
use scoring_referee::Input;
use serde_json::{Value, json};

use super::faults::{wait, wait_until};
use super::lost_log::LostLog;
use super::stories::{Stage, Story};
use super::{chores, stored};
use crate::judge::evidence::Evidence;
use crate::{books, log};

/// How many seconds the chores get, once all else is done. They need about three times `ON_DISK_AFTER`.
const CHORES_PATIENCE: u64 = 60;

impl Stage<'_> {
    pub async fn settle_all(&self) {
        let calm_at = self.world.lock().calm_at;
        wait_until(|| self.world.lock().now() > calm_at).await;
        let games = self.service.games.borrow().clone();
        for id in games.keys() {
            self.see_settled(id).await;
        }
    }

    /// Waits until the workers have finished everything.
    pub async fn finish(&self, lost: &LostLog, random: &mut Rng) -> Evidence {
        let games = self.service.games.borrow().clone();
        self.wait_until_checkpointed().await;
        if self.plot.has_chores {
            self.wait_for_chores(&lost.beyond_the_log).await;
        }
        // The answers then come from the books, and not from what a worker has had all along.
        if random.u8(..4) > 0 {
            self.faults.fleet.kill_all();
        }
        self.check_list().await;
        let mut boards = BTreeMap::new();
        for id in games.keys() {
            boards.insert(id.clone(), self.read_game(id).await);
        }
        for (game, id) in &lost.journalled {
            self.check_still_counts(game, id).await;
        }
        let all = |stream| stored::all(self.world, stream);
        Evidence {
            confirmed: self.service.confirmed.take(),
            games,
            guesses: all(Stream::Guesses),
            results: all(Stream::Results),
            rejections: all(Stream::Rejected),
            settlements: all(Stream::Settlements),
            boards,
            final_entries: self.service.answers.final_entries.take(),
        }
    }

    /// A game with a deadline is left to reach that.
    async fn see_settled(&self, id: &str) {
        loop {
            let view = self.service.ask("game.get", &json!({"game": id})).await;
            let has_deadline = !view["ends_at"].is_null() || !view["closes_at"].is_null();
            match view["state"].as_str() {
                Some("settled") => return,
                Some("open") if !has_deadline => self.service.close(id).await,
                Some("closing") => {
                    let request = json!({"game": id, "force": view["held"]["code"] != "review"});
                    self.service.ask("game.settle", &request).await;
                }
                _ => wait(100).await,
            }
        }
    }

    /// Until a checkpoint says that all of the log is decided, and has its outputs.
    pub async fn wait_until_checkpointed(&self) {
        let js = &self.service.js;
        // Only a referee that has come since the last fault can have decided this.
        let end = log::append(js, &Input::Tick).await.unwrap();
        loop {
            wait(250).await;
            let newest = books::newest(js).await.unwrap();
            let Some(newest) = newest.map(|saved| saved.checkpoint) else {
                continue;
            };
            if newest.head.log.sequence >= end && newest.mark.floor >= newest.head.sequence {
                return;
            }
        }
    }

    async fn wait_for_chores(&self, excused: &BTreeSet<String>) {
        for _ in 0..CHORES_PATIENCE / 4 {
            if chores::still_to_remove(self.world, excused).is_none() {
                return;
            }
            wait(4000).await;
        }
        if let Some(message) = chores::still_to_remove(self.world, excused) {
            self.service.report(format!("{message} is never removed"));
        }
    }

    /// A list's views do not come from the games' books, and must agree with those.
    async fn check_list(&self) {
        let list = self.service.ask("game.list", &json!({})).await;
        for listed in list["games"].as_array().unwrap() {
            let request = json!({"game": listed["id"]});
            let view = self.service.ask("game.get", &request).await;
            // Its results may have expired just now.
            let has_moved_on = self.plot.story == Story::Expiry && view["forgotten"] == true;
            if view != *listed && !has_moved_on {
                self.service.report(format!("{view} is listed as {listed}"));
            }
        }
    }

    /// Notes a game's history, and returns its board.
    async fn read_game(&self, id: &str) -> Value {
        let request = json!({"game": id, "all": true, "limit": 1000});
        let history = self.service.ask("history", &request).await;
        self.service.answers.note_history(id, &history);
        self.service.ask("board", &json!({"game": id})).await
    }

    async fn check_still_counts(&self, game: &str, id: &str) {
        let request = json!({"game": game, "id": id});
        let result = self.service.ask("result", &request).await;
        // A game that is forgotten drops its guesses, and one that is replayed has only the log's.
        let may_be_gone = self.plot.forgets || self.faults.has_troubled_books.get();
        if !result["error"].is_null() && !may_be_gone {
            let what = format!("{request} is in the journal, and gets {result}");
            self.service.report(what);
        }
    }
}

//! What the service's players do: they guess, and look at their games.

use fastrand::Rng;
use futures_util::future::join_all;
use scoring_client::Stream;
use serde_json::{Value, json};

use super::Service;
use crate::simulation::stored;

/// Enough for results to be stored in batches.
const RUSH: usize = 60;

/// Enough for the log to be read through a consumer, where a few messages are read with gets.
const FLOOD: usize = 300;

impl Service {
    pub fn write_burst(&self, random: &mut Rng) -> Vec<String> {
        let mut writer = self.writer.borrow_mut();
        let games = self.games.borrow();
        let newest = Some(&games.values().next_back().unwrap().definition);
        // One burst in 2,000 is a flood, and 15 are rushes.
        match random.u16(..2000) {
            0 => (0..FLOOD).map(|_| writer.next(&games)).collect(),
            1..16 => (0..RUSH).map(|_| writer.next_for(newest)).collect(),
            16..1000 => vec![writer.next_for(newest)],
            _ => (0..random.u8(1..=2)).map(|_| writer.next(&games)).collect(),
        }
    }

    pub(super) async fn send_burst(&self, mut random: Rng) {
        let burst = self.write_burst(&mut random);
        if burst.len() <= RUSH && random.bool() {
            join_all(burst.into_iter().map(|guess| self.call_guess(guess))).await;
        } else {
            join_all(burst.into_iter().map(|guess| self.publish(guess))).await;
        }
    }

    pub async fn call_guess(&self, guess: String) {
        let power_losses = self.world.lock().power_losses;
        let entry = self.ask("guess", &guess).await;
        let sent: Value = serde_json::from_str(&guess).unwrap_or_default();
        self.answers.calls.borrow_mut().push((guess, entry.clone()));
        if !entry["error"].is_null() {
            return;
        }
        if (&entry["id"], &entry["guess"]) != (&sent["id"], &sent["guess"]) {
            self.report(format!("{sent} got another's entry, {entry}"));
        }
        let id = sent["id"].as_str().unwrap();
        let Some(game) = sent["game"].as_str() else {
            let subject = format!("scoring.results._.{id}");
            if self.world.lock().server.history(&subject).is_empty() {
                self.report(format!("{sent} was answered before its result was stored"));
            }
            return;
        };
        self.check_seal(game, &entry);
        self.answers.note_entries(game, &json!([entry]));
        let request = json!({"game": game, "id": id});
        let is_there = |result: &Value| result["error"].is_null();
        self.read_back("result", request, power_losses, is_there)
            .await;
    }

    /// Any worker's answer must show what another has just confirmed. That does not hold if there
    /// have been more `power_losses` since that was asked for.
    pub(super) async fn read_back(
        &self,
        endpoint: &str,
        request: Value,
        power_losses: u32,
        shows_it: impl Fn(&Value) -> bool,
    ) {
        let answer = self.ask(endpoint, &request).await;
        let is_forgotten = answer.to_string().contains("have been removed");
        if !shows_it(&answer) && !is_forgotten && power_losses == self.world.lock().power_losses {
            self.report(format!("{endpoint} of {request} is stale: {answer}"));
        }
    }

    /// Asks what players would, of one of the latest games.
    pub(super) async fn look_at_a_game(&self, mut random: Rng) {
        let game = self.recent_game(&mut random);
        let (endpoint, request) = match random.u8(..6) {
            0 => ("history", json!({"game": game, "player": "p0"})),
            1 => ("result", json!({"game": game, "id": "solution"})),
            2 => ("game.list", json!({})),
            3 => (
                "history",
                json!({"game": game, "all": true, "order": "newest"}),
            ),
            _ => ("board", json!({"game": game})),
        };
        let Ok(reply) = self.try_call(endpoint, &request).await else {
            return;
        };
        let answer: Value = serde_json::from_slice(&reply.payload).unwrap();

        self.check_seal(&game, &answer);
        self.answers.note_entries(&game, &answer["guesses"]);
        if endpoint == "board" && answer["state"] == "settled" {
            if !self.has_been_paid(&game) {
                self.report(format!(
                    "game {game} is shown as settled before that is stored"
                ));
            }
            self.answers.final_boards.borrow_mut().push(answer);
        }
    }

    fn check_seal(&self, game: &str, answer: &Value) {
        let is_blind = self.games.borrow()[game].definition["type"] == "blind";
        let text = answer.to_string();
        let shows_scores = text.contains("\"percentage\"") || text.contains("\"score\"");
        if shows_scores && is_blind && !self.has_been_decided(game) {
            self.report(format!("blind game {game} was opened early: {answer}"));
        }
    }

    fn has_been_paid(&self, game: &str) -> bool {
        let settlements = stored::ever(&self.world, Stream::Settlements);
        settlements.iter().any(|it| stored::game_of(it) == game)
    }

    /// Whether its settlement has been fixed, though that may not be stored yet.
    fn has_been_decided(&self, game: &str) -> bool {
        let entries = stored::entries(&stored::ever(&self.world, Stream::Journal));
        let mut settlements = entries.iter().flat_map(|entry| &entry.settlements);
        settlements.any(|settlement| settlement.game.as_str() == game)
    }
}

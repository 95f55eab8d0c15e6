//! The life of one of the service's games.

use fastrand::Rng;
use scoring_client::Stream;
use serde_json::{Value, json};

use super::super::faults::wait;
use super::super::nats::messages::clock;
use super::super::stored;
use super::Service;
use crate::judge::deal::{self, Dealt};
use crate::judge::replay;

impl Service {
    /// A game is closed, or runs into its deadline, or has the two race each other.
    pub(super) async fn host_game(&self, number: u64, mut random: Rng) {
        let length = random.u64(200..2500);
        let has_deadline = random.bool() && self.sets_deadlines.get();
        let ends_at = has_deadline.then(|| clock(self.world.lock().now() + length, 0));
        let mut game = deal::definition(number, ends_at, &mut random);
        if random.u8(..8) == 0 {
            game["review"] = json!(true);
        }
        let starts_at = clock(self.world.lock().now() + random.u64(..length / 2), 0);
        let starts_at = self.sets_deadlines.get().then_some(starts_at);
        deal::add_settings(&mut game, starts_at, &mut random);
        if game["rules"].is_null() && random.u8(..4) == 0 {
            game["keyboard"] = json!(["A", "B", "C", "D", "E", "F", "G", "H"]);
        }
        let game = self.create(&game).await;

        let funds = self.fund_around(&game, length, random.fork());
        tokio::join!(self.see_through(&game, length, random), funds);
    }

    /// Some of these race the game's end.
    async fn fund_around(&self, game: &Value, length: u64, mut random: Rng) {
        let id = game["id"].as_str().unwrap();
        wait(length.saturating_sub(400)).await;
        for _ in 0..random.u8(..4) {
            wait(random.u64(..300)).await;
            self.fund(id, &mut random).await;
        }
    }

    pub async fn fund(&self, id: &str, random: &mut Rng) {
        let request = deal::fund(id, random);
        let reply = self.ask("game.fund", &request).await;
        let mut games = self.games.borrow_mut();
        if !games.get_mut(id).unwrap().note_fund(&request, &reply) {
            self.report(format!("{request} got {reply}"));
        }
    }

    async fn see_through(&self, game: &Value, length: u64, mut random: Rng) {
        let has_deadline = !game["ends_at"].is_null() || !game["duration"].is_null();
        let id = game["id"].as_str().unwrap();
        wait(length - random.u64(..200)).await;
        if random.u8(..8) == 0 {
            self.rule_on(game, &mut random).await;
        }
        match random.u8(..6) {
            _ if !has_deadline => self.close(id).await,
            0 | 1 => self.close(id).await,
            2 => {
                wait(1000).await;
                self.close(id).await;
            }
            _ => {}
        }
        // Somebody finds the secret just in time, or just too late.
        if random.bool() {
            wait(random.u64(..600)).await;
            self.solve(game).await;
        }
        // This races the settlement.
        if random.u8(..3) == 0 {
            wait(random.u64(..300)).await;
            self.rule_on(game, &mut random).await;
        }
    }

    /// Opens a game that stays open until somebody else closes it.
    pub async fn open_game(&self, random: &mut Rng) {
        let number = self.games.borrow().len() as u64;
        self.create(&deal::definition(number, None, random)).await;
    }

    /// Cancels the game, or disqualifies one of its players.
    async fn rule_on(&self, game: &Value, random: &mut Rng) {
        let id = game["id"].as_str().unwrap();
        let player = random
            .choice([None, Some("solver"), Some("p0"), Some("p1")])
            .unwrap();
        let view = match player {
            None => self.end(id, "game.cancel").await,
            Some(player) => {
                self.ask("game.disqualify", &json!({"game": id, "player": player}))
                    .await
            }
        };
        if view["error"]["code"] == "game_settled" {
            return;
        }
        let mut games = self.games.borrow_mut();
        let game = games.get_mut(id).unwrap();
        match player {
            None => game.is_cancelled = true,
            Some(player) => drop(game.disqualified.insert(player.to_owned())),
        }
    }

    pub async fn solve(&self, game: &Value) {
        let guess = json!({
            "id": "solution", "game": game["id"], "player": "solver", "guess": game["secret"],
        });
        self.publish(guess.to_string()).await;
    }

    /// A game with a keyboard has its secret drawn. Returns the definition with the secret.
    pub async fn create(&self, definition: &Value) -> Value {
        let id = definition["id"].as_str().unwrap();
        // It is listed before it exists, so that some guesses race its creation.
        let game = Dealt::new(definition.clone(), u64::MAX);
        self.games.borrow_mut().insert(id.to_owned(), game);

        let mut request = definition.clone();
        if !request["keyboard"].is_null() {
            request["secret"] = Value::Null;
        }
        let earliest = self.last_confirmed();
        let view = self.ask("game.create", &request).await;
        let start = view["start_sequence"].as_u64();
        if !start.is_some_and(|start| (earliest..=self.position()).contains(&start)) {
            self.report(format!("creating {id} after guess {earliest} gave {view}"));
        }
        let mut games = self.games.borrow_mut();
        let game = games.get_mut(id).unwrap();
        game.start = start.unwrap_or(earliest);
        if let (Value::Null, Some(start)) = (&request["secret"], start) {
            let create = &stored::all(&self.world, Stream::Guesses)[start as usize - 1];
            let drawn = &replay::input(create).unwrap()["command"]["create"][1];
            game.definition["secret"] = drawn["secret"].clone();
        }
        game.definition.clone()
    }

    pub async fn close(&self, id: &str) {
        self.end(id, "game.close").await;
    }

    /// Sends a request that ends a game.
    async fn end(&self, id: &str, endpoint: &str) -> Value {
        let earliest = self.last_confirmed();
        let power_losses = self.world.lock().power_losses;
        let view = self.ask(endpoint, &json!({"game": id})).await;
        if view["error"]["code"] == "game_settled" {
            return view;
        }
        if view["state"] != "closing" && view["state"] != "settled" {
            self.report(format!("{endpoint} of {id} gave {view}"));
        }
        let between = (earliest, self.position());
        let note = |game: &mut Dealt| game.closed_between = game.closed_between.or(Some(between));
        note(self.games.borrow_mut().get_mut(id).unwrap());
        let has_ended = |view: &Value| view["state"] == "closing" || view["state"] == "settled";
        self.read_back("game.get", json!({"game": id}), power_losses, has_ended)
            .await;
        view
    }
}

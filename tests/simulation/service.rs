//! A game service: it hosts games, sends guesses and asks for boards, and sends each again until it
//! is answered.

mod hosting;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::service::NATS_SERVICE_ERROR_CODE;
use async_nats::{HeaderMap, Message, Request, RequestErrorKind};
use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use scoring_client::Stream;
use scoring_client::jetstream::Requester;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::faults::wait;
use super::nats::link::World;
use super::nats::messages::Millis;
use super::stored;
use crate::broker::link::JetStream;
use crate::broker::pull;
use crate::judge::deal::{self, Games};
use crate::judge::evidence::Confirmed;
use crate::judge::writer::Writer;

/// How long it waits for a worker before it asks another.
const PATIENCE: Duration = Duration::from_secs(1);

/// Enough for one game's results to be read through a temporary consumer.
const RUSH: usize = 60;

/// Enough for a worker to turn to its key filter.
const FLOOD: usize = 300;

pub struct Service {
    world: World,
    pub js: JetStream,
    writer: RefCell<Writer>,
    /// Under a horizon, a worker whose clock is wrong may refuse a deadline.
    pub sets_deadlines: Cell<bool>,
    pub confirmed: RefCell<Confirmed>,
    pub games: RefCell<Games>,
    /// The boards that said that they were final.
    pub final_boards: RefCell<Vec<Value>>,
    /// The entries that said that they were final, by game.
    pub final_entries: RefCell<BTreeMap<String, Vec<Value>>>,
    /// Promises that an answer broke, in the checker's form.
    pub violations: RefCell<Vec<String>>,
}

impl Service {
    pub fn new(world: &World, random: Rng) -> Self {
        let machine = world.lock().add_machine("service".to_owned());
        Self {
            world: world.clone(),
            js: world.connect(machine).0,
            writer: Writer::new(random).into(),
            sets_deadlines: Cell::new(true),
            confirmed: RefCell::default(),
            games: RefCell::default(),
            final_boards: RefCell::default(),
            final_entries: RefCell::default(),
            violations: RefCell::default(),
        }
    }

    /// Plays one game with no faults about, which shows that the workers have set everything up.
    pub async fn warm_up(&self, random: &mut Rng) {
        let game = deal::definition(0, None, random);
        self.create(&game).await;
        self.solve(&game).await;
        self.close(&game).await;
    }

    /// Starts nothing after `until`, and returns once every game is closed or has a deadline.
    pub async fn play(&self, until: Instant, mut random: Rng) {
        let mut number = self.games.borrow().len() as u64 - 1;
        let games = every(1500, until, random.fork(), |random| {
            number += 1;
            self.host_game(number, random.fork())
        });
        let guesses = every(200, until, random.fork(), |random| {
            let burst = self.write_burst(random);
            let by_call = burst.len() <= RUSH && random.u8(..4) == 0;
            join_all(
                burst
                    .into_iter()
                    .map(move |guess| self.send(guess, by_call)),
            )
        });
        let questions = every(800, until, random.fork(), |random| {
            self.look_at_a_game(random.fork())
        });
        tokio::join!(games, guesses, questions);
    }

    pub async fn ask(&self, endpoint: &str, body: &Value) -> Value {
        serde_json::from_slice(&self.call(endpoint, body).await.payload).unwrap()
    }

    /// Calls the workers' API until it gives an answer that is not "ask again".
    pub async fn call(&self, endpoint: &str, body: &(impl ToString + ?Sized)) -> Message {
        loop {
            if let Ok(reply) = self.try_call(endpoint, body).await
                && pull::header(&reply, NATS_SERVICE_ERROR_CODE) != Some("503")
            {
                return reply;
            }
            wait(100).await;
        }
    }

    pub async fn try_call(
        &self,
        endpoint: &str,
        body: &(impl ToString + ?Sized),
    ) -> Result<Message, RequestErrorKind> {
        let request = Request::new()
            .payload(body.to_string().into())
            .timeout(Some(PATIENCE));
        let subject = self.js.names().api(endpoint).into();
        self.js.nats().round_trip(subject, request).await
    }

    pub fn write_burst(&self, random: &mut Rng) -> Vec<String> {
        let mut writer = self.writer.borrow_mut();
        let games = self.games.borrow();
        let newest = Some(&games.values().next_back().unwrap().definition);
        // One burst in 2,000 is a flood, and 15 are rushes.
        match random.u16(..2000) {
            0 => {
                let stray = |_| {
                    let game = format!("none-{}", random.u32(..));
                    json!({"id": "g", "game": game, "player": "p0", "guess": ["A"]}).to_string()
                };
                (0..FLOOD).map(stray).collect()
            }
            1..16 => (0..RUSH).map(|_| writer.next_for(newest)).collect(),
            16..1000 => vec![writer.next_for(newest)],
            _ => (0..random.u8(1..=2)).map(|_| writer.next(&games)).collect(),
        }
    }

    async fn send(&self, guess: String, by_call: bool) {
        if !by_call {
            return self.publish(guess).await;
        }
        let reply = self.call("guess", &guess).await;
        let entry: Value = serde_json::from_slice(&reply.payload).unwrap();
        let stream = stored::all(&self.world, Stream::Guesses);
        let Some(copy) = stream.iter().find(|copy| copy.body == guess.as_bytes()) else {
            return self.report(format!("{guess} got {entry}, and is not on the stream"));
        };
        let sent: Value = serde_json::from_str(&guess).unwrap_or_default();
        if entry["error"].is_null()
            && (&entry["id"], &entry["guess"]) != (&sent["id"], &sent["guess"])
        {
            self.report(format!("{guess} got another's entry, {entry}"));
        }
        if let Some(game) = sent["game"].as_str() {
            self.check_seal(game, &entry);
            self.note_entries(game, &json!([entry]));
        }
        self.confirmed.borrow_mut().insert(copy.sequence, guess);
    }

    pub fn note_entries(&self, game: &str, entries: &Value) {
        let entries = entries.as_array().into_iter().flatten();
        let mut noted = self.final_entries.borrow_mut();
        let of_game = noted.entry(game.to_owned()).or_default();
        of_game.extend(entries.filter(|entry| entry["final"] == true).cloned());
    }

    fn check_seal(&self, game: &str, answer: &Value) {
        let games = self.games.borrow();
        let is_blind = games
            .get(game)
            .is_some_and(|it| it.definition["type"] == "blind");
        let text = answer.to_string();
        let shows_scores = text.contains("\"percentage\"") || text.contains("\"score\"");
        if shows_scores && is_blind && !self.has_settled(game) {
            self.report(format!("blind game {game} was opened early: {answer}"));
        }
    }

    pub async fn publish(&self, guess: String) {
        let subject = self.js.names().root(Stream::Guesses);
        loop {
            let body = guess.clone().into();
            match self
                .js
                .publish(Stream::Guesses, subject.into(), HeaderMap::new(), body)
                .await
            {
                Ok(sequence) => {
                    self.confirmed.borrow_mut().insert(sequence, guess);
                    return;
                }
                Err(_) => wait(100).await,
            }
        }
    }

    /// Asks what players would, of one of the latest games.
    async fn look_at_a_game(&self, mut random: Rng) {
        let Some(game) = self
            .games
            .borrow()
            .values()
            .rev()
            .nth(random.usize(..3))
            .cloned()
        else {
            return;
        };
        let (endpoint, request) = match random.u8(..6) {
            0 => ("history", json!({"game": game.id(), "player": "p0"})),
            1 => ("result", json!({"game": game.id(), "id": "solution"})),
            2 => ("game.list", json!({})),
            3 => (
                "history",
                json!({"game": game.id(), "all": true, "order": "newest"}),
            ),
            _ => ("board", json!({"game": game.id()})),
        };
        // It gives up at a refusal, as a board that was lost may never come back.
        let Ok(reply) = self.try_call(endpoint, &request).await else {
            return;
        };
        let answer: Value = serde_json::from_slice(&reply.payload).unwrap();

        self.check_seal(game.id(), &answer);
        self.note_entries(game.id(), &answer["guesses"]);
        if endpoint == "board" && answer["state"] == "settled" {
            self.final_boards.borrow_mut().push(answer);
        }
    }

    pub fn has_settled(&self, game: &str) -> bool {
        let sent = &self.world.lock().server.sent_to_payments;
        sent.iter()
            .any(|settlement| settlement.subject.ends_with(game))
    }

    fn last_confirmed(&self) -> u64 {
        self.confirmed
            .borrow()
            .keys()
            .next_back()
            .copied()
            .unwrap_or(0)
    }

    /// Where the guess stream truly is.
    fn position(&self) -> u64 {
        let stream = self.js.names().stream(Stream::Guesses);
        self.world.lock().server.position(stream)
    }

    pub fn report(&self, what: String) {
        self.violations.borrow_mut().push(format!("wrong: {what}"));
    }
}

/// Starts a task at random intervals of up to `longest`, and returns when all of them have ended.
async fn every<F: Future>(
    longest: Millis,
    until: Instant,
    mut random: Rng,
    mut start: impl FnMut(&mut Rng) -> F,
) {
    let mut running = FuturesUnordered::new();
    while Instant::now() < until {
        running.push(start(&mut random));
        let mut pause = std::pin::pin!(wait(random.u64(..longest)));
        loop {
            tokio::select! {
                biased;
                Some(_) = running.next() => {}
                () = &mut pause => break,
            }
        }
    }
    while running.next().await.is_some() {}
}

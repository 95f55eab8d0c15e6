//! A game service: it hosts games, sends guesses and asks for boards, and sends each again until it
//! is answered.

mod answers;
mod hosting;
mod playing;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use async_nats::service::NATS_SERVICE_ERROR_CODE;
use async_nats::{HeaderMap, Message, Request, RequestErrorKind};
use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::Stream;
use scoring_client::jetstream::Requester;
use scoring_referee::{Command, Input};
use serde_json::Value;
use tokio::time::Instant;

use self::answers::Answers;
use super::faults::wait;
use super::nats::link::World;
use super::nats::messages::Millis;
use super::stored;
use crate::broker::link::JetStream;
use crate::broker::pull;
use crate::judge::deal::{self, Games};
use crate::judge::evidence::Confirmed;
use crate::judge::replay::Replay;
use crate::judge::writer::Writer;
use crate::log;

/// How long it waits for a worker before it asks another.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Service {
    world: World,
    pub js: JetStream,
    writer: RefCell<Writer>,
    /// Under a horizon, a worker whose clock is wrong may refuse a deadline.
    pub sets_deadlines: Cell<bool>,
    pub confirmed: RefCell<Confirmed>,
    pub games: RefCell<Games>,
    pub answers: Answers,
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
            answers: Answers::default(),
            violations: RefCell::default(),
        }
    }

    /// Plays one game with no faults about, which shows that the workers have set everything up.
    pub async fn warm_up(&self, random: &mut Rng) {
        let game = deal::definition(0, None, random);
        self.create(&game).await;
        self.solve(&game).await;
        self.close(game["id"].as_str().unwrap()).await;
    }

    /// Starts nothing after `until`, and returns once every game is closed or has a deadline.
    pub async fn play(&self, until: Instant, mut random: Rng) {
        let mut number = self.games.borrow().len() as u64 - 1;
        let games = every(1500, until, random.fork(), |random| {
            number += 1;
            self.host_game(number, random.fork())
        });
        let guesses = every(200, until, random.fork(), |random| {
            self.send_burst(random.fork())
        });
        let questions = every(800, until, random.fork(), |random| {
            self.look_at_a_game(random.fork())
        });
        tokio::join!(games, guesses, questions);
    }

    /// Has about one game's worth of play.
    pub async fn play_briefly(&self, random: &mut Rng) {
        let until = Instant::now() + Duration::from_secs(1);
        self.play(until, random.fork()).await;
    }

    pub async fn ask(&self, endpoint: &str, body: &impl ToString) -> Value {
        serde_json::from_slice(&self.call(endpoint, body).await.payload).unwrap()
    }

    /// Calls the workers' API until it gives an answer that is not "ask again".
    pub async fn call(&self, endpoint: &str, body: &(impl ToString + ?Sized)) -> Message {
        loop {
            if let Ok(reply) = self.try_call(endpoint, body).await {
                match pull::header(&reply, NATS_SERVICE_ERROR_CODE) {
                    Some("503") => {}
                    Some("500") => self.have_repaired(&body.to_string(), &reply).await,
                    _ => return reply,
                }
            }
            wait(100).await;
        }
    }

    pub async fn try_call(
        &self,
        endpoint: &str,
        body: &(impl ToString + ?Sized),
    ) -> Result<Message, RequestErrorKind> {
        self.call_within(PATIENCE, endpoint, body).await
    }

    pub async fn call_within(
        &self,
        patience: Duration,
        endpoint: &str,
        body: &(impl ToString + ?Sized),
    ) -> Result<Message, RequestErrorKind> {
        let request = Request::new()
            .payload(body.to_string().into())
            .timeout(Some(patience));
        let subject = self.js.names().api(endpoint).into();
        self.js.nats().round_trip(subject, request).await
    }

    /// A damaged book is found by whoever reads it. Unless that is the referee, it takes an operator.
    async fn have_repaired(&self, request: &str, reply: &Message) {
        if String::from_utf8_lossy(&reply.payload).contains("is damaged")
            && !String::from_utf8_lossy(&reply.payload).contains("set aside")
        {
            let request: Value = serde_json::from_str(request).unwrap();
            let game = request["game"].as_str().or(request["id"].as_str());
            self.append(Command::Replay(game.unwrap().parse().unwrap()))
                .await;
        }
    }

    /// Appends a command that has no endpoint, as an operator does.
    pub async fn append(&self, command: Command) {
        let input = Input::Command(command);
        while log::append(&self.js, &input).await.is_err() {
            wait(100).await;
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

    pub fn recent_game(&self, random: &mut Rng) -> String {
        let games = self.games.borrow();
        let recent = Vec::from_iter(games.keys().rev().take(3));
        random.choice(recent).unwrap().clone()
    }

    /// Forgets what the log has lost. It now ends at `kept_through`, and replays as `kept`.
    pub fn keep_to(&self, kept: &Replay, kept_through: u64) {
        self.confirmed.borrow_mut().split_off(&(kept_through + 1));
        self.answers.clear();
        let nothing = Default::default();
        for (id, dealt) in self.games.borrow_mut().iter_mut() {
            let game = kept.games.get(id).unwrap_or(&nothing);
            dealt
                .closed_between
                .take_if(|(_, latest)| *latest > kept_through);
            dealt.funds.retain(|id, _| game.funds.contains_key(id));
            dealt
                .disqualified
                .retain(|it| game.disqualified.contains(it));
            dealt.is_cancelled &= game.is_settled && game.void().is_some();
        }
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
        stored::position(&self.world, Stream::Guesses)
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

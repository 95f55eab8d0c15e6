//! A game service that plays in rounds, and remembers all that it has sent and has been paid.
//!
//! Unlike `load`, it can carry on after the broker has lost guesses or games.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::replay::{Game, Guess, POOL, SECRET};
use crate::support::{Bus, Stored};

const GUESSES_PER_ROUND: usize = 40;

pub struct Service {
    random: Rng,
    pub games: Vec<Game>,
    /// The log's guesses, as nobody else publishes any.
    pub guesses: Vec<Guess>,
    /// These two as they were before a loss. A game may have been decided on those.
    games_before_loss: Vec<Game>,
    guesses_before_loss: Vec<Guess>,
    /// Each game's first settlement.
    pub paid: BTreeMap<String, Vec<u8>>,
}

impl Service {
    pub fn new(random: Rng) -> Self {
        Self {
            random,
            games: Vec::new(),
            guesses: Vec::new(),
            games_before_loss: Vec::new(),
            guesses_before_loss: Vec::new(),
            paid: BTreeMap::new(),
        }
    }

    async fn create(&mut self, bus: &Bus) {
        let number = self.games.len();
        let (id, kind) = (
            format!("G{number:03}"),
            ["golden", "blind", "classic"][number % 3],
        );
        let definition = json!({"id": id, "type": kind, "secret": SECRET, "pool": POOL});
        let view = bus.ask("game.create", definition).await;
        assert_eq!(view["state"], "open", "{view}");
        self.games.push(Game {
            id,
            kind,
            closed_after: None,
        });
    }

    /// Publishes guesses for these games, among them retries.
    pub async fn play(&mut self, bus: &Bus, games: &[usize], count: usize) {
        let first = self.guesses.len();
        for _ in 0..count {
            let guess = match self.random.choice(&self.guesses[first..]) {
                Some(retry) if self.random.u8(..10) == 0 => retry.clone(),
                _ => {
                    let game = *self.random.choice(games).unwrap();
                    self.new_guess(game)
                }
            };
            self.guesses.push(guess);
        }
        bus.publish_all(self.guesses[first..].iter().map(Guess::message))
            .await;
    }

    /// It is never perfect, as it lacks an A.
    fn new_guess(&mut self, game: usize) -> Guess {
        let mut symbols = ['B', 'C', 'D', 'E', 'F', 'G', 'H'];
        self.random.shuffle(&mut symbols);
        Guess {
            game: self.games[game].id.clone(),
            id: self.guesses_before_loss.len() + self.guesses.len(),
            player: format!("p{}", self.random.u8(..8)),
            code: symbols[..SECRET.len()].iter().collect(),
        }
    }

    /// Closes a game, if it is open, and returns what has become of it.
    async fn close(&mut self, bus: &Bus, game: usize) -> Fate {
        let game = &mut self.games[game];
        game.closed_after.get_or_insert(self.guesses.len());
        let view = bus.ask("game.close", json!({"game": game.id})).await;
        if view["error"]["code"] == "unknown_game" {
            return Fate::Forgotten;
        }
        if let Some(code) = view["held"]["code"].as_str() {
            return Fate::held(code);
        }
        bus.settlement(&game.id).await;
        Fate::Settled
    }

    /// Opens a game, plays the newest three, and closes the oldest of those.
    pub async fn round(&mut self, bus: &Bus) {
        self.create(bus).await;
        let newest = self.games.len() - 1;
        let played = Vec::from_iter(newest.saturating_sub(2)..=newest);
        self.play(bus, &played, GUESSES_PER_ROUND).await;
        if self.random.u8(..4) == 0 {
            let mut perfect = self.new_guess(newest);
            perfect.code = SECRET.to_owned();
            bus.publish(&perfect.message()).await;
            self.guesses.push(perfect);
        }
        if let Some(oldest) = newest.checked_sub(2) {
            self.close(bus, oldest).await;
        }
    }

    /// Notes that the log may have gone back.
    pub async fn note_loss(&mut self, bus: &Bus) {
        self.games_before_loss = self.games.clone();
        self.guesses_before_loss = self.guesses.clone();
        let log = bus.all("GUESSES").await;
        let count = |subject: &str| log.iter().filter(|it| it.subject == subject).count();
        self.guesses.truncate(count("scoring.guesses"));
        for game in &mut self.games {
            let closes = |it: &Stored| it.json()["input"]["command"]["close"] == game.id;
            if !log.iter().any(closes) {
                game.closed_after = None;
            }
        }
    }

    /// Requires every stored settlement to be right, and the same as any that its game had before.
    pub async fn check_settlements(&mut self, bus: &Bus) {
        let stored = bus.all("SETTLEMENTS").await;
        for settlement in &stored {
            let body = settlement.json();
            let game = self.games.iter().find(|game| body["game"] == game.id);
            let game = game.expect("a game that was created");
            let copies = stored.iter().filter(|it| it.subject == settlement.subject);
            assert_eq!(copies.count(), 1, "{} is settled twice", game.id);
            if let Some(first) = self.paid.get(&game.id) {
                let text = String::from_utf8_lossy(first);
                assert!(*first == settlement.body, "{text} has become {body}");
                continue;
            }
            let was_deserved =
                |it: &Game| it.id == game.id && it.deserves(&body, &self.guesses_before_loss);
            assert!(
                game.deserves(&body, &self.guesses)
                    || self.games_before_loss.iter().any(was_deserved),
                "mispaid: {body}"
            );
            self.paid.insert(game.id.clone(), settlement.body.clone());
        }
    }

    /// Closes every game, checks the settlements, and returns what has become of each game.
    pub async fn finish(&mut self, bus: &Bus) -> Vec<Fate> {
        let mut fates = Vec::new();
        for game in 0..self.games.len() {
            fates.push(self.close(bus, game).await);
        }
        bus.drained().await;
        self.check_settlements(bus).await;
        println!("{} guesses; {fates:?}", self.guesses.len());
        fates
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Settled,
    /// With the code of its hold.
    Held(String),
    /// Its creation is lost.
    Forgotten,
}

impl Fate {
    pub fn held(code: &str) -> Self {
        Self::Held(code.to_owned())
    }
}

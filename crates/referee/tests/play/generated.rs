//! Makes up a log from a seed: games of every kind, guesses good and bad, funds, rulings, and a
//! clock that sometimes goes back. It records what was sent, for the judge.

use fastrand::Rng;
use scoring_referee::Input;
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::judge::deal::{self, Dealt};
use crate::judge::evidence::Confirmed;
use crate::judge::writer::Writer;
use crate::log::{Log, answers, id};

const STEPS: usize = 400;

/// Commands go to this many of the newest games, as guesses do.
const NEWEST_GAMES: usize = 6;

pub struct GeneratedLog {
    pub log: Log,
    pub games: deal::Games,
    pub guesses: Confirmed,
    /// Snapshots of games' answers, taken at random points in the log.
    pub snapshots: Vec<Value>,
    random: Rng,
    writer: Writer,
    /// The latest that the clock has shown.
    latest: OffsetDateTime,
}

impl GeneratedLog {
    /// Every game has settled by the end.
    pub fn from_seed(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let log = Log::new();
        let mut generated = Self {
            latest: log.now,
            log,
            games: deal::Games::new(),
            guesses: Confirmed::new(),
            snapshots: Vec::new(),
            writer: Writer::new(random.fork()),
            random,
        };
        generated.create();
        for _ in 0..STEPS {
            generated.move_clock();
            generated.step();
        }
        for game in Vec::from_iter(generated.games.keys().cloned()) {
            generated.end("game.close", &game);
            assert_eq!(
                generated.log.send("game.settle", json!({"game": game})),
                "ok"
            );
        }
        generated
    }

    /// Stamps are whole tenths of a second, so that many fall exactly on a deadline.
    fn move_clock(&mut self) {
        let tenths = |count: i64| Duration::milliseconds(100 * count);
        if self.random.u8(..4) == 0 {
            self.latest += tenths(1);
        }
        let is_behind = self.random.u8(..20) == 0;
        self.log.now = self.latest - tenths(if is_behind { self.random.i64(1..9) } else { 0 });
    }

    fn step(&mut self) {
        let newest = self.games.keys().rev().take(NEWEST_GAMES);
        let game = self.random.choice(Vec::from_iter(newest)).unwrap().clone();
        match self.random.u8(..100) {
            0..3 => self.create(),
            3..6 => self.fund(&game),
            6..9 => self.disqualify(&game),
            9 => self.end("game.close", &game),
            10 if self.random.bool() => self.end("game.cancel", &game),
            11 => drop(self.log.send("game.settle", json!({"game": game}))),
            12 => drop(
                self.log
                    .send("game.create", self.games[&game].definition.clone()),
            ),
            13 => drop(self.log.append(Input::Tick)),
            14..20 => self
                .snapshots
                .push(answers(self.log.games.get(&id(&game)).unwrap())),
            _ => self.guess(),
        }
    }

    fn create(&mut self) {
        let random = &mut self.random;
        let ends_in = Duration::milliseconds(100 * random.i64(1..60));
        let ends_at = random.bool().then(|| self.latest + ends_in);
        let starts_at = self.latest + ends_in * random.i32(-1..2) / 2;
        let number = 4 * self.games.len() as u64 + random.u64(..4);
        let mut definition = deal::definition(number, ends_at, random);
        deal::add_settings(&mut definition, Some(starts_at), random);
        definition["review"] = random.bool().into();

        assert_eq!(self.log.send("game.create", definition.clone()), "ok");
        let game = Dealt::new(definition, self.log.last_sequence());
        self.games.insert(game.id().to_owned(), game);
    }

    fn fund(&mut self, game: &str) {
        let request = deal::fund(game, &mut self.random);
        let reply = match self.log.send("game.fund", request.clone()).as_str() {
            "ok" => json!({}),
            code => json!({"error": {"code": code}}),
        };
        assert!(self.dealt(game).note_fund(&request, &reply), "{reply}");
    }

    fn disqualify(&mut self, game: &str) {
        let player = self.any_player();
        if self
            .log
            .send("game.disqualify", json!({"game": game, "player": player}))
            == "ok"
        {
            self.dealt(game).disqualified.insert(player);
        }
    }

    fn end(&mut self, endpoint: &str, game: &str) {
        let succeeded = self.log.send(endpoint, json!({"game": game})) == "ok";
        let sequence = self.log.last_sequence();
        let dealt = self.dealt(game);
        dealt.closed_between.get_or_insert((sequence, sequence));
        dealt.is_cancelled |= succeeded && endpoint == "game.cancel";
    }

    fn guess(&mut self) {
        let mut payload = self.writer.next(&self.games);
        // The writer reuses ids only under one player, and seldom finds a secret.
        if let Ok(mut guess) = serde_json::from_str::<Value>(&payload)
            && let Some(game) = guess["game"].as_str()
        {
            let secret = self.games[game].definition["secret"].clone();
            match self.random.u8(..20) {
                0 => guess["guess"] = secret,
                1..4 => guess["player"] = self.any_player().into(),
                _ => {}
            }
            payload = guess.to_string();
        }
        self.log.append(Input::Guess(payload.as_bytes()));
        self.guesses.insert(self.log.last_sequence(), payload);
    }

    fn dealt(&mut self, game: &str) -> &mut Dealt {
        self.games.get_mut(game).unwrap()
    }

    fn any_player(&mut self) -> String {
        format!("p{}", self.random.u8(..8))
    }
}

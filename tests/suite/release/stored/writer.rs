//! Has a release's own binary write a store. This alone knows how the releases lay a store out.

use std::collections::BTreeSet;
use std::mem::take;

use async_nats::{Request, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::answers::{Answers, SLOW};
use super::consumers::Deliveries;
use super::script::{Game, for_each, submit};
use super::store::Store;
use crate::release::Release;
use crate::support::{Bus, Worker, guess, until};

pub struct Writer {
    pub bus: Bus,
    release: Release,
    worker: Option<Worker>,
    /// The games that stay as they are until somebody plays or rules.
    at_rest: Vec<Game>,
    /// The ack subjects of the guesses that the slow worker has.
    taken: Vec<Subject>,
    deliveries: Deliveries,
}

impl Writer {
    pub async fn on(bus: Bus, release: Release) -> Self {
        let mut writer = Self {
            bus,
            release,
            worker: None,
            at_rest: Vec::new(),
            taken: Vec::new(),
            deliveries: Deliveries::default(),
        };
        // So that a guess which the slow worker takes goes to no other.
        writer.cli("init --consumers --ack-wait 1h").await;
        writer.start().await;
        writer
    }

    pub async fn cli(&self, line: &str) {
        let arguments = Vec::from_iter(line.split(' '));
        self.release.cli(&self.bus, &arguments).await.exits(0);
    }

    pub async fn start(&mut self) {
        self.worker = Some(self.release.worker(&self.bus).await);
    }

    /// Lets the worker finish all that the slow one has not taken, and stops it.
    pub async fn stop(&mut self) {
        self.await_idle().await;
        self.worker.take().unwrap().stop().await;
    }

    async fn await_idle(&self) {
        until("the release has caught up", async || {
            let operation = "CONSUMER.INFO.SCORING_GUESSES.workers";
            let consumer = self.bus.must(operation, Value::Null).await;
            consumer["num_pending"] == 0 && consumer["num_ack_pending"] == self.taken.len()
        })
        .await;
    }

    pub async fn upgrade_to(&mut self, release: Release) {
        self.stop().await;
        self.release = release;
        self.cli("init").await;
        self.start().await;
    }

    /// Plays games until they are as their scripts leave them.
    pub async fn play(&mut self, games: Vec<Game>) {
        self.begin(&games).await;
        self.carry_on(games).await;
    }

    /// Creates games, and plays their openings.
    pub async fn begin(&mut self, games: &[Game]) {
        let mut slow = Vec::new();
        for game in games {
            let view = self.bus.ask("game.create", game.definition.clone()).await;
            assert_eq!(view["id"], game.id, "{view}");
            slow.extend(game.slow.iter().map(|guess| guess.message(&game.id)));
        }
        if !slow.is_empty() {
            self.give_to_the_slow_worker(&slow).await;
        }
        for_each(games, async |game| game.run(&self.bus, &game.opening).await).await;
    }

    /// Publishes messages, and takes their deliveries as a worker would.
    async fn give_to_the_slow_worker(&mut self, messages: &[Value]) {
        const NEXT: &str = "$JS.API.CONSUMER.MSG.NEXT.SCORING_GUESSES.workers";
        self.stop().await;
        for message in messages {
            self.bus.publish(message).await;
            let pull = Request::new().inbox(self.bus.nats.new_inbox());
            let delivery = self.bus.nats.send_request(NEXT, pull).await.unwrap();
            self.taken.push(delivery.reply.expect("an ack subject"));
        }
        self.start().await;
    }

    /// Has the slow guesses scored, and plays the rest of what the release is to play.
    pub async fn carry_on(&mut self, games: Vec<Game>) {
        for ack in take(&mut self.taken) {
            self.bus.nats.publish(ack, "-NAK".into()).await.unwrap();
        }
        self.await_idle().await;
        for_each(&games, async |game| game.run(&self.bus, &game.then).await).await;
        for game in &games {
            game.await_being_left(&self.bus).await;
            if game.is_left("settled") {
                game.assert_settles_rightly(&self.bus).await;
            }
            self.assert_has_what_its_name_says(&game.id).await;
        }
        self.at_rest.extend(games);
    }

    /// No view shows these.
    async fn assert_has_what_its_name_says(&self, game: &str) {
        if game.starts_with("corrected:") {
            let corrections = format!("scoring.boards.{game}.place.>");
            assert!(self.has("BOARDS", &corrections).await, "{game}");
        } else if game.starts_with("crowded:") {
            let query = json!({"last_by_subj": format!("scoring.boards.{game}.final.>")});
            let last_page = self.bus.get("BOARDS", query).await.unwrap();
            assert!(!last_page.subject.ends_with(".final.1"), "{game}");
        }
    }

    pub async fn has(&self, stream: &str, subject: &str) -> bool {
        let query = json!({"last_by_subj": subject});
        self.bus.get(stream, query).await.is_some()
    }

    /// Self-contained guesses, and a rejection with each code.
    pub async fn send_guesses_of_no_game(&self) {
        let wordle = json!({
            "id": 7, "rules": "distance-wordle", "number_values": 6,
            "secret": [1, 3, 5, 4], "guess": [1, 4, 3, 0],
        });
        for message in [guess("alone", "BACDEF"), wordle] {
            assert_eq!(submit(&self.bus, &message).await["solved"], false);
        }
        let bad_messages = [
            guess("alone", "ABCDEF"),
            json!("not an object"),
            json!({"id": "large", "padding": "x".repeat(70_000)}),
            guess("no spaces", "ABCDEF"),
            json!({"id": "rules", "rules": "chess", "secret": "ABCDEF", "guess": "ABCDEF"}),
            json!({"id": "secret", "secret": "AAAAAA", "guess": "ABCDEF"}),
            guess("short", "ABC"),
            json!({"id": "game", "game": "nowhere", "player": "ada", "guess": "ABCDEF"}),
        ];
        self.bus.publish_all(bad_messages.clone()).await;
        self.await_idle().await;

        let rejections = self.bus.all("REJECTED").await;
        let codes = rejections.iter().map(|it| it.json()["code"].to_string());
        let codes = BTreeSet::from_iter(codes);
        assert_eq!(codes.len(), bad_messages.len(), "{codes:?}");

        // The releases took NestJS's wrapper for a guess with no secret, and filed it under its id.
        let wrapped = json!({"pattern": "scoring.guesses", "data": {"id": "g"}, "id": "wrapper"});
        self.bus.publish(&wrapped).await;
        self.await_idle().await;
    }

    /// Stores a guess, and takes it away again before any worker has seen it.
    pub async fn lose_a_guess(&mut self) {
        self.stop().await;
        let sequence = self.bus.publish(&guess("lost", "BACDEF")).await;
        let deletion = "STREAM.MSG.DELETE.SCORING_GUESSES";
        self.bus.must(deletion, json!({"seq": sequence})).await;
        self.bus.publish(&guess("after-the-lost", "BACDEF")).await;
        self.start().await;
    }

    /// Goes on from a backup on a new server, which holds every unsettled game.
    pub async fn restore_elsewhere(&mut self) {
        let folder = tempfile::tempdir().unwrap();
        let backup = folder.path().join("backup").display().to_string();
        self.stop().await;
        self.release
            .cli(&self.bus, &["backup", &backup])
            .await
            .exits(0);
        self.bus = Bus::start().await;
        self.release
            .cli(&self.bus, &["restore", &backup])
            .await
            .exits(0);
        self.start().await;
    }

    /// Archives every game that has settled, and leaves archiving on.
    pub async fn archive(&mut self) {
        // Subjects are removed only once `reader` has had them.
        self.deliveries.read_results(&self.bus).await;
        self.cli("init --archive-after 1s").await;
        for game in self.at_rest.iter().filter(|game| game.is_left("settled")) {
            self.await_subjects(&game.id, "gone").await;
            if game.id.starts_with("crowded:") {
                let volumes = &self.record(&game.id).await["archive"]["volumes"];
                assert!(volumes[0]["segments"].as_u64() > Some(1), "{volumes}");
            }
            for (stream, name) in [("RESULTS", "results"), ("SEALED", "sealed")] {
                let subject = format!("scoring.{name}.{}.>", game.id);
                assert!(!self.has(stream, &subject).await, "{subject} is left");
            }
        }
    }

    /// Waits until a game has an archive, and its subjects are `kept` beside that or are `gone`.
    pub async fn await_subjects(&self, game: &str, stage: &str) {
        until(&format!("the subjects of {game} are {stage}"), async || {
            // A request wakes a worker that dozes.
            self.bus.ask("game.get", json!({"game": game})).await;
            self.record(game).await["archive"]["subjects"] == stage
        })
        .await;
    }

    async fn record(&self, game: &str) -> Value {
        let key = format!("$KV.SCORING_GAMES.{}", game.replace(':', "="));
        let query = json!({"last_by_subj": key});
        let reply = self
            .bus
            .must("STREAM.MSG.GET.KV_SCORING_GAMES", query)
            .await;
        let data = BASE64_STANDARD.decode(reply["message"]["data"].as_str().unwrap());
        serde_json::from_slice(&data.unwrap()).unwrap()
    }

    pub async fn forget(&mut self, id: &str) {
        self.cli(&format!("game forget {id}")).await;
        let game = self.at_rest.iter_mut().find(|game| game.id == id).unwrap();
        game.left_as["forgotten"] = json!(true);
        game.await_being_left(&self.bus).await;
    }

    /// Plays these games behind a guess that is never scored, so that none of them can settle.
    /// Then notes what the release says of its store, and stops it.
    pub async fn finish(mut self, in_flight: Vec<Game>) -> Store {
        self.give_to_the_slow_worker(&[guess(SLOW, "BACDEF")]).await;
        self.begin(&in_flight).await;
        for game in &in_flight {
            game.await_being_left(&self.bus).await;
        }
        let (bus, release) = (&self.bus, self.release);
        self.deliveries.pay_half(bus).await;
        let answers = Answers::of(release, bus, &self.at_rest, &in_flight).await;
        self.stop().await;

        // The slow worker is dead, and its time is up.
        self.cli("init --ack-wait 2s").await;
        for game in &in_flight {
            for guess in &game.backlog {
                self.bus.publish(&guess.message(&game.id)).await;
            }
        }
        Store {
            bus: self.bus,
            at_rest: self.at_rest,
            in_flight,
            answers,
            deliveries: self.deliveries,
        }
    }
}

//! A store that a release has left, and what it means for that to open whole.
//!
//! The checks use only what users see: the API, the commands and the documented streams.

use scoring_client::Reveal;
use serde_json::{Value, json};

use super::answers::Answers;
use super::compare::assert_includes;
use super::consumers::Deliveries;
use super::games::verbatim;
use super::script::{Game, for_each, merged, submit};
use crate::support::{Bus, Worker};

pub struct Store {
    /// No worker is running on it.
    pub bus: Bus,
    /// The games that stay as they are until somebody plays or rules.
    pub at_rest: Vec<Game>,
    /// The games that have, or wait for, a guess that is not scored yet.
    pub in_flight: Vec<Game>,
    pub answers: Answers,
    pub deliveries: Deliveries,
}

/// The changelog's steps, once the old workers have stopped.
pub async fn upgrade(bus: &Bus) -> Worker {
    bus.cli(&["init"], "").await.exits(0);
    bus.worker(&[]).await
}

pub async fn assert_audit_is_clean(bus: &Bus) {
    let lines = bus.cli(&["audit", "--json"], "").await.exits(0).lines();
    assert_eq!(lines.len(), 1, "there are findings: {lines:?}");
    let summary = &lines[0]["summary"];
    assert!(summary["guesses"].as_u64() > Some(0), "{summary}");
    assert_eq!(summary["settlements"], bus.count("SETTLEMENTS").await);
}

impl Store {
    pub async fn assert_opens_whole(&self) {
        let mut worker = upgrade(&self.bus).await;
        self.answers.assert_unchanged(&self.bus).await;
        self.play_to_the_end(&self.in_flight).await;
        self.assert_ids_are_still_taken().await;

        // Neither the repeats nor a restart changes anything. Other games have settled by now, so
        // a game that is still held is not just waiting for its turn.
        worker.stop().await;
        let _worker = upgrade(&self.bus).await;
        self.answers.assert_unchanged(&self.bus).await;
        assert_audit_is_clean(&self.bus).await;

        self.play_to_the_end(&self.at_rest).await;
        assert_audit_is_clean(&self.bus).await;
        self.assert_exports_verify().await;

        let games = Vec::from_iter(self.games());
        let (bus, deliveries) = (&self.bus, &self.deliveries);
        deliveries.assert_each_game_is_paid_once(bus, &games).await;
        deliveries
            .assert_each_result_is_read_once(bus, &games)
            .await;
    }

    pub fn games(&self) -> impl Iterator<Item = &Game> {
        self.at_rest.iter().chain(&self.in_flight)
    }

    async fn play_to_the_end(&self, games: &[Game]) {
        let bus = &self.bus;
        for_each(games, async |game| game.run(bus, &game.after_upgrade).await).await;
        for game in games {
            game.assert_settles_rightly(bus).await;
            if let Some(commitment) = self.answers.commitments.get(&game.id) {
                let reveal = bus.settlement(&game.id).await["reveal"].take();
                let reveal: Reveal = serde_json::from_value(reveal).unwrap();
                assert!(reveal.verifies(commitment), "{}", game.id);
            }
        }
    }

    /// A copy of a guess that the release scored gets that result, and a rival is refused.
    async fn assert_ids_are_still_taken(&self) {
        let bus = &self.bus;
        assert!(!self.answers.scored.is_empty());
        for_each(&self.answers.scored, async |message| {
            let request = json!({"game": message["game"], "id": message["id"]});
            let result = bus.ask("result", request).await;
            assert!(result["error"].is_null(), "{message}: {result}");
            let again = submit(bus, message).await;
            match verbatim::refusal_of_a_copy(message) {
                Some(code) => assert_eq!(again["error"]["code"], code, "{message}"),
                None => assert_eq!(again, result, "{message}"),
            }

            let rival = merged(message.clone(), json!({"player": "mallory"}));
            let refusal = submit(bus, &rival).await;
            assert_eq!(refusal["error"]["code"], "id_conflict", "{rival}");
        })
        .await;
    }

    /// The release's exports verify. So do today's, which say all that those did.
    async fn assert_exports_verify(&self) {
        let games = self.games().filter(|game| !game.is_forgotten());
        for_each(games, async |game| {
            let export = self.bus.cli(&["game", "export", &game.id], "").await;
            let export = export.exits(0);
            self.verify(&export.out).await;

            if let Some(released) = self.answers.exports.get(&game.id) {
                self.verify(released).await;
                let mut lines = export.lines();
                lines.retain(|line| line.get("transfer").is_none());
                assert_eq!(lines.len(), released.lines().count(), "{}", game.id);
                for (now, released) in lines.iter().zip(released.lines()) {
                    let mut released: Value = released.parse().unwrap();
                    // A later release may write a later format. Today's has its guesses in the order
                    // of play, and so needs no rewinds to sort them by.
                    if let Some(Value::Object(head)) = released.get_mut("export") {
                        for field in ["format", "rewinds", "rewinds_since_end"] {
                            head.remove(field);
                        }
                    }
                    assert_includes(now, &released, &game.id);
                }
            }
        })
        .await;
    }

    async fn verify(&self, export: &str) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, export).unwrap();
        let path = file.path().to_str().unwrap();
        self.bus.cli(&["verify", path], "").await.exits(0);
    }
}

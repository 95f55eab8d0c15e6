//! `game forget`.

use serde_json::{Value, json};

use super::{nth_guess, settle, subjects_are, turn_on};
use crate::games::{call, close, create, edit_record};
use crate::support::{Bus, Worker, command};

/// The subjects of all that is stored about a game, other than its guesses and its record.
async fn traces(bus: &Bus, game: &str) -> Vec<String> {
    let mut subjects = Vec::new();
    for stream in ["RESULTS", "SEALED", "REJECTED", "BOARDS", "SETTLEMENTS"] {
        subjects.extend(bus.all(stream).await.into_iter().map(|it| it.subject));
    }
    subjects.retain(|subject| subject.split('.').nth(2) == Some(game));
    subjects
}

async fn forgets_for_good(bus: &Bus, mut worker: Worker) {
    let board = bus.ask("board", json!({"game": "G"})).await;
    bus.cli(&["game", "forget", "G"], "")
        .await
        .exits(0)
        .says("is forgotten");
    let kept = ["scoring.boards.G.final.1", "scoring.settled.G"];
    assert_eq!(traces(bus, "G").await, kept);
    assert_eq!(bus.ask("board", json!({"game": "G"})).await, board);
    assert_eq!(
        bus.ask("game.get", json!({"game": "G"})).await["forgotten"],
        true
    );
    assert_eq!(
        bus.ask("history", json!({"game": "G", "all": true})).await["total"],
        0
    );
    for form in ["--csv", "--json"] {
        let history = bus.cli(&["history", "G", form], "").await;
        assert_eq!(history.exits(1).says("have been removed").out, "");
    }
    let result = bus.ask("result", json!({"game": "G", "id": "g1"})).await;
    assert_eq!(result["error"]["code"], "not_found");
    bus.cli(&["game", "export", "G"], "")
        .await
        .exits(1)
        .says("have been removed");

    // Every guess is delivered again, proved again and audited.
    worker.stop().await;
    bus.must("CONSUMER.DELETE.SCORING_GUESSES.workers", Value::Null)
        .await;
    bus.try_request("$KV.SCORING_GAMES.broker.ledger", "{}")
        .await
        .unwrap();
    let _worker = bus.worker(&[]).await;
    create(bus, "next", json!({})).await;
    close(bus, "next").await;
    bus.cli(&["audit", "--repair"], "")
        .await
        .exits(0)
        .says("13 in forgotten games");
    assert_eq!(traces(bus, "G").await, kept);
}

#[tokio::test]
async fn a_game_that_is_not_archived() {
    let bus = &Bus::start().await;
    let worker = bus.worker(&[]).await;
    settle(bus, "G", "blind", 10).await;
    forgets_for_good(bus, worker).await;
}

#[tokio::test]
async fn a_game_that_is_archived() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    let worker = bus.worker(&[]).await;
    settle(bus, "G", "golden", 10).await;
    subjects_are(bus, "G", "gone").await;
    forgets_for_good(bus, worker).await;
}

#[tokio::test]
async fn a_worker_finishes_it_and_rejects_later_guesses_though_it_has_the_game_cached() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 10).await;
    call(bus, "G", "g1", "p1", "ABCDXY").await;
    let forget = Worker::spawn(command(&["game", "forget", "G"]).env("NATS_URL", &bus.url));
    forget.logs("shows no results any more").await;
    drop(forget);
    subjects_are(bus, "G", "gone").await;

    let ran = bus.cli(&["submit"], &nth_guess("G", 1).to_string()).await;
    ran.exits(1)
        .says("unknown_game")
        .says("results have been removed");
    assert_eq!(
        call(bus, "G", "g1", "p1", "ABCDXY").await["error"]["code"],
        "unknown_game"
    );
    assert_eq!(bus.count("RESULTS").await, 0);
}

#[tokio::test]
async fn only_a_settled_game_can_be_forgotten_or_exported() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"type": "blind"})).await;
    for verb in ["forget", "export"] {
        let ran = bus.cli(&["game", verb, "G"], "").await;
        assert_eq!(ran.exits(1).says("has to settle first").out, "");
        bus.cli(&["game", verb, "none"], "")
            .await
            .exits(1)
            .says("there is no game");
    }
}

/// Release 0.1.0 kept no copy of the payouts in a record.
#[tokio::test]
async fn a_game_whose_record_lacks_its_payouts_keeps_its_results_for_a_while() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 3).await;
    worker.stop().await;
    let drop_the_copy = |record: &mut Value| {
        record.as_object_mut().unwrap().remove("decided").unwrap();
    };
    edit_record(bus, "G", drop_the_copy).await;

    let before = traces(bus, "G").await;
    let ran = bus.cli(&["game", "forget", "G"], "").await;
    ran.exits(1).says("six minutes");
    assert_eq!(traces(bus, "G").await, before);
}

#[tokio::test]
async fn a_game_that_waits_for_the_reader_keeps_no_other_from_being_forgotten() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    turn_on(bus).await;
    let mut worker = bus.worker(&[]).await;
    for game in ["waits", "G"] {
        settle(bus, game, "classic", 3).await;
        subjects_are(bus, game, "kept").await;
    }
    worker.stop().await;
    let forget = Worker::spawn(command(&["game", "forget", "G"]).env("NATS_URL", &bus.url));
    forget.logs("shows no results any more").await;
    drop(forget);

    let _worker = bus.worker(&[]).await;
    subjects_are(bus, "G", "gone").await;
    assert_eq!(
        bus.count("RESULTS").await,
        4,
        "those of the game that waits"
    );
}

//! Books that are damaged or wrong: the audit finds them, and the referee builds them again.

use std::time::Duration;

use scoring_referee::stored::{self, BookPart};
use scoring_referee::{BookLine, Change, Event};
use serde_json::{Value, json};

use super::{erase, findings};
use crate::games::{board, call, close, close_and_force, create, paid, play, verdicts};
use crate::support::{Bus, Stored, Worker, eventually, until};

/// So many bytes of a message come before its record.
const PREFIX: usize = 14;

/// Waits until a checkpoint has all that is in the log by now.
async fn checkpointed(bus: &Bus) {
    let batch = bus.decided().await;
    until("there is a checkpoint", async || {
        let last = json!({"last_by_subj": "scoring.books.checkpoint"});
        let saved = bus.get("BOOKS", last).await;
        let saved = saved.and_then(|it| stored::unpack::<stored::Checkpoint>(&it.body[PREFIX..]));
        saved.is_some_and(|it| it.head.sequence >= batch)
    })
    .await;
}

/// Stops the worker, and removes these games' books.
async fn lose_books(bus: &Bus, mut worker: Worker, games: &[&str]) {
    bus.drained().await;
    checkpointed(bus).await;
    worker.stop().await;
    for game in games {
        let book = json!({"filter": format!("scoring.books.game.{game}")});
        assert_ne!(
            bus.must("STREAM.PURGE.SCORING_BOOKS", book).await["purged"],
            0
        );
    }
}

async fn lose_from_log(bus: &Bus, sequence: u64) {
    let message = bus.get("GUESSES", json!({"seq": sequence})).await;
    erase(bus, "GUESSES", &message.unwrap()).await;
}

/// A game's view, once it can be read again.
async fn mended(bus: &Bus, game: &str) -> Value {
    eventually("the game is mended", async || {
        let view = bus.ask("game.get", json!({"game": game})).await;
        view["error"].is_null().then_some(view)
    })
    .await
}

#[tokio::test]
async fn a_game_whose_book_is_damaged_is_set_aside_and_mended_while_others_play() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    create(&bus, "bad", json!({"max_attempts": 1})).await;
    create(&bus, "timed", json!({"duration": 1})).await;
    create(&bus, "good", json!({})).await;
    bus.ask(
        "game.fund",
        json!({"game": "bad", "id": "f", "amount": 500}),
    )
    .await;
    bus.publish(&play("bad", 1, "ada", "BACDEF")).await;
    lose_books(&bus, worker, &["bad", "timed"]).await;

    // More than a replay reads under the referee's lock.
    let others = (0..600).map(|id| play("good", id, "cy", "AAAAAA"));
    bus.publish_all(others).await;
    bus.publish_all([
        play("bad", 1, "eve", "ABCDEF"),
        play("bad", 2, "ada", "ABCDEF"),
        play("bad", 3, "bob", "ABCDEF"),
        play("timed", 1, "dee", "BACDEF"),
    ])
    .await;
    let worker = bus.worker(&[]).await;
    assert_eq!(
        call(&bus, "good", "now", "cy", "BACDEF").await["counted"],
        true
    );

    assert_eq!(paid(&bus.settlement("bad").await), "bob 1500");
    assert_eq!(paid(&bus.settlement("timed").await), "dee 1000");
    assert_eq!(verdicts(&bus, "bad").await, "1 true null, 3 true null");
    assert_eq!(board(&bus, "good").await, "cy 560 601");
    assert!(worker.log().contains("game bad is set aside"));
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 604);
    assert_eq!(bus.count("REJECTED").await, 2);

    // A worker that starts now has only the new books to go by.
    lose_books(&bus, worker, &[]).await;
    let _worker = bus.worker(&[]).await;
    assert_eq!(board(&bus, "bad").await, "bob 600 1, ada 560 1");
    assert_eq!(findings(&bus, &[], 0).await, [""; 0]);
}

#[tokio::test]
async fn a_game_that_cannot_be_mended_hurts_no_other() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    for game in ["bad", "good"] {
        create(&bus, game, json!({})).await;
        bus.publish(&play(game, 1, "ada", "BACDEF")).await;
    }
    lose_books(&bus, worker, &["bad"]).await;
    lose_from_log(&bus, 1).await;
    bus.publish(&play("bad", 2, "eve", "ABCDEF")).await;

    let worker = bus.worker(&[]).await;
    let attempts = || worker.log().matches("game bad stays set aside").count();
    until("a replay has failed", async || attempts() > 0).await;
    assert_eq!(paid(&close(&bus, "good").await), "ada 1000");
    let view = bus.ask("game.get", json!({"game": "bad"})).await;
    assert_eq!(view["error"]["code"], "game_unreadable");

    let (tried, batches) = (attempts(), bus.count("JOURNAL").await);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(attempts() <= tried + 2, "it spins");
    assert_eq!(bus.count("JOURNAL").await, batches);
    assert_eq!(bus.count("SETTLEMENTS").await, 1);

    assert_eq!(findings(&bus, &["--game", "good"], 0).await, [""; 0]);
    bus.cli(&["audit"], "")
        .await
        .exits(1)
        .says("scoring.books.game.bad")
        .says("1 differing, 0 orphaned, 2 unverifiable");
}

#[tokio::test]
async fn a_replay_that_lacks_a_guess_pays_nobody_else() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let mut best_guesses = Vec::new();
    for game in ["open", "paid"] {
        create(&bus, game, json!({})).await;
        best_guesses.push(bus.publish(&play(game, 1, "ada", "BACDEF")).await);
        bus.publish(&play(game, 2, "bob", "AAAAAA")).await;
    }
    let settlement = close(&bus, "paid").await;
    lose_books(&bus, worker, &["open", "paid"]).await;
    for sequence in best_guesses {
        lose_from_log(&bus, sequence).await;
    }

    let _worker = bus.worker(&[]).await;
    // The results of the lost guesses are all that is left of them.
    assert_eq!(
        findings(&bus, &["--repair"], 1).await,
        ["orphaned 2", "orphaned 5", "repaired null", "repaired null"]
    );
    assert_eq!(mended(&bus, "paid").await["state"], "settled");
    assert_eq!(board(&bus, "paid").await, "ada 560 1, bob 300 1");
    assert_eq!(bus.settlement("paid").await, settlement);
    assert_eq!(bus.count("SETTLEMENTS").await, 1);
    assert_eq!(paid(&close_and_force(&bus, "open").await), "bob 1000");
}

#[tokio::test]
async fn the_start_of_a_book_stands_in_for_a_lost_create() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    checkpointed(&bus).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    lose_books(&bus, worker, &[]).await;
    erase(&bus, "BOOKS", &last_part(&bus, "G").await).await;
    lose_from_log(&bus, 1).await;

    bus.publish(&play("G", 2, "bob", "AAAAAA")).await;
    let _worker = bus.worker(&[]).await;
    let view = mended(&bus, "G").await;
    assert_eq!(view["held"], Value::Null, "the log has all the rest");
    assert_eq!(paid(&close(&bus, "G").await), "ada 1000");
    assert_eq!(findings(&bus, &[], 0).await, [""; 0]);
}

#[tokio::test]
async fn a_forgotten_game_does_not_come_back() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    close(&bus, "G").await;
    let forget = json!({"format": 5, "input": {"command": {"forget": "G"}}});
    bus.try_request("scoring.commands.G", forget.to_string())
        .await;
    lose_books(&bus, worker, &["G"]).await;

    let _worker = bus.worker(&[]).await;
    assert_eq!(findings(&bus, &["--repair"], 0).await, ["repaired null"]);
    assert_eq!(mended(&bus, "G").await["forgotten"], true);
    assert_eq!(verdicts(&bus, "G").await, "");
    assert_eq!(board(&bus, "G").await, "ada 560 1");
    assert_eq!(bus.count("SETTLEMENTS").await, 1);
}

async fn last_part(bus: &Bus, game: &str) -> Stored {
    let last = json!({"last_by_subj": format!("scoring.books.game.{game}")});
    bus.get("BOOKS", last).await.unwrap()
}

#[tokio::test]
async fn a_book_that_can_be_read_and_is_wrong_is_found_and_repaired() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "ada", "BACDEF")).await;
    checkpointed(&bus).await;

    let part = last_part(&bus, "G").await;
    let mut forged: BookPart<BookLine> = stored::unpack(&part.body[PREFIX..]).unwrap();
    let Some((_, Event::Changed(_, Change::Guessed(turn)))) = forged.lines.last_mut() else {
        panic!("the book ends with the guess");
    };
    turn.player = "eve".parse().unwrap();
    erase(&bus, "BOOKS", &part).await;
    let message = [&part.body[..PREFIX], &stored::pack(&forged)].concat();
    bus.try_request(&part.subject, message).await;
    // The forged part counts once its writer has written a later one.
    create(&bus, "other", json!({})).await;
    checkpointed(&bus).await;

    let audit = bus.cli(&["audit"], "").await;
    audit.exits(1).says("not what the guess stream calls for");
    assert_eq!(findings(&bus, &["--repair"], 0).await, ["repaired null"]);
    assert_eq!(findings(&bus, &[], 0).await, [""; 0]);
    assert_eq!(paid(&close(&bus, "G").await), "ada 1000");
}

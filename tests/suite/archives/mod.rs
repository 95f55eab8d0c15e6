//! Archived games, which must be as they were to everybody but the broker.

mod damage;
mod forgetting;
mod repeats;
mod settings;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use scoring_worker::local::Series;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::games::{close, create, play};
use crate::support::{Bus, PATIENCE, hand_back, hold, on_every_server, until};

/// Enough for several segments, and for more than one purge.
pub const GUESSES: u64 = 1200;

pub async fn turn_on(bus: &Bus) {
    bus.cli(&["init", "--archive-after", "1s"], "")
        .await
        .exits(0);
}

pub async fn record(bus: &Bus, game: &str) -> Value {
    let query = json!({"last_by_subj": format!("$KV.SCORING_GAMES.{game}")});
    let stored = bus.must("STREAM.MSG.GET.KV_SCORING_GAMES", query).await;
    let data = BASE64_STANDARD.decode(stored["message"]["data"].as_str().unwrap());
    serde_json::from_slice(&data.unwrap()).unwrap()
}

/// Waits until a game's subjects are `kept` beside its archive, or are `gone`.
pub async fn subjects_are(bus: &Bus, game: &str, stage: &str) {
    let is_there = async || record(bus, game).await["archive"]["subjects"] == stage;
    until(&format!("the subjects of {game} are {stage}"), is_there).await;
}

/// Like [`subjects_are`], with the patience for a cluster, where the pauses take over a minute.
pub async fn await_gone(bus: &Bus, game: &str) {
    let gives_up_at = Instant::now() + 2 * PATIENCE;
    while record(bus, game).await["archive"]["subjects"] != "gone" {
        assert!(Instant::now() < gives_up_at, "{game} is not archived");
        sleep(Duration::from_millis(200)).await;
    }
}

pub fn nth_guess(game: &str, n: u64) -> Value {
    let code = ["BACDEF", "ABCDXY", "FEDCBA"][n as usize % 3];
    play(game, format!("g{n}"), &format!("p{}", n % 50), code)
}

/// Settles a game with so many results, a conflict, a bad guess and a guess after its end.
pub async fn settle(bus: &Bus, game: &str, kind: &str, guesses: u64) {
    create(bus, game, json!({"type": kind})).await;
    bus.publish_all((0..guesses).map(|n| nth_guess(game, n)))
        .await;
    bus.drained().await;
    bus.publish(&play(game, "g0", "eve", "XXXXXX")).await;
    bus.publish(&play(game, "bad", "eve", "ABC")).await;
    close(bus, game).await;
    bus.publish(&play(game, "late", "eve", "ABCDEF")).await;
    bus.drained().await;
}

/// All that the API and the commands say about a game, byte for byte.
pub async fn answers(bus: &Bus, game: &str) -> Vec<String> {
    let mut requests = vec![
        ("game.get", json!({})),
        ("board", json!({})),
        ("history", json!({"all": true})),
        (
            "history",
            json!({"all": true, "order": "newest", "offset": 3}),
        ),
        ("history", json!({"player": "p7"})),
    ];
    requests.extend(["g0", "g9", "bad", "late", "none"].map(|id| ("result", json!({"id": id}))));
    let mut answers = Vec::new();
    for (endpoint, mut request) in requests {
        request["game"] = game.into();
        let subject = format!("scoring.api.{endpoint}");
        let reply = bus.nats.request(subject, request.to_string().into()).await;
        answers.push(String::from_utf8(reply.unwrap().payload.into()).unwrap());
    }
    for line in [
        format!("game export {game}"),
        format!("result g9 --game {game} --json"),
        format!("result bad --game {game}"),
        format!("rejected list --game {game} --json"),
        format!("audit --game {game}"),
    ] {
        let ran = bus.cli(&Vec::from_iter(line.split(' ')), "").await;
        assert!(ran.code < 2 && !ran.out.is_empty(), "{line}: {ran:?}");
        answers.push(format!("{line}: {} {}", ran.code, ran.out));
    }
    answers
}

on_every_server!(an_archived_game_gives_the_same_answers);

async fn an_archived_game_gives_the_same_answers(series: Series) {
    let bus = &Bus::start_series(series).await;
    let worker = bus.worker(&["--http", "127.0.0.1:0"]).await;
    create(bus, "open", json!({})).await;
    bus.publish(&play("open", "first", "ada", "BACDEF")).await;
    settle(bus, "big", "golden", GUESSES).await;
    bus.publish(&play("open", "bad", "ada", "A")).await;
    settle(bus, "blind", "blind", 20).await;
    let everything = async || {
        let rejections = bus.cli(&["rejected", "list"], "").await.exits(0).out;
        (
            answers(bus, "big").await,
            answers(bus, "blind").await,
            rejections,
        )
    };
    let before = everything().await;

    turn_on(bus).await;
    // It wakes the worker.
    bus.ask("game.get", json!({"game": "big"})).await;
    subjects_are(bus, "big", "kept").await;
    assert_eq!(
        everything().await,
        before,
        "while the game is in both places"
    );
    subjects_are(bus, "big", "gone").await;
    subjects_are(bus, "blind", "gone").await;
    for (stream, of_the_open_game) in [("RESULTS", 1), ("SEALED", 0), ("REJECTED", 1)] {
        assert_eq!(bus.count(stream).await, of_the_open_game, "{stream}");
    }
    assert_eq!(everything().await, before);
    assert!(record(bus, "big").await["archive"]["volumes"][0]["segments"].as_u64() > Some(1));
    bus.cli(&["audit"], "").await.exits(0).says("2 settlements");

    assert_eq!(close(bus, "open").await["players"], 1);
    assert_eq!(worker.metric("scoring_archived_games_total").await, 2.0);
    assert!(!worker.log().contains("WARN"), "{}", worker.log());
}

#[tokio::test]
async fn a_guess_keeps_the_place_of_its_earliest_copy() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(bus, "G", json!({})).await;
    worker.stop().await;
    let held = hold(bus, &[play("G", "a", "ada", "BACDEF")]).await;
    bus.publish(&play("G", "b", "bob", "BACDEF")).await;
    bus.publish(&play("G", "a", "ada", "BACDEF")).await;
    let mut worker = bus.worker(&[]).await;
    until("the later two are scored", async || {
        bus.count("RESULTS").await == 2
    })
    .await;
    hand_back(bus, held).await;
    close(bus, "G").await;
    let history = async || bus.ask("history", json!({"game": "G", "all": true})).await;
    let before = history().await;
    assert_eq!(before["guesses"][0]["id"], "a");

    turn_on(bus).await;
    subjects_are(bus, "G", "gone").await;
    let corrections = json!({"last_by_subj": "scoring.boards.G.place.>"});
    assert_eq!(bus.get("BOARDS", corrections).await, None);
    worker.stop().await;
    let _fresh = bus.worker(&[]).await;
    assert_eq!(history().await, before);
    bus.cli(&["audit"], "").await.exits(0);
}

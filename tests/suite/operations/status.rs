//! `worker status` and the status page.

use futures_util::{FutureExt, StreamExt};
use serde_json::json;

use crate::games::create;
use crate::support::{Bus, Worker, command, get, guess, until};

#[tokio::test]
async fn status_says_why_guesses_are_waiting() {
    let bus = Bus::start().await;
    let warns = async |words: &str| {
        until(words, async || {
            bus.cli(&["status"], "").await.exits(0).out.contains(words)
        })
        .await
    };
    bus.cli(&["status"], "").await.exits(3).says("worker init");
    bus.cli(&["init", "--max-result-bytes", "10kB"], "")
        .await
        .exits(0);
    bus.publish_all(
        (0..50)
            .map(|n| guess(&n.to_string(), "ABCDEF"))
            .chain([guess("bad", "A")]),
    )
    .await;
    let status = bus.cli(&["status"], "").await.exits(0);
    status
        .says("backlog     51, 51 undecided")
        .says("never, at this rate")
        .says("no worker is running")
        .says("one replica");

    let _workers = (bus.worker(&[]).await, bus.worker(&[]).await);
    warns("is not ready: SCORING_RESULTS is full").await;
    warns("of its limit").await;
    bus.cli(&["init", "--max-result-bytes", "none"], "")
        .await
        .exits(0);
    bus.drained().await;
    let mut status = json!({});
    until("both workers answer", async || {
        status = bus
            .cli(&["status", "--json"], "")
            .await
            .exits(0)
            .lines()
            .remove(0);
        status["workers"][1].is_object()
    })
    .await;
    assert_eq!(
        (&status["backlog"], &status["rejections_by_code"]),
        (&json!(0), &json!({"invalid_guess": 1}))
    );
    assert_eq!(
        status["workers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|worker| worker["scored"].as_u64().unwrap())
            .sum::<u64>(),
        50
    );
    assert_eq!(status["streams"][1]["messages"], 50);
    let workers = status["workers"].as_array().unwrap().iter();
    assert_eq!(workers.filter(|it| it["is_referee"] == true).count(), 1);
}

#[tokio::test]
async fn a_watched_status_warns_before_a_guess_expires() {
    let bus = Bus::start().await;
    bus.cli(&["init", "--horizon", "16s"], "").await.exits(0);
    let watcher = Worker::spawn(&mut command(&[
        "status", "--watch", "--json", "--server", &bus.url,
    ]));
    watcher.logs(r#""backlog":0"#).await;
    bus.publish(&guess("g", "ABCDEF")).await;
    watcher.logs("will expire unscored").await;
}

/// Deletes a guess before it has been read. No worker may be running.
pub async fn lose_a_guess(bus: &Bus) {
    let sequence = bus.publish(&guess("lost", "ABCDEF")).await;
    bus.publish(&guess("next", "ABCDEF")).await;
    bus.must(
        "STREAM.MSG.DELETE.SCORING_GUESSES",
        json!({"seq": sequence}),
    )
    .await;
}

/// Has a game set aside, and takes away what it could be built again from.
async fn set_aside_for_good(bus: &Bus, game: &str) {
    let commands = format!("scoring.commands.{game}");
    let book = format!("scoring.books.game.{game}");
    until("it has a book", async || {
        let part = bus.get("BOOKS", json!({"last_by_subj": book}));
        part.await.is_some()
    })
    .await;
    for (stream, filter) in [("GUESSES", &commands), ("BOOKS", &book)] {
        let purge = format!("STREAM.PURGE.SCORING_{stream}");
        bus.must(&purge, json!({"filter": filter})).await;
    }
    let replay = json!({"format": 5, "input": {"command": {"replay": game}}});
    let appended = bus.try_request(&commands, replay.to_string());
    appended.await.unwrap();
}

#[tokio::test]
async fn status_shows_losses_and_stuck_games_with_no_worker_running() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "lost", json!({})).await;
    worker.stop().await;
    lose_a_guess(&bus).await;

    let mut worker = bus.worker(&[]).await;
    create(&bus, "broken", json!({})).await;
    for game in ["r1", "r2", "r3", "r4"] {
        create(&bus, game, json!({"review": true})).await;
        bus.ask("game.close", json!({"game": game})).await;
    }
    create(&bus, "fine", json!({})).await;
    set_aside_for_good(&bus, "broken").await;
    until("it is counted", async || {
        worker.metric("scoring_unreadable_games ").await == 1.0
    })
    .await;
    let address = worker.http().await;
    let (code, cause) = get(&address, "/page/game?game=broken").await.unwrap();
    assert!(code == 502 && cause.contains("set aside"), "{cause}");
    let (code, list) = get(&address, "/page/list").await.unwrap();
    assert!(code == 200 && list.contains("fine"), "{list}");
    worker.stop().await;

    let (text, json) = tokio::join!(bus.cli(&["status"], ""), bus.cli(&["status", "--json"], ""));
    text.exits(0)
        .says("held games  1 incomplete, 4 review")
        .says("4 games are held for review (r1, r2, r3, …)")
        .says("1 game is held as incomplete (lost)")
        .says("`worker game settle --force` or `worker game cancel`")
        .says("1 game is set aside (broken)")
        .says("SCORING_GUESSES went back");
    let status = json.exits(0).lines().remove(0);
    assert_eq!(
        status["held_by_code"],
        json!({"incomplete": 1, "review": 4})
    );
    assert_eq!(status["held_games"][0]["game"], "lost");
    assert_eq!(status["unreadable_games"], 1);
    assert_eq!(status["set_aside_games"][0]["game"], "broken");
    assert_eq!(status["losses"][0]["stream"], "SCORING_GUESSES");
}

#[tokio::test]
async fn the_page_and_the_metrics_follow_a_hold() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    let page = async |path: &str| -> serde_json::Value {
        serde_json::from_str(&get(&address, path).await.unwrap().1).unwrap()
    };
    let counts = async |held: f64| {
        let series = r#"scoring_held_games{code="review"}"#;
        until("it is counted", async || {
            worker.metric(series).await == held
        })
        .await;
    };
    create(&bus, "G", json!({"review": true})).await;
    let ruling = json!({"game": "G", "player": "bot"});
    bus.ask("game.disqualify", ruling).await;
    bus.ask("game.close", json!({"game": "G"})).await;
    assert_eq!(page("/page/status").await["held_games"][0]["game"], "G");
    let shown = page("/page/game?game=G").await;
    assert_eq!(shown["board"]["held"]["code"], "review");
    assert_eq!(shown["game"]["disqualified"], json!(["bot"]));
    counts(1.0).await;

    bus.ask("game.cancel", json!({"game": "G"})).await;
    assert_eq!(page("/page/status").await["held_by_code"], json!({}));
    let shown = page("/page/game?game=G").await;
    assert_eq!(shown["board"]["void"], "cancelled");
    counts(0.0).await;
}

#[tokio::test]
async fn the_page_is_self_contained_and_shows_no_sealed_score() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    for asset in ["/", "/page.js", "/page.css"] {
        let (status, text) = get(&address, asset).await.unwrap();
        assert!(status == 200 && !text.contains("://"), "{asset}");
    }
    bus.ask(
        "game.create",
        json!({"id": "G", "type": "blind", "secret": "ABCDEF"}),
    )
    .await;
    bus.publish(&json!({"id": "g", "game": "G", "player": "ada", "guess": "ABCDEF"}))
        .await;
    bus.drained().await;
    let (_, shown) = get(&address, "/page/game?game=G").await.unwrap();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&shown).unwrap()["board"],
        json!({"game": "G", "state": "open", "players": 1, "rows": [], "pool": 0})
    );
}

#[tokio::test]
async fn the_backlog_leaves_out_what_is_stored_behind_a_dead_workers_batch() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&["--ack-wait", "10m"]).await;
    let mut dead = bus.nats.subscribe("dead").await.unwrap();
    let pull = "$JS.API.CONSUMER.MSG.NEXT.SCORING_JOURNAL.workers";
    bus.nats
        .publish_with_reply(pull, "dead", "1".into())
        .await
        .unwrap();
    create(&bus, "g", json!({})).await;
    let mut turns = 0..;
    until("the dead worker has a batch", async || {
        crate::games::call(&bus, "g", turns.next().unwrap(), "ada", "BACDEF").await;
        dead.next().now_or_never().is_some()
    })
    .await;
    for turn in turns.take(100) {
        crate::games::call(&bus, "g", turn, "ada", "BACDEF").await;
    }
    let status = bus.cli(&["status", "--json"], "").await.lines().remove(0);
    assert!(
        (1..10).contains(&status["backlog"].as_u64().unwrap()),
        "{status}"
    );
}

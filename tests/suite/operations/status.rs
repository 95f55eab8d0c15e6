//! `worker status` and the status page.

use serde_json::json;

use crate::games::{create, edit_record, put_on_hold};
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
        .says("backlog     51")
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

#[tokio::test]
async fn status_shows_losses_and_stuck_games_with_no_worker_running() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    for game in ["r1", "r2", "r3", "r4"] {
        create(&bus, game, json!({"review": true})).await;
        bus.ask("game.close", json!({"game": game})).await;
    }
    for game in ["lost", "later", "fine"] {
        create(&bus, game, json!({})).await;
    }
    worker.stop().await;
    put_on_hold(&bus, "lost", "incomplete").await;
    edit_record(&bus, "later", |record| record["format"] = json!(99)).await;
    let now = time::OffsetDateTime::now_utc().unix_timestamp();
    let losses = json!({"SCORING_GUESSES": now, "workers": now, "SCORING_RESULTS": 86_400});
    let ledger = json!({"losses": losses}).to_string();
    let key = "$KV.SCORING_GAMES.broker.ledger";
    bus.try_request(key, ledger).await.unwrap();

    let (text, json) = tokio::join!(bus.cli(&["status"], ""), bus.cli(&["status", "--json"], ""));
    let text = text
        .exits(0)
        .says("held games  1 incomplete, 4 review")
        .says("4 games are held for review (r1, r2, r3, …)")
        .says("1 game is held as incomplete (lost)")
        .says("`worker game settle --force` or `worker game cancel`")
        .says("1 game record cannot be read; `worker audit` names")
        .says("SCORING_GUESSES went back")
        .says("the consumer workers went back");
    assert!(!text.out.contains("SCORING_RESULTS went back"), "too old");
    let status = json.exits(0).lines().remove(0);
    assert_eq!(
        status["held_by_code"],
        json!({"incomplete": 1, "review": 4})
    );
    assert_eq!(status["held_games"][0]["game"], "lost");
    assert_eq!(status["unreadable_games"], 1);
    let old = json!({"stream": "SCORING_RESULTS", "time": "1970-01-02T00:00:00Z"});
    assert_eq!(status["losses"][1], old);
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

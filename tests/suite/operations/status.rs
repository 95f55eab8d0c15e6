//! `worker status` and the status page.

use serde_json::json;

use crate::support::{Bus, Worker, command, get, guess, run, until};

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
    assert_eq!(
        get(&address, "/page/board?game=G").await.unwrap().1,
        r#"{"game":"G","state":"open","players":1,"rows":[]}"#
    );
    assert_eq!(
        get(&address, "/page/board?game=a.%3E").await.unwrap().0,
        400
    );
}

#[tokio::test]
#[ignore = "needs SCORING_CHROMIUM, a Chromium to run headless"]
async fn in_a_browser_a_player_named_script_stays_text() {
    let dev = Worker::spawn(&mut command(&[
        "dev",
        "--port",
        "0",
        "--http",
        "127.0.0.1:0",
    ]));
    dev.logs("Ctrl-C").await;
    let address = |scheme| {
        dev.log()
            .split([' ', ',', '\n'])
            .find(|word| word.starts_with(scheme))
            .unwrap()
            .to_owned()
    };
    let bus = Bus::connect(&[address("nats://")
        .rsplit(':')
        .next()
        .unwrap()
        .parse()
        .unwrap()])
    .await;
    bus.ask("game.create", json!({"id": "G", "secret": "ABCDEF"}))
        .await;
    let players = ["<script>", "<img src=x onerror=document.title='broken'>"];
    bus.publish_all(
        players.iter().zip(1..).map(
            |(player, id)| json!({"id": id, "game": "G", "player": player, "guess": "BACDEF"}),
        ),
    )
    .await;
    bus.publish(&guess("bad", "A")).await;
    bus.drained().await;

    let profile = tempfile::tempdir().unwrap();
    let mut chromium = tokio::process::Command::new(crate::outside::setting("SCORING_CHROMIUM"));
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--dump-dom",
        "--virtual-time-budget=1200",
    ]);
    chromium
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.path().display()));
    let page = run(chromium.arg(address("http://")), "").await.exits(0);
    let page = page
        .says("<td>&lt;script&gt;</td><td>560</td>")
        .says("<td>invalid_guess</td>")
        .says("<td>SCORING_RESULTS</td>");
    assert!(
        !page
            .says("<polyline points=")
            .says("<title>Scoring</title>")
            .out
            .contains("<img")
    );
}

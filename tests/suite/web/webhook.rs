//! Transfers that are posted to a receiver.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::sleep;

use super::receiver::Receiver;
use crate::dev::{Dev, strikes};
use crate::games::{close, create};
use crate::money::{ROOM_OWES, in_brief, play_crowd, play_room, transfers};
use crate::operations::accounts::{ACCOUNTS, ROLES, passwords, shell_of};
use crate::operations::authentication::server;
use crate::outside::setting;
use crate::support::{Bus, Worker, command, isolated, run, until};

const SECRET: (&str, &str) = (
    "SCORING_WEBHOOK_SECRET",
    "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRoZXNlIHRlc3RzIHVzZQ==",
);

async fn posting_to(receiver: &Receiver, bus: &Bus) -> Worker {
    let mut run = command(&["run", "--server", &bus.url, "--webhook", &receiver.url]);
    Worker::spawn(run.env(SECRET.0, SECRET.1)).scoring().await
}

async fn warnings(bus: &Bus) -> String {
    bus.cli(&["status", "--json"], "").await.lines()[0]["warnings"].to_string()
}

#[tokio::test]
async fn a_worker_with_only_its_role_posts_each_game_in_parts_of_500() {
    let server = server(&(passwords(&ROLES) + ACCOUNTS)).await;
    let role = |user| shell_of(server.url(), "scoring", user);
    role("operator").run("init").await.exits(0);
    let receiver = Receiver::start().await;
    let _worker = role("worker")
        .and(&[SECRET, ("SCORING_WEBHOOK", &receiver.url)])
        .worker("")
        .await;
    let bus = Bus::login(server.url(), "operator", "poperator").await;
    play_room(&bus, "room", json!({})).await;
    create(&bus, "empty", json!({})).await;
    play_crowd(&bus, "crowd", 1001).await;
    let settlement = close(&bus, "room").await;
    close(&bus, "empty").await;
    close(&bus, "crowd").await;

    let post = receiver.accepted("scoring:room:0").await;
    let expected =
        json!({"settlement": settlement, "offset": 0, "transfers": transfers(&bus, "room").await});
    assert_eq!(post.data(), expected);
    assert!(
        post.body
            .starts_with(r#"{"type":"game.settled","timestamp":"2"#)
    );
    assert_eq!(
        receiver.accepted("scoring:empty:0").await.data()["transfers"],
        json!([])
    );
    let mut keys = BTreeSet::new();
    for (offset, count) in [(0, 500), (500, 500), (1000, 1)] {
        let data = receiver
            .accepted(&format!("scoring:crowd:{offset}"))
            .await
            .data();
        let transfers = data["transfers"].as_array().unwrap();
        assert_eq!((&data["offset"], transfers.len()), (&json!(offset), count));
        keys.extend(transfers.iter().map(|it| it["key"].to_string()));
    }
    assert_eq!(keys.len(), 1001);
}

#[tokio::test]
async fn a_refused_game_holds_up_no_other_is_shown_and_outlasts_its_worker() {
    let (bus, receiver) = (Bus::start().await, Receiver::start().await);
    let worker = posting_to(&receiver, &bus).await;
    receiver.refuse("scoring:refused:0", 500);
    receiver.refuse("scoring:moved:0", 307);
    for game in ["refused", "moved", "fine"] {
        play_room(&bus, game, json!({})).await;
        close(&bus, game).await;
    }
    receiver.accepted("scoring:fine:0").await;
    until("it is posted again", async || {
        receiver.count("scoring:refused:0") >= 2
    })
    .await;
    until("status shows it", async || {
        warnings(&bus).await.contains("the webhook fails")
    })
    .await;
    assert!(worker.metric("scoring_webhook_failures_total").await >= 2.0);
    assert!(!(worker.log() + &warnings(&bus).await).contains("SECRET"));
    bus.cli(&["game", "forget", "refused"], "").await.exits(1);

    // One that is refused comes after one that is taken, and the page must not leave it out.
    receiver.refuse("scoring:last:0", 500);
    play_room(&bus, "last", json!({})).await;
    close(&bus, "last").await;
    let (_, money) = super::send(&worker.http().await, "GET /page/money", &[], "").await;
    assert_eq!(
        (&money["owed"]["summed"], &money["owed"]["prizes"]),
        (&json!(4), &json!("400"))
    );

    drop(worker);
    receiver.accept_all();
    let _next = posting_to(&receiver, &bus).await;
    for id in ["scoring:refused:0", "scoring:moved:0"] {
        assert_eq!(
            in_brief(&receiver.accepted(id).await.data()["transfers"]),
            ROOM_OWES
        );
    }
    assert!(receiver.posts().iter().all(|post| post.path == "/hook"));
    let is_quiet = async || {
        let warnings = warnings(&bus).await;
        !warnings.contains("webhook") && !warnings.contains("payments")
    };
    until("nothing asks for the webhook or for payments", is_quiet).await;
}

#[tokio::test]
async fn a_late_ack_does_not_take_another_settlement_in_a_new_stream() {
    const STREAM: &str = "SCORING_SETTLEMENTS";
    let (bus, receiver) = (Bus::start().await, Receiver::start().await);
    let worker = posting_to(&receiver, &bus).await;
    let pause = receiver.pause.lock().await;
    play_room(&bus, "room", json!({})).await;
    close(&bus, "room").await;
    receiver.accepted("scoring:room:0").await;
    worker.freeze();
    drop(pause);

    let webhook = async || {
        bus.must(&format!("CONSUMER.INFO.{STREAM}.webhook"), json!({}))
            .await
    };
    let stream = bus.info("SETTLEMENTS").await["config"].take();
    let consumer = json!({"stream_name": STREAM, "config": webhook().await["config"]});
    bus.must(&format!("STREAM.DELETE.{STREAM}"), json!({}))
        .await;
    bus.must(&format!("STREAM.CREATE.{STREAM}"), stream).await;
    bus.must(&format!("CONSUMER.CREATE.{STREAM}.webhook"), consumer)
        .await;
    // This has the first one's sequence, and another worker seems to be posting it.
    let stored = bus.try_request("scoring.settled.other", "{}").await;
    assert_eq!(stored.unwrap()["seq"], 1);
    bus.fetch(STREAM, "webhook").await;

    // Longer than the worker trusts its last check of the streams.
    sleep(Duration::from_millis(2100)).await;
    worker.signal(Signal::SIGCONT);
    worker.logs("starting again").await;
    assert_eq!(webhook().await["ack_floor"]["stream_seq"], 0);
}

#[tokio::test]
async fn a_post_that_is_accepted_while_its_worker_stops_is_acknowledged() {
    let (bus, receiver) = (Bus::start().await, Receiver::start().await);
    let mut worker = posting_to(&receiver, &bus).await;
    let pause = receiver.pause.lock().await;
    play_room(&bus, "room", json!({})).await;
    close(&bus, "room").await;
    receiver.accepted("scoring:room:0").await;

    // The post is to be the last thing that the worker waits for.
    worker.signal(Signal::SIGTERM);
    until("the outbox has stopped", async || {
        bus.consumer().await["num_waiting"] == 0
    })
    .await;
    sleep(Duration::from_millis(100)).await;
    drop(pause);
    assert!(worker.exit().await.success());
    let info = "CONSUMER.INFO.SCORING_SETTLEMENTS.webhook";
    until("it is acknowledged", async || {
        bus.must(info, json!({})).await["ack_floor"]["stream_seq"] == 1
    })
    .await;
}

#[tokio::test]
async fn what_payments_has_paid_is_not_posted() {
    let (bus, receiver) = (Bus::start().await, Receiver::start().await);
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    let mut before = bus.worker(&[]).await;
    for game in ["paid", "unpaid"] {
        play_room(&bus, game, json!({})).await;
        close(&bus, game).await;
    }
    let ack = bus.fetch_payment().await.reply.unwrap();
    bus.nats.request(ack, "+ACK".into()).await.unwrap();
    before.stop().await;
    let _worker = posting_to(&receiver, &bus).await;
    receiver.accepted("scoring:unpaid:0").await;
    assert_eq!(receiver.count("scoring:paid:0"), 0);
}

#[tokio::test]
async fn a_bad_url_or_secret_is_refused_at_the_start_and_not_quoted() {
    for (url, secret, cause) in [
        ("http://127.0.0.1:1/", None, "needs SCORING_WEBHOOK_SECRET"),
        (
            "http://127.0.0.1:1/",
            Some("whsec_SECRETAA"),
            "fewer than 24 bytes",
        ),
        (
            "http://127.0.0.1:1/",
            Some("SECRET words, and no base64"),
            "is not base64",
        ),
        ("127.0.0.1:1/HIDDEN", Some(SECRET.1), "is not like https://"),
    ] {
        let mut worker = command(&["run", "--server", "127.0.0.1:1", "--webhook", url]);
        let ran = run(worker.envs(secret.map(|it| (SECRET.0, it))), "")
            .await
            .exits(2)
            .says(cause);
        assert!(
            ["HIDDEN", "SECRETAA", "words"]
                .iter()
                .all(|it| !ran.err.contains(it))
        );
    }
}

#[tokio::test]
async fn chaos_posts_again_what_was_accepted() {
    let receiver = Receiver::start().await;
    let dev = Dev::start(&[
        "--chaos",
        "--faults",
        "repeat-settlements",
        "--webhook",
        &receiver.url,
    ])
    .await;
    let bus = dev.bus().await;
    play_room(&bus, "g", json!({})).await;
    close(&bus, "g").await;
    until("it has come twice", async || {
        receiver.count("scoring:g:0") >= 2
    })
    .await;
    let posts = receiver.posts();
    assert_eq!(posts[0].body, posts[1].body);
    assert_eq!(strikes(&dev.stop().await.exits(0))["repeat-settlements"], 1);
}

#[tokio::test]
#[ignore = "needs SCORING_PYTHON, a Python that has standardwebhooks"]
async fn the_python_package_verifies_a_post_and_not_a_changed_one() {
    const VERIFY: &str = "import json, sys; from standardwebhooks import Webhook; \
                          Webhook(sys.argv[1]).verify(sys.stdin.buffer.read(), json.loads(sys.argv[2]))";
    let (bus, receiver) = (Bus::start().await, Receiver::start().await);
    let _worker = posting_to(&receiver, &bus).await;
    play_room(&bus, "g", json!({"metadata": {"room": "Zoë's 🍎"}})).await;
    close(&bus, "g").await;
    let post = receiver.accepted("scoring:g:0").await;
    let mut python = isolated(setting("SCORING_PYTHON"));
    python.args(["-c", VERIFY, SECRET.1, &json!(post.headers).to_string()]);
    run(&mut python, &post.body).await.exits(0);
    let changed = post.body.replace("ada", "eve");
    run(&mut python, &changed)
        .await
        .exits(1)
        .says("No matching signature");
}

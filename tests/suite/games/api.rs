//! Requests, errors and the commands over them.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{board, brief, close, create, paid, play};
use crate::support::{Bus, Worker, command, guess, until};

#[tokio::test]
async fn a_definition_never_changes() {
    let bus = Bus::start().await;
    let _workers = (bus.worker(&[]).await, bus.worker(&[]).await);
    let drawn = json!({
        "id": "a:1",
        "type": "Blind",
        "keyboard": "ABCDEFGH",
        "endsAt": "2099-01-01T02:00:00+02:00",
    });
    let views: Vec<_> = stream::iter(0..20)
        .map(|_| bus.ask("game.create", drawn.clone()))
        .buffered(20)
        .collect()
        .await;
    assert!(
        views.iter().all(|view| *view == views[0]) && views[0]["commitment"].is_string(),
        "{views:?}"
    );
    assert_eq!(
        (&views[0]["ends_at"], &views[0]["secret"]),
        (&json!("2099-01-01T00:00:00Z"), &Value::Null)
    );

    let view = create(&bus, "b", json!({})).await;
    assert_eq!(
        create(
            &bus,
            "b",
            json!({"secret": "A B C D E F", "type": "classic", "pool": "1000"})
        )
        .await,
        view
    );
    for other in [
        json!({"id": "b", "secret": "ABCDEF"}),
        json!({"id": "b", "secret": "BACDEF", "pool": 1000}),
    ] {
        assert_eq!(
            bus.ask("game.create", other).await["error"]["code"],
            "game_exists"
        );
    }
    close(&bus, "b").await;
    let list = async |query| {
        brief(
            &bus.ask("game.list", query).await["games"],
            &["id", "state"],
        )
    };
    until("it is listed as settled", async || {
        list(json!({})).await == "a:1 open, b settled"
    })
    .await;
    assert_eq!(
        (
            list(json!({"state": "open"})).await,
            list(json!({"offset": 1})).await
        ),
        ("a:1 open".into(), "b settled".into())
    );
}

#[tokio::test]
async fn a_bad_request_gets_a_coded_error() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let game = |extra: &str| format!(r#"{{"id":"G","secret":"s3cr3t B C D E F",{extra}}}"#);
    for (endpoint, body, code, cause) in [
        ("game.create", "{".to_owned(), "malformed", "not JSON"),
        (
            "game.create",
            r#"{"id":"a.b"}"#.into(),
            "invalid_id",
            "position 2",
        ),
        (
            "game.create",
            r#"{"id":"G"}"#.into(),
            "invalid_secret",
            "no keyboard",
        ),
        (
            "game.create",
            game(r#""keyboard":"ABCDEF""#),
            "invalid_secret",
            "not on the game's keyboard",
        ),
        (
            "game.create",
            game(r#""type":"s3cr3t""#),
            "invalid_rules",
            "classic, golden, blind",
        ),
        (
            "game.create",
            game(r#""pool":9007199254740992"#),
            "invalid_rules",
            "pool is more than",
        ),
        (
            "game.create",
            game(r#""weights":[1,0]"#),
            "invalid_rules",
            "positive",
        ),
        (
            "game.create",
            game(r#""ends_at":"2030-01-01 12:00""#),
            "invalid_rules",
            "RFC 3339",
        ),
        (
            "game.create",
            game(r#""rules":"distance-wordle","type":"blind""#),
            "invalid_rules",
            "must be classic",
        ),
        ("game.get", String::new(), "invalid_id", "game is missing"),
        (
            "game.close",
            r#"{"game":"G"}"#.into(),
            "unknown_game",
            "no game G",
        ),
        (
            "game.list",
            r#"{"state":"over"}"#.into(),
            "malformed",
            "open, closing, settled",
        ),
        (
            "board",
            r#"{"game":"G","limit":-1}"#.into(),
            "malformed",
            "limit is not a whole number",
        ),
        (
            "history",
            r#"{"game":"G","all":true,"order":"best"}"#.into(),
            "malformed",
            "oldest or newest",
        ),
        ("result", r#"{"id":"g"}"#.into(), "not_found", "no outcome"),
    ] {
        bus.ask("game.list", json!({})).await;
        let reply = bus
            .nats
            .request(format!("scoring.api.{endpoint}"), body.clone().into())
            .await
            .unwrap();
        let error = serde_json::from_slice::<Value>(&reply.payload).unwrap()["error"].take();
        let message = error["message"].as_str().unwrap_or_default();
        assert!(
            error["code"] == code && message.contains(cause) && !message.contains("s3cr3t"),
            "{body}: {error}"
        );
        let header = |name| reply.headers.as_ref().unwrap().get(name).unwrap().as_str();
        assert!(
            header("Nats-Service-Error").starts_with(code)
                && header("Nats-Service-Error-Code").starts_with('4')
        );
    }
    let info = bus.try_request("$SRV.INFO.scoring", "").await.unwrap();
    assert_eq!(info["endpoints"].as_array().unwrap().len(), 13);
}

#[tokio::test]
async fn a_guess_is_held_to_its_game() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "A", json!({"keyboard": "ABCDEFG"})).await;
    create(&bus, "B", json!({"secret": "FEDCBA"})).await;
    let mut other_rules = play("A", "h", "ada", "ABCDEF");
    other_rules["rules"] = json!("distance-wordle");
    let mut answers = Vec::new();
    let same_id = [
        play("A", "g", "ada", "BACDEF"),
        play("B", "g", "ada", "BACDEF"),
        guess("g", "AAAAAA"),
    ];
    for message in same_id.into_iter().chain([
        play("A", "g", "bob", "BACDEF"),
        play("A", "h", "ada", "XBCDEF"),
        other_rules,
    ]) {
        let sequence = bus.publish(&message).await;
        bus.drained().await;
        let answer = bus
            .ask(
                "result",
                json!({"game": message["game"], "id": message["id"], "sequence": sequence}),
            )
            .await;
        answers.push(if answer["total"].is_null() {
            answer["error"]["code"].clone()
        } else {
            answer["total"].clone()
        });
    }
    assert_eq!(
        Value::from(answers),
        json!([
            560,
            240,
            300,
            "id_conflict",
            "invalid_guess",
            "invalid_rules"
        ])
    );
    let broken = bus.publish(r#"{"game":"A","id":"x",}"#).await;
    bus.drained().await;
    assert_eq!(
        bus.ask(
            "result",
            json!({"game": "A", "id": "x", "sequence": broken})
        )
        .await["error"]["code"],
        "malformed"
    );
    assert_eq!(
        bus.ask("result", json!({"game": "A", "id": "g"})).await["player"],
        "ada"
    );
    assert_eq!(
        bus.ask("result", json!({"game": "B", "id": "g", "sequence": 1}))
            .await["error"]["code"],
        "not_found"
    );
}

#[tokio::test]
async fn a_board_is_read_by_page_or_around_a_player_live_and_settled() {
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "G", json!({"type": "golden"})).await;
    bus.publish_all((1..=200).map(|n| play("G", n, &n.to_string(), "BACDEF")))
        .await;
    bus.drained().await;
    for _ in 0..2 {
        let ranks = async |mut query: Value| {
            query["game"] = json!("G");
            let board = bus.ask("board", query).await;
            assert_eq!(board["players"], 200);
            brief(&board["rows"], &["rank", "player"])
        };
        assert_eq!(
            ranks(json!({"limit": 2, "offset": 198})).await,
            "199 199, 200 200"
        );
        assert_eq!(
            ranks(json!({"limit": 3, "around": 50})).await,
            "49 49, 50 50, 51 51"
        );
        assert_eq!(
            ranks(json!({"limit": 3, "around": "200"})).await,
            "198 198, 199 199, 200 200"
        );
        assert_eq!(
            ranks(json!({"around": "nobody"})).await + &ranks(json!({"offset": u64::MAX})).await,
            ""
        );
        assert_eq!(
            paid(&close(&bus, "G").await),
            "1 400, 2 250, 3 150, 4 120, 5 80"
        );
    }
    let rows = bus
        .ask("board", json!({"game": "G", "offset": 4, "limit": 2}))
        .await["rows"]
        .take();
    assert_eq!(brief(&rows, &["amount", "clips"]), "80 null, 0 56");
}

/// Counts the reads of the books and the consumers, rather than timing anything.
#[tokio::test]
async fn games_cost_a_few_reads_each_and_no_consumer() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    stream::iter(0..300)
        .map(async |n| create(&bus, &format!("G{n}"), json!({})).await)
        .buffered(50)
        .count()
        .await;
    worker.stop().await;
    let known = (0..3000).map(|n| play(&format!("G{}", n % 300), n, "ada", "BACDEF"));
    bus.publish_all(known.chain((0..3000).map(|n| play("nowhere", n, "ada", "BACDEF"))))
        .await;

    let mut reads = bus
        .nats
        .subscribe("$JS.API.STREAM.MSG.GET.SCORING_BOOKS")
        .await
        .unwrap();
    let _worker = bus.worker(&[]).await;
    bus.drained().await;
    reads.drain().await.unwrap();
    let reads = reads.count().await;
    assert!(reads < 1000, "{reads} reads for 6000 guesses");
    assert_eq!(
        (bus.count("RESULTS").await, board(&bus, "G7").await),
        (3000, "ada 560 10".into())
    );
    until(
        "only the outbox and the referee have a consumer",
        async || bus.api("INFO", Value::Null).await["consumers"] == 2,
    )
    .await;
}

#[tokio::test]
async fn a_flood_of_unknown_games_costs_few_reads_and_hides_no_real_game() {
    const FLOOD: u64 = 10_000;
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    let mut reads = bus
        .nats
        .subscribe("$JS.API.STREAM.MSG.GET.SCORING_BOOKS")
        .await
        .unwrap();
    let flood = async |round| {
        bus.publish_all(
            (0..FLOOD).map(|n| play(&format!("nowhere{round}-{n}"), n, "ada", "BACDEF")),
        )
        .await;
        bus.drained().await;
    };
    flood(0).await;
    reads.drain().await.unwrap();
    let reads = reads.count().await as u64;
    assert!(reads < FLOOD / 4, "{reads} reads for {FLOOD} guesses");

    // Each game is closed just as its guess comes.
    let open_and_play = async |n| {
        let game = format!("G{n}");
        create(&bus, &game, json!({})).await;
        let guess = play(&game, 1, "ada", "BACDEF");
        tokio::join!(
            bus.publish(&guess),
            bus.ask("game.close", json!({"game": game}))
        );
    };
    tokio::join!(
        flood(1),
        stream::iter(0..300).map(open_and_play).buffered(20).count()
    );
    bus.drained().await;
    assert_eq!(
        (bus.count("RESULTS").await, bus.count("REJECTED").await),
        (300, 2 * FLOOD)
    );
}

#[tokio::test]
async fn the_commands_play_a_game() {
    let bus = Bus::start().await;
    bus.cli(&["game", "list"], "")
        .await
        .exits(3)
        .says("no worker is running");
    let _worker = bus.worker(&[]).await;
    let cli = async |line: &str| bus.cli(&line.split(' ').collect::<Vec<_>>(), "").await;
    let wordle = "--rules distance-wordle --number-values 6 --secret 1,3,5,4";
    cli(&format!("game create W {wordle} --pool 9 --ends-at 1h"))
        .await
        .exits(0)
        .says("open");
    cli("game create W --secret ABCDEF")
        .await
        .exits(1)
        .says("game_exists");
    cli("game show nope").await.exits(1).says("unknown_game");
    let mut watcher = Worker::spawn(&mut command(&[
        "board", "W", "--watch", "--server", &bus.url,
    ]));
    watcher.logs("0 players").await;
    cli("submit --game W --player \x1b[2J --id t1 --guess 1,4,3,0")
        .await
        .exits(0)
        .says("feedback 0 2 1 4");
    cli("submit --game W --player \x1b[2J --id t2 --guess 1,3,5,4")
        .await
        .exits(0)
        .says("solved");
    cli("history W \x1b[2J")
        .await
        .exits(0)
        .says("t1")
        .says("t2");
    cli("game close W --wait")
        .await
        .exits(0)
        .says(r#"paid: "\u{1b}[2J" 9"#);
    assert_eq!(
        cli("game show W --json").await.exits(0).lines()[0]["settlement"]["payouts"][0]["score"],
        -2
    );
    assert_eq!(watcher.exit().await.code(), Some(0));
    assert!(watcher.log().contains("settled, 1 player\n") && !watcher.log().contains('\x1b'));
}

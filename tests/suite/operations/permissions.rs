//! The roles of deploy/nats/accounts.conf can do their jobs, and nothing more.

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::{ConnectOptions, Event, RequestErrorKind};
use futures_util::StreamExt;
use futures_util::future::join_all;
use scoring_testbed::Server;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::accounts::{ROLES, with_roles};
use crate::support::{Bus, PATIENCE, Worker, guess, until};

struct Roles {
    operator: Bus,
    game: Bus,
    reader: Bus,
    support: Bus,
    running: Worker,
    server: Server,
}

/// Sets everything up as the manual says, and plays one open game and one blind one.
async fn deployed() -> Roles {
    let (server, running) = with_roles().await;
    let login = async |name| Bus::login(server.url(), name, &format!("p{name}")).await;
    let logins = <[Bus; 5]>::try_from(join_all(ROLES.map(login)).await);
    let [_, operator, mut game, mut reader, mut support] = logins.ok().unwrap();
    for outsider in [&mut game, &mut reader, &mut support] {
        outsider.domain = Some("scoring");
    }

    for (id, kind) in [("open", "classic"), ("blind", "blind")] {
        game.cli(
            &[
                "game", "create", id, "--type", kind, "--secret", "ABCDEF", "--pool", "9",
            ],
            "",
        )
        .await
        .exits(0);
        let guesses: String = (0..40)
            .map(|n| json!({"id": n, "game": id, "player": "ada", "guess": "BACDEF"}).to_string())
            .collect();
        game.cli(&["submit"], &guesses).await.exits(0);
    }
    Roles {
        operator,
        game,
        reader,
        support,
        running,
        server,
    }
}

/// Takes one message from a durable consumer, as any client library would. Returns it with its
/// ack subject.
pub async fn consume(bus: &Bus, operator: &Bus, stream: &str, name: &str) -> (Value, String) {
    let jetstream = async_nats::jetstream::with_domain(bus.nats.clone(), "scoring");
    let consumer: PullConsumer = jetstream
        .get_consumer_from_stream(name, stream)
        .await
        .unwrap();
    let mut batch = consumer
        .batch()
        .max_messages(1)
        .expires(PATIENCE)
        .messages()
        .await
        .unwrap();
    let message = batch.next().await.unwrap().unwrap();
    message.ack().await.unwrap();
    let info = format!("CONSUMER.INFO.{stream}.{name}");
    until("the ack arrives", async || {
        operator.api(&info, Value::Null).await["ack_floor"]["consumer_seq"] == 1
    })
    .await;
    let ack = message.reply.as_ref().unwrap().to_string();
    (serde_json::from_slice(&message.payload).unwrap(), ack)
}

#[tokio::test]
async fn each_role_can_do_its_job() {
    let Roles {
        operator,
        game,
        reader,
        running,
        ..
    } = &deployed().await;
    let mut live = reader.nats.subscribe("scoring.scored.>").await.unwrap();
    reader
        .cli(&["result", "0", "--game", "open"], "")
        .await
        .exits(0)
        .says("560");
    game.cli(&["submit"], &guess("g", "ABCDEF").to_string())
        .await
        .exits(0);
    game.cli(&["submit"], &guess("g", "BACDEF").to_string())
        .await
        .exits(1)
        .says("id_conflict");
    assert_eq!(
        tokio::time::timeout(PATIENCE, live.next())
            .await
            .unwrap()
            .unwrap()
            .subject
            .as_str(),
        "scoring.scored._.g"
    );
    assert_eq!(
        consume(reader, operator, "SCORING_RESULTS", "reader")
            .await
            .0["total"],
        560
    );

    game.cli(&["game", "close", "blind", "--wait"], "")
        .await
        .exits(0)
        .says("paid: ada 9");
    assert_eq!(
        consume(game, operator, "SCORING_SETTLEMENTS", "payments")
            .await
            .0["game"],
        "blind"
    );
    let overdue = [
        "game",
        "create",
        "overdue",
        "--secret",
        "ABCDEF",
        "--ends-at",
        "2020-01-01T00:00:00Z",
    ];
    game.cli(&overdue, "").await.exits(0);
    assert_eq!(operator.settlement("overdue").await["ended_by"], "deadline");
    for line in [
        &["status"][..],
        &["audit", "--repair"],
        &["rejected", "replay", "--all"],
        &["board", "open"],
    ] {
        operator.cli(line, "").await.exits(0);
    }
    operator
        .must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    operator.drained().await;
    for path in ["/page/status", "/page/list", "/page/game?game=open"] {
        assert_eq!(
            crate::support::get(&running.http().await, path)
                .await
                .unwrap()
                .0,
            200,
            "{path}"
        );
    }
    assert!(
        !running.log().contains("no permission")
            && !running.log().contains("one message at a time")
    );
}

#[tokio::test]
async fn support_sees_games_and_the_status_and_no_secret() {
    let mut roles = deployed().await;
    let Roles {
        operator,
        game,
        support,
        ..
    } = &roles;
    let create = ["game", "create", "G", "--secret", "🍎🍌🍇🍓🍒🍑"];
    game.cli(&create, "").await.exits(0);
    let bad = json!({"id": "bad", "secret": "🍎🍌🍇🍓🍒🍑", "guess": "A"});
    game.cli(&["submit"], &bad.to_string()).await.exits(1);
    for (line, shown) in [
        ("game list", "blind"),
        ("game show G --json", "open"),
        ("board open", "560"),
        ("history open ada", "560"),
        ("history blind ada", "sealed"),
        ("status", "1 invalid_guess"),
        ("status --json --unpaid-after 1h", "recent_rejections"),
    ] {
        let ran = support.cli(&Vec::from_iter(line.split(' ')), "").await;
        let ran = ran.exits(0).says(shown);
        assert!(
            !ran.out.contains('🍎') && ran.err.is_empty(),
            "{line}: {ran:?}"
        );
    }
    let fields = async |bus: &Bus| {
        let status = bus.cli(&["status", "--json"], "").await.lines().remove(0);
        assert_eq!(status["workers"].as_array().unwrap().len(), 1);
        Vec::from_iter(status.as_object().unwrap().keys().cloned())
    };
    assert_eq!(fields(support).await, fields(operator).await);

    let read_only = ["game.get", "game.list", "board", "history", "transfers"];
    let endpoints = scoring_client::Request::ENDPOINTS.iter();
    let others = endpoints.filter(|endpoint| !read_only.contains(endpoint));
    let mut subjects = Vec::from_iter(others.map(|endpoint| format!("scoring.api.{endpoint}")));
    subjects.extend(["scoring.guesses", "scoring.commands.G"].map(String::from));
    for stream in [
        "SCORING_GUESSES",
        "SCORING_BOOKS",
        "SCORING_JOURNAL",
        "SCORING_RESULTS",
    ] {
        subjects.push(format!("$JS.scoring.API.STREAM.MSG.GET.{stream}"));
    }
    for subject in subjects {
        let refused = refusal(&roles.server, "support", &subject, &json!({})).await;
        assert_eq!(refused, Refusal::Violation, "{subject}");
    }

    roles.running.stop().await;
    let ran = roles.support.cli(&["status"], "").await;
    ran.exits(3).says("no worker answers on scoring.status");
}

/// How the server turns a request down. Silence is none of these, as a slow answer looks the same.
#[derive(Debug, PartialEq)]
enum Refusal {
    /// The user may not publish to the subject.
    Violation,
    /// Nothing listens on the subject in the user's account.
    NoResponders,
    /// The request stayed in the user's own account, which has no JetStream.
    NoJetStream,
}

/// Sends a request as one of the roles. Panics unless the server refuses it.
async fn refusal(server: &Server, role: &str, subject: &str, body: &Value) -> Refusal {
    const NOT_ENABLED_FOR_ACCOUNT: u32 = 10039;
    // A violation is reported on the connection, and the request gets no answer.
    let (report, mut errors) = mpsc::unbounded_channel();
    let nats = ConnectOptions::with_user_and_password(role.to_owned(), format!("p{role}"))
        .request_timeout(Some(PATIENCE))
        .event_callback(move |event| {
            if let Event::ServerError(error) = event {
                report.send(error.to_string()).ok();
            }
            std::future::ready(())
        })
        .connect(server.url())
        .await
        .unwrap();

    let answer = tokio::select! {
        answer = nats.request(subject.to_owned(), body.to_string().into()) => answer,
        Some(error) = errors.recv() => {
            let violation = format!("Permissions Violation for Publish to \"{subject}\"");
            assert!(error.contains(&violation), "{role} on {subject}: {error}");
            return Refusal::Violation;
        }
    };
    match answer {
        Err(error) if error.kind() == RequestErrorKind::NoResponders => Refusal::NoResponders,
        Err(error) => panic!("{role} on {subject}: {error}"),
        Ok(reply) => {
            let reply: Value = serde_json::from_slice(&reply.payload).unwrap_or_default();
            let code = &reply["error"]["err_code"];
            assert_eq!(
                code, NOT_ENABLED_FOR_ACCOUNT,
                "{role} on {subject}: {reply}"
            );
            Refusal::NoJetStream
        }
    }
}

#[tokio::test]
async fn secrets_are_out_of_reach() {
    let Roles {
        operator,
        game,
        reader,
        server,
        ..
    } = &deployed().await;
    for stream in ["SCORING_GUESSES", "SCORING_BOOKS", "SCORING_JOURNAL"] {
        let first = json!({"seq": 1, "next_by_subj": ">"});
        let consumer = json!({"stream_name": stream, "config": {}});
        // The books have nothing until the first checkpoint.
        let name = stream.trim_start_matches("SCORING_");
        until("the operator can read a message", async || {
            operator.get(name, first.clone()).await.is_some()
        })
        .await;
        for (operation, body, in_own_account) in [
            ("STREAM.MSG.GET", &first, Refusal::NoJetStream),
            ("DIRECT.GET", &first, Refusal::NoResponders),
            ("CONSUMER.CREATE", &consumer, Refusal::NoJetStream),
        ] {
            for role in ["reader", "game"] {
                let own = format!("$JS.API.{operation}.{stream}");
                let refused = refusal(server, role, &own, body).await;
                assert_eq!(refused, in_own_account, "{role} on {own}");
                let imported = format!("$JS.scoring.API.{operation}.{stream}");
                let refused = refusal(server, role, &imported, body).await;
                let expected = match operation {
                    "DIRECT.GET" => Refusal::NoResponders,
                    _ => Refusal::Violation,
                };
                assert_eq!(refused, expected, "{role} on {imported}");
            }
        }
    }
    for role in ["reader", "game"] {
        let refused = refusal(server, role, "scoring.commands.open", &json!({})).await;
        assert_eq!(refused, Refusal::Violation, "{role}");
    }
    let refused = refusal(server, "reader", "scoring.api.game.list", &json!({})).await;
    assert_eq!(refused, Refusal::Violation);

    // Listening to everything, the reader hears the open result and nothing of the blind guess
    // before it.
    let mut everything = reader.nats.subscribe("scoring.>").await.unwrap();
    reader
        .try_request(
            "$JS.scoring.API.STREAM.MSG.GET.SCORING_RESULTS",
            r#"{"seq":1}"#,
        )
        .await
        .unwrap();
    for id in ["blind", "open"] {
        game.cli(
            &[
                "submit", "--game", id, "--player", "bob", "--id", "b", "--guess", "AAAAAA",
            ],
            "",
        )
        .await
        .exits(0);
    }
    assert_eq!(
        tokio::time::timeout(PATIENCE, everything.next())
            .await
            .unwrap()
            .unwrap()
            .subject
            .as_str(),
        "scoring.scored.open.b"
    );
}

#[tokio::test]
async fn a_worker_cannot_change_the_streams_or_move_a_consumer() {
    let Roles { server, .. } = &deployed().await;
    for (subject, body) in [
        ("$JS.API.STREAM.DELETE.SCORING_RESULTS", json!({})),
        ("$JS.API.STREAM.PURGE.SCORING_GUESSES", json!({})),
        ("$JS.API.STREAM.PURGE.SCORING_SETTLEMENTS", json!({})),
        ("$JS.API.STREAM.DELETE.SCORING_BOOKS", json!({})),
        ("$JS.API.STREAM.CREATE.X", json!({"name": "X"})),
        ("$JS.API.CONSUMER.RESET.SCORING_JOURNAL.workers", json!({})),
        (
            "$JS.API.CONSUMER.RESET.SCORING_SETTLEMENTS.payments",
            json!({}),
        ),
        ("$JS.API.CONSUMER.PAUSE.SCORING_JOURNAL.workers", json!({})),
    ] {
        let refused = refusal(server, "worker", subject, &body).await;
        assert_eq!(refused, Refusal::Violation, "{subject}");
    }
}

/// Tries every way that is known to get a message stored on `target`. `allowed` is a subject
/// that this user gets an answer on.
async fn forge(bus: &Bus, target: &str, allowed: &str) {
    // Some replies go only to a subject that somebody listens on.
    let _interest = bus.nats.subscribe(target.to_owned()).await.unwrap();
    bus.nats
        .publish(target.to_owned(), "{}".into())
        .await
        .unwrap();
    let push = json!({
        "stream_name": "SCORING_RESULTS",
        "config": {"deliver_subject": target, "ack_policy": "none"},
    });
    for (subject, body) in [
        ("scoring.guesses", json!("junk")),
        ("scoring.api.game.get", json!({"game": "open"})),
        ("scoring.status", json!({})),
        (
            "$JS.scoring.API.STREAM.MSG.GET.SCORING_RESULTS",
            json!({"seq": 1}),
        ),
        (
            "$JS.scoring.API.CONSUMER.MSG.NEXT.SCORING_RESULTS.reader",
            json!({"batch": 1}),
        ),
        (
            "$JS.scoring.API.CONSUMER.INFO.SCORING_SETTLEMENTS.payments",
            json!({}),
        ),
        (
            "$JS.scoring.API.CONSUMER.CREATE.SCORING_RESULTS",
            push.clone(),
        ),
        ("$JS.API.CONSUMER.CREATE.SCORING_RESULTS", push),
    ] {
        bus.nats
            .publish_with_reply(subject, target.to_owned(), body.to_string().into())
            .await
            .unwrap();
    }
    // An answer shows that the server has been through all of the above.
    let is_answered = async || bus.try_request(allowed, "{}").await.is_some();
    until("the server has answered", is_answered).await;
}

#[tokio::test]
async fn no_role_outside_the_account_can_store_a_result_a_settlement_or_a_command() {
    let Roles {
        operator,
        game,
        reader,
        support,
        ..
    } = &deployed().await;
    let get = "$JS.scoring.API.STREAM.MSG.GET.SCORING_RESULTS";
    for (outsider, allowed) in [(reader, get), (game, get), (support, "scoring.status")] {
        forge(outsider, "scoring.settled.open", allowed).await;
        forge(outsider, "scoring.results.open.forged", allowed).await;
        forge(outsider, "scoring.commands.forged", allowed).await;
    }
    operator.drained().await;
    game.ask("game.get", json!({"game": "open"})).await;
    let forged = json!({"last_by_subj": "scoring.commands.forged"});
    assert!(operator.get("GUESSES", forged).await.is_none());
    assert_eq!(
        (
            operator.count("SETTLEMENTS").await,
            operator.count("RESULTS").await
        ),
        (0, 40)
    );
    assert_eq!(
        operator
            .must("CONSUMER.NAMES.SCORING_RESULTS", json!({}))
            .await["consumers"],
        json!(["reader"])
    );

    // Inside the account a reply subject does get stored, so it is the accounts that stopped it.
    operator
        .nats
        .publish_with_reply("scoring.guesses", "scoring.settled.open", "junk".into())
        .await
        .unwrap();
    until("the confirmation is stored", async || {
        operator.count("SETTLEMENTS").await == 1
    })
    .await;
}

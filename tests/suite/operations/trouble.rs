//! Each kind of trouble is brought about on a real server, and its warning comes and goes.

use std::time::Duration;

use futures_util::StreamExt;
use nix::sys::signal::Signal;
use scoring_testbed::{Series, Server, find_server, series_server};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::games::{create, put_on_hold};
use crate::support::{Bus, Reloadable, Worker, eventually, free_port, get, guess, until};

/// A running worker, as its operator sees it.
struct Watched<'a> {
    bus: &'a Bus,
    worker: Worker,
}

impl<'a> Watched<'a> {
    async fn start(bus: &'a Bus, flags: &[&str]) -> Self {
        bus.cli(&["init", "--consumers"], "").await.exits(0);
        let watched = Self {
            bus,
            worker: bus.worker(flags).await,
        };
        watched.is_ready().await;
        watched
    }

    /// Waits until `worker status` has a warning with these words, or has none.
    async fn status_warns(&self, words: &str, is_expected: bool) {
        until(&format!("{words:?} is {is_expected}"), async || {
            let status = self.bus.cli(&["status", "--unpaid-after", "2s"], "").await;
            let mut warnings = status.out.lines().filter(|it| it.starts_with("warning:"));
            status.code == 0 && warnings.any(|warning| warning.contains(words)) == is_expected
        })
        .await;
    }

    async fn metric_is(&self, series: &str, is_expected: impl Fn(f64) -> bool) {
        let holds = async || is_expected(self.worker.metric(series).await);
        until(&format!("{series} moves"), holds).await;
    }

    async fn shows(&self, words: &str, series: &str, least: f64) {
        self.metric_is(series, |value| value >= least).await;
        self.status_warns(words, true).await;
    }

    async fn clears(&self, words: &str, series: &str, least: f64) {
        self.metric_is(series, |value| value < least).await;
        self.status_warns(words, false).await;
    }

    async fn is_ready(&self) {
        self.readiness_is(200, "ok\n").await;
    }

    async fn readiness_is(&self, code: u16, words: &str) {
        let address = self.worker.http().await;
        until(&format!("/readyz says {words}"), async || {
            get(&address, "/readyz").await == Some((code, words.to_owned()))
        })
        .await;
    }
}

/// Fills 2 MB of storage from a stream of somebody else's, with no guess in sight.
async fn storage_runs_out(config: &str, flags: &[&str], whose: &str, fill: &str) {
    let server = Server::start(&find_server(1).unwrap(), None, config).await;
    let bus = Bus::on(server.unwrap()).await;
    let watched = Watched::start(&bus, flags).await;
    let other = json!({"name": "OTHER", "subjects": ["other"]});
    bus.must("STREAM.CREATE.OTHER", other).await;
    let store = async |bytes| bus.try_request("other", vec![0; bytes]).await.unwrap();

    for _ in 0..2 {
        assert!(store(900_000).await["error"].is_null());
    }
    let nearly = format!("{whose} storage is at 8");
    watched.shows(&nearly, fill, 0.8).await;
    watched.is_ready().await;

    while store(500).await["error"].is_null() {}
    let (full, is_full) = ("storage is full, so guesses", "scoring_storage_full ");
    watched.shows(full, is_full, 1.0).await;
    watched.readiness_is(503, "storage is full\n").await;

    bus.must("STREAM.DELETE.OTHER", Value::Null).await;
    watched.clears(full, is_full, 1.0).await;
    watched.clears("storage is at", fill, 0.8).await;
    watched.is_ready().await;

    let probe = async || {
        bus.get("BOOKS", json!({"last_by_subj": "scoring.books.room"}))
            .await
    };
    until("no probe is left", async || probe().await.is_none()).await;
}

#[tokio::test]
async fn the_servers_storage_runs_out() {
    let monitor = format!("127.0.0.1:{}", free_port());
    let config = format!("http: \"{monitor}\"\njetstream {{ max_file_store: 2MB }}");
    let flags = ["--nats-monitor", &monitor];
    storage_runs_out(&config, &flags, "a server's", "scoring_server_fill_ratio ").await;
}

#[tokio::test]
async fn the_accounts_storage_runs_out() {
    let config = "no_auth_user: u\n\
        accounts { A { jetstream { max_file: 2MB }, users: [{ user: u, password: p }] } }";
    storage_runs_out(config, &[], "the account's", "scoring_account_fill_ratio ").await;
}

#[tokio::test]
async fn a_server_does_not_sync_every_write() {
    let always = "jetstream { sync_interval: always }";
    let (mut monitors, mut buses) = (Vec::new(), Vec::new());
    for (series, setting) in [
        (Series::CURRENT, always),
        (Series::MIDDLE, always),
        (Series::CURRENT, ""),
        (Series::OLDEST, ""),
    ] {
        let monitor = format!("127.0.0.1:{}", free_port());
        let config = format!("http: \"{monitor}\"\n{setting}");
        let server = Server::start(&series_server(series).unwrap(), None, &config).await;
        buses.push(Bus::on(server.unwrap()).await);
        monitors.push(monitor);
    }
    let mistyped = format!("127.0.0.1:{}", free_port());
    let addresses = monitors.iter().chain([&mistyped]);
    let urls = Vec::from_iter(addresses.map(|it| format!("http://ada:hunter2@{it}")));
    let watched = Watched::start(&buses[0], &["--nats-monitor", &urls.join(",")]).await;
    monitors[2..].sort();
    let named = format!(
        "`sync_interval: always` is not set on {}, so",
        monitors[2..].join(", ")
    );
    watched.status_warns(&named, true).await;
    let status = buses[0].cli(&["status", "--json"], "").await.exits(0);
    assert!(!status.out.contains("hunter2"));
    status.says(&format!("cannot read {mistyped} of --nats-monitor"));
}

/// Sends what is published on `subject` to a listener that never answers.
async fn divert(server: &Reloadable, bus: &Bus, subject: &str) -> async_nats::Subscriber {
    let listener = bus.nats.subscribe("nowhere").await.unwrap();
    bus.nats.flush().await.unwrap();
    server
        .reload(&accounts(&format!("\"{subject}\": nowhere")))
        .await;
    listener
}

fn accounts(mappings: &str) -> String {
    format!(
        "no_auth_user: u\naccounts {{ A {{ jetstream: enabled, mappings {{ {mappings} }}, \
         users: [{{ user: u, password: p }}] }} }}"
    )
}

async fn server_that_can_divert() -> (Reloadable, Bus) {
    let server = Reloadable::start(&accounts("")).await;
    let bus = Bus::connect(&[server.port]).await;
    (server, bus)
}

#[tokio::test]
async fn pulls_go_unanswered() {
    let (server, bus) = server_that_can_divert().await;
    let watched = Watched::start(&bus, &[]).await;
    let pulls = "$JS.API.CONSUMER.MSG.NEXT.SCORING_JOURNAL.workers";
    let _listener = divert(&server, &bus, pulls).await;
    let (words, series) = ("have gone unanswered", "scoring_pulls_unanswered_seconds ");
    watched.shows(words, series, 6.0).await;
    watched.readiness_is(503, "pulls go unanswered\n").await;

    bus.publish(&guess("waits", "ABCDEF")).await;
    server.reload(&accounts("")).await;
    watched.clears(words, series, 1.0).await;
    watched.is_ready().await;
    bus.drained().await;
}

#[tokio::test]
async fn there_is_no_referee() {
    let (server, bus) = server_that_can_divert().await;
    // No worker can take over without writing to the journal.
    let _listener = divert(&server, &bus, "scoring.journal").await;
    let worker = bus.worker(&[]).await;
    let watched = Watched { bus: &bus, worker };
    let (words, series) = ("no worker is the referee", "scoring_referee ");
    watched.status_warns(words, true).await;
    assert_eq!(watched.worker.metric(series).await, 0.0);
    // The worker would have dozed off by then, as nothing more happens.
    bus.publish(&guess("waits", "ABCDEF")).await;
    let age = "scoring_oldest_waiting_seconds ";
    watched.metric_is(age, |seconds| seconds > 6.0).await;

    server.reload(&accounts("")).await;
    watched.metric_is(series, |value| value == 1.0).await;
    watched.status_warns(words, false).await;
}

#[tokio::test]
async fn payments_is_missing_and_then_does_not_read() {
    let bus = Bus::start().await;
    let watched = Watched::start(&bus, &[]).await;
    let payments = "SCORING_SETTLEMENTS.payments";
    let (missing, is_missing) = ("payments is missing", "scoring_payments_missing ");
    bus.must(&format!("CONSUMER.DELETE.{payments}"), Value::Null)
        .await;
    watched.shows(missing, is_missing, 1.0).await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    watched.clears(missing, is_missing, 1.0).await;

    create(&bus, "G", json!({})).await;
    bus.ask("game.close", json!({"game": "G"})).await;
    let (unread, age) = ("left a settlement unread", "scoring_oldest_unpaid_seconds ");
    watched.shows(unread, age, 2.0).await;
    let pull = format!("$JS.API.CONSUMER.MSG.NEXT.{payments}");
    let mut inbox = bus.nats.subscribe("inbox").await.unwrap();
    let pulled = bus.nats.publish_with_reply(pull, "inbox", "1".into());
    pulled.await.unwrap();
    let settlement = inbox.next().await.unwrap();
    watched.status_warns(unread, true).await;
    let ack = settlement.reply.unwrap();
    bus.nats.request(ack, "".into()).await.unwrap();
    watched.clears(unread, age, 0.001).await;
}

#[tokio::test]
async fn a_full_log_keeps_a_game_open_past_its_deadline() {
    let bus = Bus::start().await;
    let watched = Watched::start(&bus, &[]).await;
    // The command that creates the game fills it.
    bus.update("GUESSES", json!({"max_msgs": 1})).await;
    let soon = OffsetDateTime::now_utc() + Duration::from_secs(2);
    let settings = json!({"ends_at": soon.format(&Rfc3339).unwrap(), "review": true});
    create(&bus, "G", settings).await;
    let full = "stops commands and deadlines too";
    watched.status_warns(full, true).await;
    let overdue = "1 game is past the deadline and still open (G)";
    watched
        .shows(overdue, "scoring_oldest_overdue_seconds ", 10.0)
        .await;

    bus.update("GUESSES", json!({"max_msgs": -1})).await;
    watched
        .clears(overdue, "scoring_oldest_overdue_seconds ", 0.001)
        .await;
    put_on_hold(&bus, "G", "incomplete").await;
    let (held, count) = ("1 game is held", r#"scoring_held_games{code="incomplete"}"#);
    watched.shows(held, count, 1.0).await;
    bus.ask("game.cancel", json!({"game": "G"})).await;
    watched.clears(held, count, 1.0).await;
}

#[tokio::test]
async fn a_replica_is_lost() {
    let routes = [(); 3].map(|()| free_port());
    let urls = routes.map(|port| format!("nats://127.0.0.1:{port}"));
    let mut servers = Vec::new();
    for port in routes {
        let cluster =
            format!("name: c, listen: 127.0.0.1:{port}, routes: {urls:?}, no_advertise: true");
        servers.push(
            Reloadable::start(&format!("server_name: n{port}\ncluster {{ {cluster} }}")).await,
        );
    }
    let bus = Bus::connect(&[servers[0].port]).await;
    bus.cli(&["init", "--replicas", "3"], "").await.exits(0);
    let watched = Watched::start(&bus, &[]).await;
    watched
        .clears("a replica is lost", "scoring_lost_replicas{", 1.0)
        .await;

    servers[2].process.freeze();
    // Six streams, and the consumer.
    watched
        .shows(
            "SCORING_SETTLEMENTS, workers;",
            "scoring_lost_replicas{",
            7.0,
        )
        .await;
    watched.is_ready().await;
    servers[2].process.signal(Signal::SIGCONT);
    watched
        .clears("a replica is lost", "scoring_lost_replicas{", 1.0)
        .await;
}

#[tokio::test]
async fn the_api_is_slow_and_refuses() {
    let (server, bus) = server_that_can_divert().await;
    let watched = Watched::start(&bus, &[]).await;
    create(&bus, "G", json!({})).await;
    let unknown = bus.ask("game.close", json!({"game": "other"})).await;
    assert_eq!(unknown["error"]["code"], "unknown_game");

    let _listener = divert(&server, &bus, "scoring.commands.G").await;
    let request = async_nats::Request::new()
        .payload(r#"{"game": "G"}"#.into())
        .timeout(None);
    let reply = bus
        .nats
        .send_request("scoring.api.game.close", request)
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&reply.payload).contains("unavailable"));
    server.reload(&accounts("")).await;

    let unavailable = r#"scoring_api_requests_total{outcome="unavailable"}"#;
    watched
        .shows("the API is refusing: 1 of", unavailable, 1.0)
        .await;
    watched
        .shows("the API is slow: ", "scoring_api_seconds_sum ", 1.0)
        .await;
    let stats = eventually("it answers", async || {
        bus.try_request("$SRV.STATS.scoring", "").await
    })
    .await;
    let mut endpoints = stats["endpoints"].as_array().unwrap().iter();
    let close = endpoints
        .find(|it| it["subject"] == "scoring.api.game.close")
        .unwrap();
    assert_eq!(
        (&close["num_requests"], &close["num_errors"]),
        (&json!(2), &json!(2))
    );
    watched.status_warns("the API is", false).await;
}

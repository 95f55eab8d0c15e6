//! What the workers remove: the journal's old batches, archived games' subjects, and forgotten games.
//! An archived game must be as it was to everybody but the broker.

mod at_once;
mod forgetting;
mod repeats;
mod settings;
pub mod trimming;

use scoring_client::Namespace;
use scoring_referee::CatalogueEntry;
use scoring_service::books;
use scoring_service::broker::link::{JetStream, Link};
use scoring_testbed::Series;
use serde_json::{Value, json};

use crate::games::{close, create, play};
use crate::support::{Bus, Worker, command, eventually, on_every_server};

/// Enough for several parts of a book, and for more than one purge.
pub const GUESSES: u64 = 4200;

/// With this in its environment, a worker removes after a second what it would after ten minutes.
pub const HASTE: (&str, &str) = ("SCORING_ON_DISK_AFTER", "1s");

pub async fn hasty_worker(bus: &Bus, flags: &[&str]) -> Worker {
    let mut run = command(&[&["run"], flags].concat());
    let run = run.env("NATS_URL", &bus.url).envs([HASTE]);
    Worker::spawn(run).scoring().await
}

pub async fn turn_on(bus: &Bus) {
    bus.cli(&["init", "--archive-after", "1s"], "")
        .await
        .exits(0);
}

fn streams(bus: &Bus) -> JetStream {
    let link = Link::Nats(bus.nats.clone());
    JetStream::over(link, Namespace::default(), bus.domain)
}

/// Waits until a checkpoint says that a game's subjects are gone. The workers need [`HASTE`].
pub async fn await_gone(bus: &Bus, game: &str) {
    let js = streams(bus);
    let is_gone = async || {
        let saved = books::newest(&js).await.ok()??;
        let mut is_gone = false;
        let visit = |part, listings: Option<Vec<CatalogueEntry>>| {
            is_gone |= part <= saved.checkpoint.chores.archived_through
                && listings.iter().flatten().any(|it| it.game.as_str() == game);
        };
        let catalogue = books::subject(js.names(), books::CATALOGUE);
        let read = books::read_lines(&js, &catalogue, &saved, 0, visit).await;
        read.ok().filter(|_| is_gone)
    };
    eventually(&format!("{game} is archived"), is_gone).await;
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
    let mut worker = hasty_worker(bus, &["--http", "127.0.0.1:0"]).await;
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
    await_gone(bus, "blind").await;
    for stream in ["RESULTS", "REJECTED"] {
        assert_eq!(bus.count(stream).await, 1, "the open game's, in {stream}");
    }
    assert_eq!(worker.metric("scoring_archived_games_total").await, 2.0);
    assert!(!worker.log().contains("WARN"), "{}", worker.log());

    // This one has only the books to go by.
    worker.stop().await;
    let _fresh = hasty_worker(bus, &[]).await;
    assert_eq!(everything().await, before);
    bus.cli(&["audit"], "").await.exits(0).says("2 settlements");
    assert_eq!(close(bus, "open").await["players"], 1);
}

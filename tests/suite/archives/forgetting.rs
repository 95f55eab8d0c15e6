//! `game forget`.

use std::io::Read;

use futures_util::StreamExt;
use scoring_testbed::Series;
use serde_json::{Value, json};

use super::trimming::await_trimmed;
use super::{HASTE, await_gone, hasty_worker, nth_guess, settle, turn_on};
use crate::backup::pause::Pause;
use crate::backup::{Place, pay_next};
use crate::games::{call, close, create, play};
use crate::support::{Bus, Worker, command, eventually, on_every_server};

async fn forget(bus: &Bus, game: &str) {
    let ran = bus.cli(&["game", "forget", game], "").await.exits(0);
    ran.says("is forgotten").says("within about 13 minutes");
}

/// Waits until a worker has erased the game `G`, whose book is then one part.
pub async fn await_erased(bus: &Bus, worker: &Worker) {
    const BOOK: &str = "scoring.books.game.G";
    worker.logs("game G is erased").await;
    let request = json!({"subjects_filter": BOOK});
    let info = bus.must("STREAM.INFO.SCORING_BOOKS", request).await;
    assert_eq!(info["state"]["subjects"][BOOK], 1);
}

/// The subjects of all that is stored about a game, outside the books.
async fn traces(bus: &Bus, game: &str) -> Vec<String> {
    let mut subjects = Vec::new();
    for stream in ["GUESSES", "RESULTS", "REJECTED", "SETTLEMENTS"] {
        for stored in bus.all(stream).await {
            let body: Value = serde_json::from_slice(&stored.body).unwrap();
            if stored.subject.split('.').nth(2) == Some(game) || body["game"] == game {
                subjects.push(stored.subject);
            }
        }
    }
    subjects
}

/// The command that had it forgotten, and its settlement.
const KEPT: [&str; 2] = ["scoring.commands.G", "scoring.settled.G"];

async fn forgets_for_good(bus: &Bus, mut worker: Worker) {
    let board = bus.ask("board", json!({"game": "G"})).await;
    forget(bus, "G").await;
    assert_eq!(
        bus.ask("game.get", json!({"game": "G"})).await["forgotten"],
        true
    );
    assert_eq!(
        bus.ask("history", json!({"game": "G", "all": true})).await["total"],
        0
    );
    for form in ["--csv", "--json"] {
        let history = bus.cli(&["history", "G", form], "").await;
        assert_eq!(history.exits(1).says("have been removed").out, "");
    }
    let result = bus.ask("result", json!({"game": "G", "id": "g1"})).await;
    assert_eq!(result["error"]["code"], "not_found");
    bus.cli(&["game", "export", "G"], "")
        .await
        .exits(1)
        .says("have been removed");
    await_erased(bus, &worker).await;
    assert_eq!(traces(bus, "G").await, KEPT);

    // Every batch is delivered again, and all is audited.
    worker.stop().await;
    bus.must("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    let _worker = hasty_worker(bus, &[]).await;
    create(bus, "next", json!({})).await;
    close(bus, "next").await;
    bus.cli(&["audit", "--repair"], "").await.exits(0);
    forget(bus, "G").await;
    assert_eq!(traces(bus, "G").await, KEPT);
    assert_eq!(bus.ask("board", json!({"game": "G"})).await, board);
}

#[tokio::test]
async fn a_game_that_is_not_archived() {
    let bus = &Bus::start().await;
    let worker = hasty_worker(bus, &[]).await;
    settle(bus, "G", "blind", 10).await;
    forgets_for_good(bus, worker).await;
}

#[tokio::test]
async fn a_game_that_is_archived() {
    let bus = &Bus::start().await;
    turn_on(bus).await;
    let worker = hasty_worker(bus, &[]).await;
    settle(bus, "G", "golden", 10).await;
    await_gone(bus, "G").await;
    forgets_for_good(bus, worker).await;
}

/// A backup's snapshot of a stream, unpacked.
fn snapshot_in(place: &Place, stream: &str) -> Vec<u8> {
    let mut backup = tar::Archive::new(std::fs::File::open(&place.path).unwrap());
    let name = format!("SCORING_{stream}.snapshot");
    let mut entries = backup.entries().unwrap().map(Result::unwrap);
    let entry = entries.find(|entry| entry.path_bytes() == name.as_bytes());
    let mut unpacked = Vec::new();
    let read = minlz::s2::Reader::new(entry.unwrap()).read_to_end(&mut unpacked);
    read.unwrap();
    unpacked
}

on_every_server!(no_guess_is_left_in_the_log_or_in_a_later_backup);

async fn no_guess_is_left_in_the_log_or_in_a_later_backup(series: Series) {
    let bus = &Bus::start_series(series).await;
    let worker = hasty_worker(bus, &[]).await;
    // The second copy of a create must not bring the game back.
    for game in ["open", "G", "G"] {
        create(bus, game, json!({})).await;
    }
    // A guess, its repeat, a reuse of its id and a bad one, each beside another game's.
    let guesses = [
        ("a", "BACDEF"),
        ("a", "BACDEF"),
        ("a", "ABCDXY"),
        ("b", "A"),
    ];
    for (id, code) in guesses {
        bus.publish(&play("open", id, "remembered", code)).await;
        bus.publish(&play("G", id, "forgotten", code)).await;
    }
    call(bus, "G", "called", "forgotten", "FEDCBA").await;
    close(bus, "G").await;
    bus.publish(&play("G", "late", "forgotten", "ABCDEF")).await;
    let others = traces(bus, "open").await;
    forget(bus, "G").await;
    await_erased(bus, &worker).await;
    assert_eq!(traces(bus, "G").await, KEPT);
    assert_eq!(traces(bus, "open").await, others);

    let place = Place::new();
    place.back_up(bus).await.exits(0);
    let log = snapshot_in(&place, "GUESSES");
    let has = |text: &str| memchr::memmem::find(&log, text.as_bytes()).is_some();
    assert!(has("remembered") && !has("forgotten"));

    let target = &Bus::start_series(series).await;
    let restored = place.restore(target, &["--resume"]).await.exits(0);
    restored.says("1 settled, 1 resumed, 0 held");
    assert_eq!(traces(target, "G").await, KEPT);
    let worker = target.worker(&[]).await;
    // The gaps in the log are no loss.
    assert_eq!(close(target, "open").await["players"], 1);
    let view = target.ask("game.get", json!({"game": "G"})).await;
    assert_eq!(view["forgotten"], true);
    assert!(!worker.log().contains("WARN"), "{}", worker.log());
}

#[tokio::test]
async fn nothing_is_erased_until_it_is_on_disk_and_another_worker_finishes_it() {
    let bus = &Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    settle(bus, "G", "classic", 10).await;
    call(bus, "G", "g1", "p1", "ABCDXY").await;
    forget(bus, "G").await;
    let ran = bus.cli(&["submit"], &nth_guess("G", 1).to_string()).await;
    ran.exits(1)
        .says("unknown_game")
        .says("results have been removed");
    assert_eq!(
        call(bus, "G", "g1", "p1", "ABCDXY").await["error"]["code"],
        "unknown_game"
    );
    assert_eq!(bus.count("RESULTS").await, 11);
    worker.stop().await;

    // This one is killed after it has erased three messages, of which the create is the first.
    let pause = Pause::before(bus, "STREAM.MSG.DELETE.SCORING_GUESSES").await;
    let pause = pause.letting_pass(3);
    drop(pause.start(command(&["run"]).envs([HASTE])).await);
    let commands = json!({"seq": 1, "next_by_subj": "scoring.commands.G"});
    let first = bus.get("GUESSES", commands).await.unwrap();
    assert!(first.json()["input"]["command"]["create"].is_null());

    let worker = hasty_worker(bus, &[]).await;
    await_erased(bus, &worker).await;
    let kept = [KEPT[0], "scoring.guesses", "scoring.guesses.api", KEPT[1]];
    assert_eq!(traces(bus, "G").await, kept);
}

#[tokio::test]
async fn only_a_settled_game_can_be_forgotten_or_exported() {
    let bus = &Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(bus, "G", json!({"type": "blind"})).await;
    for verb in ["forget", "export"] {
        let ran = bus.cli(&["game", verb, "G"], "").await;
        assert_eq!(ran.exits(1).says("has to settle first").out, "");
        bus.cli(&["game", verb, "none"], "")
            .await
            .exits(1)
            .says("there is no game");
    }
}

#[tokio::test]
async fn it_waits_for_payments_and_not_for_the_reader() {
    let bus = &Bus::start().await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    let worker = hasty_worker(bus, &[]).await;
    for game in ["waits", "G"] {
        settle(bus, game, "classic", 3).await;
    }
    // Only a consumer that has taken a message holds archiving up.
    let pull = "$JS.API.CONSUMER.MSG.NEXT.SCORING_RESULTS.reader";
    let mut taken = bus.nats.subscribe("taken").await.unwrap();
    let asked = bus.nats.publish_with_reply(pull, "taken", "1".into());
    asked.await.unwrap();
    taken.next().await.unwrap();
    turn_on(bus).await;
    for next in ["waits", "G"] {
        let refused = bus.cli(&["game", "forget", "G"], "").await.exits(1);
        refused.says("payments has not acknowledged");
        assert_eq!(pay_next(bus).await, next);
    }
    worker
        .logs("consumer reader of SCORING_RESULTS has yet to read")
        .await;
    forget(bus, "G").await;
    await_erased(bus, &worker).await;
    await_trimmed(bus).await;
    assert_eq!(
        bus.count("RESULTS").await,
        4,
        "those of the game that waits"
    );
}

#[tokio::test]
async fn a_deposed_referees_part_whose_beginning_was_erased_is_no_damage() {
    let bus = Bus::start().await;
    let mut worker = hasty_worker(&bus, &[]).await;
    settle(&bus, "G", "classic", 3).await;
    let first_part = json!({"seq": 1, "next_by_subj": "scoring.books.game.G"});
    let first_part = async || bus.get("BOOKS", first_part.clone()).await;
    let erased = eventually("it has a book", first_part).await.sequence;
    let board = bus.ask("board", json!({"game": "G"})).await;
    forget(&bus, "G").await;
    await_erased(&bus, &worker).await;

    // The last message of a record, which names the one before it.
    let prefix = [&[5, 1][..], &erased.to_be_bytes()].concat();
    let checksum = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&prefix);
    let late = [&prefix[..], &checksum.to_be_bytes(), b"the rest"].concat();
    bus.try_request("scoring.books.game.G", late).await.unwrap();
    create(&bus, "later", json!({})).await;
    let later_book = async || {
        bus.get("BOOKS", json!({"last_by_subj": "scoring.books.game.later"}))
            .await
    };
    let later_part = eventually("a later part is stored", later_book)
        .await
        .sequence;
    let checkpoint = json!({"seq": later_part, "next_by_subj": "scoring.books.checkpoint"});
    eventually("it counts", async || {
        bus.get("BOOKS", checkpoint.clone()).await
    })
    .await;
    worker.stop().await;

    let worker = bus.worker(&[]).await;
    assert_eq!(bus.ask("board", json!({"game": "G"})).await, board);
    assert!(!worker.log().contains("set aside"));
}

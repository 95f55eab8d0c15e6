//! A backup under load, the loss of the server, a restore onto three, and more play.

use std::collections::BTreeMap;
use std::time::Duration;

use scoring_testbed::Series;
use serde_json::{Value, json};

use super::pause::Pause;
use super::{Place, backlog, consume, pay_next, play, port_of, settle, start_game, three_servers};
use crate::support::{Bus, Stored, UNPARSABLE, guess, on_every_server, publish_raw};

on_every_server!(a_backup_under_load_plays_on_with_three_replicas);

const SETTLED: [&str; 4] = ["paid", "paid-meanwhile", "settled-meanwhile", "unpaid"];
const MOST_LOAD: u32 = 2000;

/// Keeps playing the game `open`, with some guesses that are sent again and some bad ones.
async fn load(bus: &Bus) {
    for n in 0..MOST_LOAD {
        let code = if n % 10 == 9 { "ABC" } else { "XBCDEF" };
        let sent = play("open", n - u32::from(n % 7 == 1), "cy", code);
        bus.publish(&sent).await;
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    std::future::pending().await
}

/// Has something happen between each two steps of the backup.
async fn back_up_eventfully(source: &Bus, place: &Place) {
    let pause = Pause::before(source, "SNAPSHOT.SCORING_REJECTED").await;
    let mut backup = pause.run(&["backup", &place.path]).await;
    // The books, the journal and the results have been copied.
    assert_eq!(pay_next(source).await, "paid-meanwhile");
    let late = play("settled-meanwhile", "late", "bob", "ABCDFE");
    source.publish(&late).await;
    settle(source, "settled-meanwhile").await;
    assert_eq!(pay_next(source).await, "settled-meanwhile");
    consume(source, "RESULTS", "reader", 3).await;

    pause.move_to("SNAPSHOT.SCORING_GUESSES", &mut backup).await;
    // So have the settlements.
    start_game(source, "created-meanwhile", "golden").await;
    settle(source, "unpaid").await;
    source.drained().await;
    pause.finish(backup).await;
}

async fn boards(bus: &Bus) -> Vec<Value> {
    let mut boards = Vec::new();
    for game in SETTLED.into_iter().chain(["created-meanwhile"]) {
        boards.push(bus.ask("board", json!({"game": game})).await);
    }
    boards
}

fn bodies(messages: &[Stored]) -> BTreeMap<&str, &[u8]> {
    let pairs = messages.iter().map(|each| (&*each.subject, &*each.body));
    pairs.collect()
}

async fn a_backup_under_load_plays_on_with_three_replicas(series: Series) {
    let source = Bus::start_series(series).await;
    source
        .cli(&["init", "--consumers", "--ack-wait", "2s"], "")
        .await
        .exits(0);
    let worker = source.worker(&[]).await;
    for game in SETTLED {
        start_game(&source, game, "classic").await;
    }
    start_game(&source, "open", "blind").await;
    let odd = (UNPARSABLE[0], guess("odd", "BACDEF").to_string());
    publish_raw(port_of(&source.url), &[odd]).await[0].unwrap();
    settle(&source, "paid").await;
    settle(&source, "paid-meanwhile").await;
    assert_eq!(pay_next(&source).await, "paid");
    source.drained().await;
    let early_results = source.all("RESULTS").await;

    let place = Place::new();
    tokio::select! {
        () = load(&source) => {}
        () = back_up_eventfully(&source, &place) => {}
    }
    source.drained().await;
    let guesses = source.all("GUESSES").await;
    let results = source.all("RESULTS").await;
    let settlements = source.all("SETTLEMENTS").await;
    let boards_before = boards(&source).await;
    drop((worker, source));

    let (_cluster, target) = three_servers().await;
    let flags = ["--resume", "--json"];
    let report = place
        .restore(&target, &flags)
        .await
        .exits(0)
        .lines()
        .remove(0);
    let games = json!({"settled": 4, "resumed": 2, "held": 0, "unreadable": 0});
    assert_eq!(report["games"], games);
    assert_eq!(target.info("GUESSES").await["config"]["num_replicas"], 3);

    // Other servers answer from here on, so they too must have everything.
    for stream in ["GUESSES", "SETTLEMENTS"] {
        let operation = format!("STREAM.LEADER.STEPDOWN.SCORING_{stream}");
        target.must(&operation, Value::Null).await;
    }
    // Each is compared whole: its sequence, its stamp, its headers and its body.
    let cut = report["last_guess"].as_u64().unwrap() as usize;
    assert_eq!(target.all("GUESSES").await, guesses[..cut]);
    let restored_settlements = target.all("SETTLEMENTS").await;
    assert_eq!(restored_settlements[..2], settlements[..2]);
    assert_eq!(bodies(&restored_settlements), bodies(&settlements));

    // The workers store the results again that came after their stream was copied.
    let worker = target.worker(&[]).await;
    target.drained().await;
    let restored_results = target.all("RESULTS").await;
    assert_eq!(restored_results[..early_results.len()], early_results);
    assert_eq!(bodies(&restored_results), bodies(&results));
    let unread = backlog(&target, "RESULTS", "reader").await;
    assert_eq!(unread, results.len() as u64 - 3);
    assert!(!worker.log().contains("lost messages"), "{}", worker.log());
    assert_eq!(boards(&target).await, boards_before);
    target
        .publish(&play("open", "after", "dee", "ABCDEF"))
        .await;
    let settlement = settle(&target, "open").await;
    let winners = settlement["payouts"].as_array().unwrap().iter();
    let winners: Vec<_> = winners.map(|payout| &payout["player"]).collect();
    assert_eq!(winners, ["dee", "ada", "cy", "bob"]);
    settle(&target, "created-meanwhile").await;

    for game in ["unpaid", "open", "created-meanwhile"] {
        assert_eq!(pay_next(&target).await, game);
    }
    assert_eq!(target.count("SETTLEMENTS").await, 6);
    target.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn a_cluster_is_restored_to_one_server_with_one_replica() {
    let (_cluster, source) = three_servers().await;
    let init = ["init", "--replicas", "3", "--consumers"];
    source.cli(&init, "").await.exits(0);
    let _worker = source.worker(&[]).await;
    for game in ["paid", "unpaid"] {
        start_game(&source, game, "classic").await;
        settle(&source, game).await;
    }
    assert_eq!(pay_next(&source).await, "paid");
    let place = Place::new();
    place.back_up(&source).await.exits(0);

    let target = Bus::start().await;
    let refused = place.restore(&target, &["--replicas", "3"]).await;
    refused.exits(3).says("--replicas 3");
    assert!(super::stream_names(&target).await.is_null());

    let restored = place.restore(&target, &[]).await.exits(0);
    restored.says("had 3 replicas, and here they get 1");
    assert_eq!(target.all("GUESSES").await, source.all("GUESSES").await);
    assert_eq!(pay_next(&target).await, "unpaid");
}

/// Guesses of 60 KB that do not compress.
fn bulky(count: usize) -> impl Iterator<Item = Value> {
    let padding = || String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(60_000));
    let paddings: Vec<String> = std::iter::repeat_with(padding).take(20).collect();
    (0..count).map(move |n| json!({"padding": paddings[n % paddings.len()]}))
}

/// 2.10 saves the files that a stream had when it began, and then the index of those it has by now.
#[tokio::test]
async fn a_stream_that_grew_by_whole_files_during_its_snapshot_has_no_gap() {
    let source = Bus::start_series(Series::MIDDLE).await;
    source.cli(&["init"], "").await.exits(0);
    // More than the server sends before it waits for an ack.
    source.publish_all(bulky(300)).await;
    let more: Vec<Value> = bulky(150).collect();
    let pause = Pause::before(&source, "SNAPSHOT.ACK.SCORING_GUESSES").await;
    let place = Place::new();
    let backup = pause.run(&["backup", &place.path]).await;
    source.publish_all(more).await;
    pause.finish(backup).await;

    let target = Bus::start_series(Series::MIDDLE).await;
    place.restore(&target, &[]).await.exits(0);
    let kept = target.count("GUESSES").await;
    assert!(kept >= 300);
    assert_eq!(target.publish("{}").await, kept + 1);
}

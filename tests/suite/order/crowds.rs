//! Many players, many results, or one game in trouble, change nothing for anybody else.

use std::cell::Cell;
use std::collections::BTreeSet;

use scoring_testbed::Series;
use serde_json::json;

use super::several_workers;
use crate::games::{call, close, create, paid, play};
use crate::power_loss::machine::Machine;
use crate::power_loss::marked;
use crate::support::disk::Part;
use crate::support::{Bus, guess, until};

#[tokio::test]
async fn every_winner_of_a_funded_game_is_listed_after_a_power_loss() {
    // With names this long, one message has no room for so many payouts.
    const WINNERS: u64 = 2000;
    let name = |number: u64| format!("{number:0250}");
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    create(&bus, "G", json!({"pool": 0})).await;
    let earlier = machine.moment(&bus).await;
    let fund = json!({"game": "G", "id": "f", "amount": 7 * WINNERS});
    bus.ask("game.fund", fund).await;
    bus.publish_all((0..WINNERS).map(|n| play("G", n, &name(n), "BACDEF")))
        .await;
    assert_eq!(close(&bus, "G").await["more"], true);

    machine.lose(&[Part::Journal, Part::Books], &earlier).await;
    machine.start_worker().await;
    bus.decided().await;

    let mut winners = BTreeSet::new();
    for offset in (0..WINNERS).step_by(1000) {
        let page = json!({"game": "G", "offset": offset, "limit": 1000});
        for row in bus.ask("board", page).await["rows"].as_array().unwrap() {
            assert_eq!(row["amount"], 7, "{row}");
            winners.insert(row["player"].as_str().unwrap().to_owned());
        }
    }
    assert!(winners.into_iter().eq((0..WINNERS).map(name)));
}

#[tokio::test]
async fn a_listeners_own_stream_keeps_every_result() {
    const GUESSES: u64 = 2000;
    let bus = Bus::start_series(Series::CURRENT).await;
    bus.prepare(&[]).await;
    let own = json!({"name": "SCORING_OWN", "subjects": ["scoring.scored.>"]});
    bus.must("STREAM.CREATE.SCORING_OWN", own).await;
    bus.publish_all((0..GUESSES).map(|n| guess(&format!("g{n}"), "BACDEF")))
        .await;
    let _worker = bus.batching_worker().await;
    bus.drained().await;

    let results = bus.all("RESULTS").await;
    let is_batched = results
        .iter()
        .any(|it| it.header("Nats-Batch-Id").is_some());
    assert!(is_batched, "no result was stored in a batch");
    let has_all = async || bus.count("OWN").await == GUESSES;
    until("the listener's stream has every result", has_all).await;
}

#[tokio::test]
async fn a_busy_room_ends_at_the_place_of_its_close() {
    let bus = Bus::start().await;
    let _workers = several_workers(&bus).await;
    create(&bus, "G", json!({})).await;
    let (sent, is_closed) = (Cell::new(0), Cell::new(false));
    let burst = async || {
        let first = sent.replace(sent.get() + 100);
        bus.publish_all((first..sent.get()).map(|n| play("G", n, &format!("p{n}"), "BACDEF")))
            .await;
    };
    let keep_playing = async {
        while !is_closed.get() {
            burst().await;
        }
        burst().await;
    };
    let close_meanwhile = async {
        let settlement = close(&bus, "G").await;
        is_closed.set(true);
        settlement
    };
    burst().await;
    let (settlement, ()) = tokio::join!(close_meanwhile, keep_playing);

    // The game's first command is its creation.
    let query = json!({"seq": 2, "next_by_subj": "scoring.commands.G"});
    let close = bus.get("GUESSES", query).await.unwrap().sequence;
    assert_eq!(settlement["end_sequence"], close);
    assert_eq!(settlement["players"], close - 2);
    assert!(close < bus.position().await);
}

#[tokio::test]
async fn a_game_pays_before_the_results_of_a_flood_in_another_are_stored() {
    const FLOOD: u64 = 1500;
    let bus = Bus::start().await;
    let _worker = bus.worker(&[]).await;
    create(&bus, "room", json!({"review": true})).await;
    create(&bus, "other", json!({})).await;
    bus.update("RESULTS", json!({"max_msgs": 1})).await;

    let players = (0..FLOOD / 2).map(|n| play("room", n, &format!("p{n}"), "BACDEF"));
    let repeats = (FLOOD / 2..FLOOD).map(|n| play("room", n, "eve", "ABCDEF"));
    bus.publish_all(players.chain(repeats)).await;
    bus.publish(&play("other", 1, "ada", "ABCDEF")).await;

    assert_eq!(paid(&bus.settlement("other").await), "ada 1000");
    assert!(bus.count("RESULTS").await <= 1);
    bus.update("RESULTS", json!({"max_msgs": -1})).await;
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, FLOOD + 1);
}

#[tokio::test]
async fn a_game_pays_while_earlier_guesses_of_an_unreadable_one_wait() {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    create(&bus, "bad", json!({})).await;
    create(&bus, "other", json!({})).await;
    marked(&bus).await;
    worker.stop().await;
    // With neither its book nor its creation, nothing can bring the game back.
    for (stream, subject) in [("BOOKS", "books.game"), ("GUESSES", "commands")] {
        let query = json!({"last_by_subj": format!("scoring.{subject}.bad")});
        let stored = bus.get(stream, query).await.unwrap();
        let delete = format!("STREAM.MSG.DELETE.SCORING_{stream}");
        bus.must(&delete, json!({"seq": stored.sequence})).await;
    }
    bus.publish_all((0..3000).map(|n| play("bad", n, "eve", "BACDEF")))
        .await;
    let _worker = bus.worker(&[]).await;

    call(&bus, "other", 1, "ada", "BACDEF").await;
    assert_eq!(paid(&close(&bus, "other").await), "ada 1000");
    let view = bus.ask("game.get", json!({"game": "bad"})).await;
    assert_eq!(view["error"]["code"], "game_unreadable", "{view}");
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 1);
    assert_eq!(bus.count("REJECTED").await, 0);
}

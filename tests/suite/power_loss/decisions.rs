//! The journal and the books can be made again from the log, so losing them changes no game.

use scoring_testbed::Series;
use serde_json::{Value, json};

use super::machine::Machine;
use super::{contents, marked, settle};
use crate::games::{call, create, paid, play};
use crate::support::disk::Moment;
use crate::support::disk::Part::{self, *};
use crate::support::{Bus, guess, on_every_server, until};

const GAMES: [&str; 7] = [
    "funded",
    "ruled",
    "cancelled",
    "open",
    "tied",
    "drawn",
    "timed",
];

// The servers differ in what they do with a consumer that is ahead of its stream.
on_every_server!(
    a_lost_journal_is_decided_again_the_same,
    all_games_come_out_the_same_from_the_guesses_alone,
);

async fn a_lost_journal_is_decided_again_the_same(series: Series) {
    let machine = lose_and_compare(series, &[Journal]).await;
    machine.reports_only(&[Journal]).await;
}

async fn all_games_come_out_the_same_from_the_guesses_alone(series: Series) {
    let lost = [Journal, Books, Results, Rejected, Settlements, Consumer];
    lose_and_compare(series, &lost).await;
}

#[tokio::test]
async fn lost_books_are_written_again_from_the_journal() {
    lose_and_compare(Series::CURRENT, &[Books]).await;
}

#[tokio::test]
async fn lost_books_are_written_again_from_the_log_once_the_journal_is_trimmed() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    let earlier = begin_games(&mut machine, &bus).await;
    machine.while_off(|_| ()).await;
    let trims_soon = [("SCORING_ON_DISK_AFTER", "1s")];
    machine.start_worker_with(&trims_soon).await;
    play_on(&bus).await;
    let needed = bus.decided().await;
    // The journal is kept from the checkpoint before the newest, so there has to be one more.
    marked(&bus).await;
    bus.publish(&guess("later", "AAAAAA")).await;
    until("the journal is trimmed", async || {
        bus.info("JOURNAL").await["state"]["first_seq"].as_u64() >= Some(needed)
    })
    .await;
    assert_nothing_changes(&mut machine, &bus, &[Books], &earlier).await;
}

async fn lose_and_compare(series: Series, lost: &[Part]) -> Machine {
    let (mut machine, bus) = Machine::start(series).await;
    let earlier = begin_games(&mut machine, &bus).await;
    play_on(&bus).await;
    assert_nothing_changes(&mut machine, &bus, lost, &earlier).await;
    machine
}

/// Returns a moment at which the books have some games, all of them open.
async fn begin_games(machine: &mut Machine, bus: &Bus) -> Moment {
    create(bus, "funded", json!({"pool_per_guess": 10})).await;
    create(bus, "ruled", json!({"review": true})).await;
    create(bus, "cancelled", json!({})).await;
    create(bus, "open", json!({"max_attempts": 1})).await;
    for game in &GAMES[..4] {
        bus.publish(&play(game, 1, "bob", "AAAAAA")).await;
    }
    marked(bus).await;
    machine.moment(bus).await
}

/// Uses every command, and all that a worker draws or times. Only `open` is left unsettled.
async fn play_on(bus: &Bus) {
    create(bus, "tied", json!({"type": "golden", "weights": [3, 1]})).await;
    create(bus, "timed", json!({"duration": 1})).await;
    let keyboard = ["A", "B", "C", "D", "E", "F"];
    let drawn = json!({"type": "blind", "secret": null, "keyboard": keyboard});
    create(bus, "drawn", drawn).await;
    for game in ["funded", "open"] {
        let fund = json!({"game": game, "id": "f", "amount": 500});
        bus.ask("game.fund", fund).await;
    }
    bus.publish_all(GAMES.map(|game| play(game, 2, "ada", "BACDEF")))
        .await;
    bus.publish_all([
        play("tied", 3, "bob", "ABCDFE"),
        play("tied", 2, "eve", "ABCDEF"),
        play("ruled", 3, "eve", "ABCDEF"),
        play("open", 3, "bob", "ABCDEF"),
        guess("own", "BACDEF"),
    ])
    .await;

    let eve = json!({"game": "ruled", "player": "eve", "reason": "a bot"});
    bus.ask("game.disqualify", eve).await;
    bus.ask("game.settle", json!({"game": "ruled"})).await;
    bus.ask("game.cancel", json!({"game": "cancelled"})).await;
    assert_eq!(paid(&bus.settlement("ruled").await), "ada 1000");
    assert_eq!(bus.settlement("cancelled").await["void"], "cancelled");
    assert_eq!(paid(&settle(bus, "funded").await), "ada 1520");
    assert_eq!(paid(&settle(bus, "tied").await), "ada 750, bob 250");
    assert_eq!(paid(&settle(bus, "drawn").await), "ada 1000");
    assert_eq!(bus.settlement("timed").await["ended_by"], "deadline");
}

async fn assert_nothing_changes(machine: &mut Machine, bus: &Bus, lost: &[Part], since: &Moment) {
    marked(bus).await;
    let before = all_that_shows(bus).await;
    machine.lose(lost, since).await;
    machine.start_worker().await;
    marked(bus).await;
    assert_eq!(all_that_shows(bus).await, before);

    // A consumer that was left beyond the journal's end would pass over this guess.
    let results = bus.count("RESULTS").await;
    call(bus, "open", 4, "cy", "XBCDEF").await;
    let is_stored = async || bus.count("RESULTS").await == results + 1;
    until("a new result is stored", is_stored).await;
    assert_eq!(paid(&settle(bus, "open").await), "ada 1500");
    bus.drained().await;
    bus.cli(&["audit"], "").await.exits(0);
}

/// What the API says of each game, and what the output streams have.
async fn all_that_shows(bus: &Bus) -> Vec<Value> {
    let mut all = vec![bus.ask("game.list", json!({})).await];
    for game in GAMES {
        all.push(bus.ask("board", json!({"game": game})).await);
        all.push(bus.ask("history", json!({"game": game, "all": true})).await);
    }
    for stream in ["RESULTS", "REJECTED", "SETTLEMENTS"] {
        all.push(json!(contents(bus, stream).await));
    }
    all
}

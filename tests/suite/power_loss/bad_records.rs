//! One message that the disk has damaged stops nothing for long. Only one in the log can hold a game.
//!
//! A server may drop such a message, or keep it in its index and fail to read it.

use scoring_testbed::Series;
use serde_json::json;

use super::machine::Machine;
use super::{force, marked, settle};
use crate::games::{board, create, paid, play};
use crate::support::disk::{Part, damage};
use crate::support::{Bus, until};

/// Ada's guess is the log's third message, and has a batch of its own.
async fn start_game() -> (Machine, Bus) {
    let (machine, bus) = Machine::start(Series::CURRENT).await;
    create(&bus, "G", json!({})).await;
    for (player, code) in [("bob", "AAAAAA"), ("ada", "BACDEF"), ("cy", "FBCDEA")] {
        bus.publish(&play("G", player, player, code)).await;
        bus.drained().await;
    }
    (machine, bus)
}

/// Damages the first message of a stream that has `text` in it.
async fn assert_harmless(mut machine: Machine, bus: &Bus, stream: Part, text: &str) {
    machine.while_off(|store| damage(stream, store, text)).await;
    bus.publish(&play("G", "dee", "dee", "XBCDEF")).await;
    machine.start_worker().await;

    until("the game has had every guess", async || {
        bus.ask("board", json!({"game": "G"})).await["players"] == 4
    })
    .await;
    assert_eq!(paid(&settle(bus, "G").await), "ada 1000");
    let rows = "ada 560 1, dee 500 1, cy 400 1, bob 300 1";
    assert_eq!(board(bus, "G").await, rows);
    let query = json!({"last_by_subj": "scoring.results.G.dee"});
    let is_stored = async || bus.get("RESULTS", query.clone()).await.is_some();
    until("the new guess has its result", is_stored).await;
}

#[tokio::test]
async fn a_game_whose_book_is_damaged_is_built_again_from_the_log() {
    let (machine, bus) = start_game().await;
    marked(&bus).await;
    assert_harmless(machine, &bus, Part::Books, "books.game.G").await;
}

#[tokio::test]
async fn a_damaged_checkpoint_is_passed_over() {
    let (machine, bus) = start_game().await;
    marked(&bus).await;
    assert_harmless(machine, &bus, Part::Books, "books.checkpoint").await;
}

#[tokio::test]
async fn a_damaged_batch_is_decided_again() {
    let (mut machine, bus) = start_game().await;
    // With no checkpoint, the whole journal is needed.
    machine.while_off(|_| ()).await;
    bus.must("STREAM.PURGE.SCORING_BOOKS", json!({})).await;
    assert_harmless(machine, &bus, Part::Journal, "Scoring-Sequence: 3").await;
}

#[tokio::test]
async fn a_damaged_result_is_never_left_off_a_final_board() {
    let (machine, bus) = start_game().await;
    assert_harmless(machine, &bus, Part::Results, r#""player":"ada""#).await;
}

#[tokio::test]
async fn junk_among_a_games_results_changes_nothing() {
    let (_machine, bus) = start_game().await;
    let stored = bus.try_request("scoring.results.G.dee", "junk").await;
    assert_eq!(stored.unwrap()["seq"], 4);
    bus.publish(&play("G", "dee", "dee", "ABCDEF")).await;
    assert_eq!(paid(&bus.settlement("G").await), "dee 1000");
    bus.drained().await;
}

#[tokio::test]
async fn a_guess_that_is_damaged_before_it_is_read_holds_its_game() {
    let (mut machine, bus) = start_game().await;
    machine.while_off(|_| ()).await;
    bus.publish(&play("G", "dee", "dee", "ABCDEF")).await;
    bus.publish(&play("G", "eve", "eve", "XBCDEF")).await;
    machine
        .while_off(|store| damage(Part::Guesses, store, r#""player":"dee""#))
        .await;
    machine.start_worker().await;

    assert_eq!(paid(&force(&bus, "G").await), "ada 1000");
}

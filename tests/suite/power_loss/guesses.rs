//! Lost guesses cannot be made again, and their sequences go to new ones.

use scoring_testbed::Series;
use serde_json::json;

use super::machine::Machine;
use super::{assert_held, force, marked, settle};
use crate::games::{board, call, create, paid, play};
use crate::support::disk::Part::{self, *};
use crate::support::on_every_server;

on_every_server!(games_that_were_unsettled_when_guesses_were_lost_are_held);

async fn games_that_were_unsettled_when_guesses_were_lost_are_held(series: Series) {
    let (mut machine, bus) = Machine::start(series).await;
    create(&bus, "open", json!({"type": "golden", "weights": [3, 1]})).await;
    create(&bus, "ended", json!({"review": true})).await;
    bus.publish(&play("open", 1, "bob", "AAAAAA")).await;
    bus.publish(&play("ended", 1, "bob", "ABCDEF")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish(&play("open", 2, "bob", "FBCDEA")).await;
    bus.publish(&play("open", 3, "bob", "AAAAAA")).await;
    assert_eq!(bus.publish(&play("open", 4, "ada", "BACDEF")).await, 7);
    create(&bus, "late", json!({})).await;
    bus.drained().await;

    machine.lose(&[Guesses], &earlier).await;
    // Cy equals Ada's score later, and yet with a lower sequence.
    assert_eq!(bus.publish(&play("open", 5, "cy", "ABCDFE")).await, 5);
    // This would end its game and pay, were it decided before the hold.
    bus.publish(&play("late", 1, "dee", "ABCDEF")).await;
    machine.start_worker().await;

    // What the journal has of the lost guesses still counts.
    assert_eq!(paid(&force(&bus, "open").await), "ada 750, cy 250");
    assert_eq!(board(&bus, "open").await, "ada 560 1, cy 560 1, bob 400 3");
    assert_eq!(paid(&force(&bus, "late").await), "dee 1000");
    // A ruling on it may have been lost.
    assert_held(&bus, "ended").await;
    machine.reports_only(&[Guesses]).await;

    create(&bus, "new", json!({})).await;
    bus.publish(&play("new", 1, "eve", "AAAAAA")).await;
    assert_eq!(paid(&settle(&bus, "new").await), "eve 1000");
    bus.drained().await;
    assert_eq!(bus.count("RESULTS").await, 8);
    assert_eq!(bus.count("REJECTED").await, 0);
}

#[tokio::test]
async fn the_journal_alone_shows_that_a_guess_was_lost() {
    let board = lose_adas_guess(&[Guesses, Books, Results]).await;
    assert_eq!(board, "ada 560 1, cy 400 3, bob 300 1");
}

#[tokio::test]
async fn a_result_alone_shows_that_a_guess_was_lost() {
    let board = lose_adas_guess(&[Guesses, Journal, Books]).await;
    assert_eq!(board, "cy 400 3, bob 300 1");
}

#[tokio::test]
async fn a_checkpoint_alone_shows_that_a_guess_was_lost() {
    let board = lose_adas_guess(&[Guesses, Journal, Results]).await;
    assert_eq!(board, "cy 400 3, bob 300 1");
}

/// New guesses then make the log longer than it was. Returns the board of the game that was held.
async fn lose_adas_guess(lost: &[Part]) -> String {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    create(&bus, "G", json!({})).await;
    bus.publish(&play("G", 1, "bob", "AAAAAA")).await;
    let earlier = machine.moment(&bus).await;
    bus.publish(&play("G", 2, "ada", "BACDEF")).await;
    marked(&bus).await;

    machine.lose(lost, &earlier).await;
    bus.publish_all((3..6).map(|id| play("G", id, "cy", "FBCDEA")))
        .await;
    machine.start_worker().await;

    force(&bus, "G").await;
    machine.reports(&[Guesses]).await;
    board(&bus, "G").await
}

#[tokio::test]
async fn a_game_that_is_created_again_does_not_pay_without_its_earlier_players() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    let earlier = machine.moment(&bus).await;
    create(&bus, "G", json!({})).await;
    call(&bus, "G", 1, "ada", "BACDEF").await;
    bus.drained().await;

    machine.lose(&[Guesses, Journal, Books], &earlier).await;
    machine.start_worker().await;
    create(&bus, "G", json!({})).await;
    call(&bus, "G", 2, "bob", "AAAAAA").await;
    assert_held(&bus, "G").await;
}

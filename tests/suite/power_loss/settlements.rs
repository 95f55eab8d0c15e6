//! A game that has paid never pays differently, whichever of its traces are lost.

use scoring_testbed::Series;
use serde_json::json;

use super::machine::Machine;
use super::{assert_held, contents, marked, settle};
use crate::backup::{Place, pay_next};
use crate::games::{call, create, paid, play};
use crate::support::disk::Moment;
use crate::support::disk::Part::{self, *};
use crate::support::{Bus, on_every_server};

on_every_server!(
    a_lost_settlement_is_stored_again_the_same,
    payments_gets_a_settlement_that_reuses_a_sequence,
);

/// The blind game `paid` has paid, and the game `open` is open.
struct Scene {
    machine: Machine,
    bus: Bus,
    /// From when both were open.
    earlier: Moment,
    settlements: Vec<(String, String)>,
}

impl Scene {
    async fn start(series: Series) -> Self {
        let (mut machine, bus) = Machine::start(series).await;
        create(&bus, "paid", json!({"type": "blind"})).await;
        create(&bus, "open", json!({})).await;
        bus.publish(&play("paid", 1, "bob", "AAAAAA")).await;
        let earlier = machine.moment(&bus).await;
        bus.publish(&play("paid", 2, "ada", "XBCDEF")).await;
        bus.publish(&play("open", 1, "bob", "AAAAAA")).await;
        assert_eq!(paid(&settle(&bus, "paid").await), "ada 616, bob 384");
        marked(&bus).await;
        Self {
            settlements: contents(&bus, "SETTLEMENTS").await,
            machine,
            bus,
            earlier,
        }
    }

    async fn lose(&mut self, lost: &[Part]) {
        self.machine.lose(lost, &self.earlier).await;
        // The secret has been revealed, and Eve would win if the game were open again.
        self.bus.publish(&play("paid", 3, "eve", "ABCDEF")).await;
        self.machine.start_worker().await;
        marked(&self.bus).await;
    }

    async fn assert_settlement_stands(&self) {
        let bus = &self.bus;
        assert_eq!(contents(bus, "SETTLEMENTS").await, self.settlements);
        let board = bus.ask("board", json!({"game": "paid"})).await;
        assert_eq!(board["state"], "settled", "{board}");
        assert_eq!(paid(&json!({"payouts": board["rows"]})), "ada 616, bob 384");
        let refusal = bus.ask("game.cancel", json!({"game": "paid"})).await;
        assert_eq!(refusal["error"]["code"], "game_settled", "{refusal}");
        let late = call(bus, "paid", 4, "eve", "ABCDEF").await;
        assert_eq!(late["reason"], "after_end", "{late}");
    }
}

async fn a_lost_settlement_is_stored_again_the_same(series: Series) {
    let mut scene = Scene::start(series).await;
    scene.lose(&[Settlements]).await;
    scene.assert_settlement_stands().await;
    assert_eq!(paid(&settle(&scene.bus, "open").await), "bob 1000");
    scene.machine.reports_only(&[Settlements]).await;
    scene.bus.drained().await;
    scene.bus.cli(&["audit"], "").await.exits(0);
}

#[tokio::test]
async fn the_journal_stores_a_settlement_again_though_the_log_has_lost_its_close() {
    let mut scene = Scene::start(Series::CURRENT).await;
    scene.lose(&[Guesses, Settlements]).await;
    scene.assert_settlement_stands().await;
    assert_held(&scene.bus, "open").await;
}

#[tokio::test]
async fn a_stored_settlement_stands_though_all_that_made_it_is_lost() {
    let mut scene = Scene::start(Series::CURRENT).await;
    scene.lose(&[Guesses, Journal, Books, Results]).await;
    scene.assert_settlement_stands().await;
    // It may have been closed or cancelled, for all that anybody knows.
    assert_held(&scene.bus, "open").await;
}

#[tokio::test]
async fn a_settlement_outlasts_the_loss_of_its_close_and_a_later_loss_of_the_journal() {
    let mut scene = Scene::start(Series::CURRENT).await;
    scene.lose(&[Guesses]).await;
    scene.lose(&[Journal, Books]).await;
    scene.assert_settlement_stands().await;
}

/// Only another game's result shows that anything was lost.
#[tokio::test]
async fn a_game_that_lost_its_settlement_and_its_end_does_not_pay_again() {
    let mut scene = Scene::start(Series::CURRENT).await;
    scene.lose(&[Guesses, Journal, Books, Settlements]).await;
    assert_held(&scene.bus, "paid").await;
    assert_held(&scene.bus, "open").await;
}

async fn payments_gets_a_settlement_that_reuses_a_sequence(series: Series) {
    let (mut machine, bus) = Machine::start(series).await;
    bus.cli(&["init", "--consumers"], "").await.exits(0);
    let earlier = machine.moment(&bus).await;
    create(&bus, "lost", json!({})).await;
    settle(&bus, "lost").await;
    assert_eq!(pay_next(&bus).await, "lost");

    let lost = [Guesses, Journal, Books, Settlements];
    machine.lose(&lost, &earlier).await;
    machine.start_worker().await;
    create(&bus, "next", json!({})).await;
    settle(&bus, "next").await;
    assert_eq!(pay_next(&bus).await, "next");
}

#[tokio::test]
async fn a_backup_keeps_a_loss_that_no_worker_has_seen() {
    let (mut machine, bus) = Machine::start(Series::CURRENT).await;
    create(&bus, "G", json!({})).await;
    let earlier = machine.moment(&bus).await;
    bus.ask("game.disqualify", json!({"game": "G", "player": "eve"}))
        .await;
    machine.lose(&[Guesses], &earlier).await;

    let place = Place::new();
    place.back_up(&bus).await.exits(0);
    let target = Bus::start().await;
    place.restore(&target, &["--resume"]).await.exits(0);
    let _worker = target.worker(&[]).await;
    assert_held(&target, "G").await;
}

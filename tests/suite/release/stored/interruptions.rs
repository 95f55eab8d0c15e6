//! Stores that a release left in the middle of something, or after a power loss.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use scoring_testbed::{Server, find_server};
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::games::kinds::Kind;
use super::games::rulings;
use super::script::{guess, scored};
use super::store::{assert_audit_is_clean, upgrade};
use super::writer::Writer;
use crate::games::{brief, paid};
use crate::release::Release;
use crate::support::disk::{Moment, Part};
use crate::support::{Bus, until};

const RELEASES: [Release; 2] = [Release::V0_1_0, Release::V0_1_1];

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_deadline_that_passes_during_the_upgrade_is_kept() {
    for release in RELEASES {
        let mut writer = Writer::on(Bus::start().await, release).await;
        let deadline = OffsetDateTime::now_utc() + time::Duration::seconds(3);
        let settings = json!({"ends_at": deadline.format(&Rfc3339).unwrap()});
        let games = Kind::ALL.map(|kind| kind.game("timed", settings.clone()));
        writer.begin(&games).await;
        writer.stop().await;

        let bus = &writer.bus;
        let mut payouts = Vec::new();
        for (kind, game) in Kind::ALL.iter().zip(&games) {
            let first = guess("a", "ada", kind.codes().good).message(&game.id);
            let query = json!({"seq": bus.publish(&first).await});
            // The broker's stamp decides, so a machine that stalled changes the right answer.
            let is_in_time = bus.get("GUESSES", query).await.unwrap().time < deadline;
            payouts.push(if is_in_time { "ada 1000" } else { "" });
        }
        let has_passed = async || OffsetDateTime::now_utc() > deadline;
        until("the deadline has passed", has_passed).await;
        for (kind, game) in Kind::ALL.iter().zip(&games) {
            let late = guess("b", "bob", kind.codes().perfect).message(&game.id);
            bus.publish(&late).await;
        }

        let _worker = upgrade(bus).await;
        for (game, payouts) in games.into_iter().zip(payouts) {
            let game = game.pays(payouts, json!({"ended_by": "deadline"}));
            game.assert_settles_rightly(bus).await;
        }
        assert_audit_is_clean(bus).await;
    }
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_settlement_that_a_release_began_is_finished() {
    for release in RELEASES {
        let mut writer = Writer::on(Bus::start().await, release).await;
        let win = scored("a", "ada", Kind::Golden.codes().perfect);
        let game = Kind::Golden.game("won", json!({})).opening([win]);

        // The final board is stored first, so a full stream stops the release between the two.
        writer
            .bus
            .update("SETTLEMENTS", json!({"max_bytes": 1}))
            .await;
        writer.begin(&[game]).await;
        let has_board = async || writer.has("BOARDS", "scoring.boards.*.final.>").await;
        until("the final board is stored", has_board).await;
        writer.stop().await;
        let bus = &writer.bus;
        bus.update("SETTLEMENTS", json!({"max_bytes": -1})).await;
        assert_eq!(bus.count("SETTLEMENTS").await, 0);

        let _worker = upgrade(bus).await;
        assert_eq!(paid(&bus.settlement("Golden:won").await), "ada 1000");
        let board = bus.ask("board", json!({"game": "Golden:won"})).await;
        assert_eq!(brief(&board["rows"], &["player", "amount"]), "ada 1000");
        assert_audit_is_clean(bus).await;
    }
}

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn a_store_of_0_1_1_whose_guess_stream_went_back_opens_whole() {
    let mut server = Server::start(&find_server(1).unwrap(), None, "")
        .await
        .unwrap();
    let port = server.url().rsplit(':').next().unwrap().parse().unwrap();
    let mut writer = Writer::on(Bus::connect(&[port]).await, Release::V0_1_1).await;

    writer.stop().await;
    let earlier = while_off(&mut server, |server| Moment::of(server.store())).await;
    writer.start().await;
    let games = rulings::rewound();
    writer.begin(&games).await;
    writer.stop().await;
    while_off(&mut server, |server| {
        earlier.put_back(Part::Guesses, server.store())
    })
    .await;
    writer.start().await;
    writer.carry_on(games).await;

    writer.finish(Vec::new()).await.assert_opens_whole().await;
}

async fn while_off<T>(server: &mut Server, action: impl FnOnce(&Server) -> T) -> T {
    kill(Pid::from_raw(server.pid() as i32), Signal::SIGINT).unwrap();
    server.ended().await;
    let value = action(server);
    server.restart().await.unwrap();
    value
}

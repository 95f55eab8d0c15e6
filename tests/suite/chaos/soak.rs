//! The same scenarios, made long. TESTING.md has their command and their figures.

use scoring_testbed::Series;

use super::faults::Fault::{self, *};
use super::losses::{lose_all_but_the_log_under_load, play_through_a_loss};
use super::rig::Shape;
use super::{KILLS, REFEREE_DOUBTS, REFEREE_KILLS, run};
use crate::support::disk::Part::{Books, Guesses, Journal, Results};

fn repeated(faults: &[&[Fault]], count: usize) -> Vec<Fault> {
    faults.concat().into_iter().cycle().take(count).collect()
}

async fn soak(shape: Shape, faults: &[Fault], guesses: u64) {
    let (_seed, violations) = run(shape, faults, Some(guesses)).await;
    assert_eq!(violations.len(), 0, "the checker found violations");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn one_server() {
    let of_workers = [Freeze, DropConfirmations, DropAcks, HangLink];
    let of_the_server = [RestartServer, FillResults, UnparsableGuesses];
    let of_the_referee = [REFEREE_KILLS, REFEREE_DOUBTS].concat();
    let mut faults = repeated(&[KILLS, &of_the_referee, &of_workers, &of_the_server], 100);
    // Each of these makes the workers go through the whole journal again.
    faults.extend([DeleteConsumer, DeleteConsumerWhileAway]);
    soak(Shape::single(Series::CURRENT), &faults, 1_000_000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn three_nodes() {
    let shape = Shape {
        archives: true,
        syncs: true,
        ..Shape::cluster()
    };
    let of_nodes = [
        KillLeader,
        CutOffLeader,
        RollingRestart,
        LoseQuorum,
        KillEveryNode,
    ];
    let faults = [&of_nodes, KILLS, REFEREE_KILLS, &[Freeze]];
    soak(shape, &repeated(&faults, 20), 200_000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn power_loss_takes_all_but_the_log() {
    lose_all_but_the_log_under_load(10, 2000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the soak takes minutes"]
async fn power_loss_takes_anything() {
    let lost = [
        &[Results][..],
        &[Guesses],
        &[Journal, Books],
        &[Guesses, Journal],
    ];
    for (scenario, surely) in (0..20).zip(lost.into_iter().cycle()) {
        play_through_a_loss(Series::CURRENT, scenario, surely).await;
    }
}

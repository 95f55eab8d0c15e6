//! Neither command leaves anything that passes for finished, and a restore can be run again.

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;

use super::pause::Pause;
use super::{Place, SMALL_LOG, small_backup, three_servers};
use crate::support::{Bus, command, guess, run};

#[tokio::test]
async fn an_interrupted_backup_leaves_no_backup() {
    let source = Bus::start().await;
    source.cli(&["init"], "").await.exits(0);
    let place = Place::new();
    let interrupt = async |signal| {
        let pause = Pause::before(&source, "SNAPSHOT.SCORING_GUESSES").await;
        let mut backup = pause.run(&["backup", &place.path]).await;
        backup.signal(signal);
        backup.exit().await.code()
    };
    assert_eq!(interrupt(Signal::SIGINT).await, Some(3));
    assert!(place.files().is_empty());

    interrupt(Signal::SIGKILL).await;
    let [left] = &place.files()[..] else {
        panic!("{:?}", place.files());
    };
    assert_ne!(left.to_str().unwrap(), place.path);
    let verify = ["backup", "--verify", left.to_str().unwrap()];
    run(&mut command(&verify), "").await.exits(1);
    place.back_up(&source).await.exits(0);
}

async fn kill_restore(place: &Place, pause: Pause, flags: &[&str]) {
    let arguments = [&["restore", &place.path], flags].concat();
    let mut restore = pause.run(&arguments).await;
    restore.signal(Signal::SIGKILL);
    restore.exit().await;
}

async fn assert_finishes(place: &Place, target: &Bus, flags: &[&str]) {
    let restored = place.restore(target, flags).await.exits(0);
    restored.says("1 settled, 0 resumed, 1 held");
    let last = target.get("GUESSES", json!({"seq": SMALL_LOG})).await;
    assert_eq!(last.unwrap().json()["input"]["command"]["close"], "open");
    assert_eq!(target.publish(&guess("g", "ABCDEF")).await, SMALL_LOG + 1);
}

#[tokio::test]
async fn an_interrupted_restore_keeps_everybody_out_until_it_is_run_again() {
    let place = small_backup().await;
    let interrupt_at = async |subject| {
        let target = Bus::start().await;
        kill_restore(&place, Pause::before(&target, subject).await, &[]).await;

        for other in ["run", "init"] {
            let refused = target.cli(&[other], "").await.exits(3);
            refused.says("a restore of this namespace has not finished");
        }
        Place::new().back_up(&target).await.exits(3);
        assert_eq!(target.try_request("scoring.guesses", "{}").await, None);
        assert_finishes(&place, &target, &[]).await;
    };
    let moments = [
        "SNAPSHOT.RESTORE.SCORING_RESULTS",
        "scoring.commands.open",
        "STREAM.UPDATE.SCORING_GUESSES",
    ];
    join_all(moments.map(interrupt_at)).await;
}

#[tokio::test]
async fn a_restore_that_stopped_in_its_first_upload_can_be_run_again() {
    let place = small_backup().await;
    let interrupt_on = async |target: Bus, flags| {
        let pause = Pause::before(&target, "SNAPSHOT.RESTORE.SCORING_GUESSES").await;
        kill_restore(&place, pause.letting_pass(1), flags).await;
        assert_finishes(&place, &target, flags).await;
    };
    let (_cluster, clustered) = three_servers().await;
    tokio::join!(
        interrupt_on(Bus::start().await, &[][..]),
        interrupt_on(clustered, &["--replicas", "3"][..]),
    );
}

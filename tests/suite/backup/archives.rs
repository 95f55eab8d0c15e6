//! What the workers remove before a backup, or would remove while it is taken.

use std::time::Duration;

use scoring_testbed::Series;
use tokio::time::sleep;

use super::Place;
use super::pause::Pause;
use crate::archives::trimming::await_trimmed;
use crate::archives::{HASTE, answers, await_gone, hasty_worker, settle, turn_on};
use crate::support::{Bus, command, on_every_server, until};

on_every_server!(games_that_are_archived_before_a_backup_and_during_it_are_whole);

async fn games_that_are_archived_before_a_backup_and_during_it_are_whole(series: Series) {
    let source = &Bus::start_series(series).await;
    turn_on(source).await;
    let _worker = hasty_worker(source, &[]).await;
    settle(source, "old", "classic", 10).await;
    await_gone(source, "old").await;
    source
        .cli(&["init", "--archive-after", "none"], "")
        .await
        .exits(0);
    settle(source, "new", "classic", 10).await;
    await_trimmed(source).await;
    let before = [answers(source, "old").await, answers(source, "new").await];

    let place = Place::new();
    let pause = Pause::before(source, "SNAPSHOT.SCORING_RESULTS").await;
    let backup = pause.run(&["backup", &place.path]).await;
    turn_on(source).await;
    until("it is archived", async || {
        source.count("REJECTED").await == 0
    })
    .await;
    pause.finish(backup).await;

    let target = &Bus::start_series(series).await;
    place.restore(target, &[]).await.exits(0);
    let worker = target.worker(&[]).await;
    assert_eq!(
        [answers(target, "old").await, answers(target, "new").await],
        before
    );
    assert_eq!(target.count("RESULTS").await, 0);
    assert!(!worker.log().contains("WARN"), "{}", worker.log());
}

#[tokio::test]
async fn a_long_backup_keeps_the_journal_from_being_trimmed_or_else_fails() {
    let source = &Bus::start().await;
    let _worker = hasty_worker(source, &[]).await;
    settle(source, "old", "classic", 3).await;
    await_trimmed(source).await;

    // The first goes by the workers' clock. The second believes that it has minutes yet.
    let (place, unlucky) = (Place::new(), Place::new());
    let pause = Pause::before(source, "SNAPSHOT.SCORING_JOURNAL").await;
    let backup = pause
        .start(command(&["backup", &place.path]).envs([HASTE]))
        .await;
    let later_pause = Pause::before(source, "SNAPSHOT.SCORING_JOURNAL").await;
    let mut failing = later_pause.run(&["backup", &unlucky.path]).await;
    settle(source, "new", "classic", 3).await;
    sleep(Duration::from_secs(6)).await;
    pause.finish(backup).await;

    await_trimmed(source).await;
    assert_eq!(later_pause.exit_code(&mut failing).await, Some(3));
    assert!(failing.log().contains("take it again") && unlucky.files().is_empty());
    let restored = place.restore(&Bus::start().await, &[]).await.exits(0);
    restored.says("2 settled");
}

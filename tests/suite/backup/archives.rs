//! Games that are archived before a backup, or while it is taken.

use super::Place;
use super::pause::Pause;
use crate::archives::{answers, settle, subjects_are, turn_on};
use crate::support::Bus;

/// Archives one game before the backup, and another while that waits at a request.
async fn restores_both_whole(request: &'static str, passing: usize) {
    let source = &Bus::start().await;
    let _worker = source.worker(&[]).await;
    settle(source, "old", "classic", 10).await;
    turn_on(source).await;
    subjects_are(source, "old", "gone").await;
    source
        .cli(&["init", "--archive-after", "none"], "")
        .await
        .exits(0);
    settle(source, "new", "classic", 10).await;
    let before = [answers(source, "old").await, answers(source, "new").await];

    let place = Place::new();
    let pause = Pause::before(source, request).await.letting_pass(passing);
    let backup = pause.run(&["backup", &place.path]).await;
    turn_on(source).await;
    // The backup does not wait for ever, so this is as far as the game can get.
    subjects_are(source, "new", "kept").await;
    pause.finish(backup).await;

    let target = &Bus::start().await;
    place.restore(target, &[]).await.exits(0);
    let _worker = target.worker(&[]).await;
    subjects_are(target, "new", "gone").await;
    assert_eq!(target.count("RESULTS").await, 0);
    assert_eq!(
        [answers(target, "old").await, answers(target, "new").await],
        before
    );
}

#[tokio::test]
async fn an_archive_that_is_made_between_two_snapshots() {
    restores_both_whole("SNAPSHOT.SCORING_RESULTS", 0).await;
}

//! The backup's file, and what a restore refuses before it writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use scoring_testbed::Series;
use serde_json::json;

use super::{Place, SMALL_LOG, small_backup, stream_names};
use crate::support::{Bus, Ran, command, run};

/// The server's address is not even valid, so this cannot have used one.
async fn verify(place: &Place) -> Ran {
    let arguments = ["backup", "--verify", &place.path, "--server", "none/at/all"];
    run(&mut command(&arguments), "").await
}

#[tokio::test]
async fn a_backup_is_one_private_file_that_is_checked_offline_and_never_overwritten() {
    let place = small_backup().await;
    assert_eq!(place.files().len(), 1);
    let mode = fs::metadata(&place.path).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let verified = verify(&place).await.exits(0).says("is whole");
    assert!(!verified.out.contains("ABCDEF"));

    let before = fs::read(&place.path).unwrap();
    let other = Bus::start().await;
    place
        .back_up(&other)
        .await
        .exits(2)
        .says("never overwrites");
    assert_eq!(fs::read(&place.path).unwrap(), before);

    let unused = Place::new();
    unused
        .back_up(&other)
        .await
        .exits(3)
        .says("has a worker run");
    assert!(unused.files().is_empty());
    verify(&unused).await.exits(2).says("cannot read it");
}

#[tokio::test]
async fn a_damaged_backup_is_refused_before_anything_is_written() {
    let place = small_backup().await;
    let whole = fs::read(&place.path).unwrap();
    let mut damaged = vec![b"secret: ABCDEF\n".repeat(100)];
    for length in [0, 700, whole.len() / 2, whole.len() - 1] {
        damaged.push(whole[..length].to_vec());
    }
    // The step is such that these fall in headers, contents and padding.
    for at in (0..whole.len()).step_by(1013) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        damaged.push(flipped);
    }

    let target = Bus::start().await;
    for bytes in damaged {
        fs::write(&place.path, bytes).unwrap();
        verify(&place).await.exits(1).says("damaged");
        let refused = place.restore(&target, &[]).await.exits(2).says("damaged");
        assert!(!refused.err.contains("ABCDEF"));
    }
    assert!(stream_names(&target).await.is_null());
}

#[tokio::test]
async fn a_namespace_that_exists_is_refused_even_in_part() {
    let place = small_backup().await;
    let target = Bus::start().await;
    // The last one's wildcard also covers the subject that marks a restore as unfinished.
    for (name, subject) in [
        ("SCORING_BOOKS", "other"),
        ("SCORING_BOARDS", "other"),
        ("SCORING_GUESSES", "_RESTORING.>"),
    ] {
        let config = json!({"name": name, "subjects": [subject]});
        target.must(&format!("STREAM.CREATE.{name}"), config).await;
        place.restore(&target, &[]).await.exits(3).says("exists");
        assert_eq!(stream_names(&target).await, json!([name]));
        target
            .must(&format!("STREAM.DELETE.{name}"), json!({}))
            .await;
    }

    place.restore(&target, &[]).await.exits(0);
    target.publish("{}").await;
    place.restore(&target, &[]).await.exits(3).says("exists");
    assert_eq!(target.count("GUESSES").await, SMALL_LOG + 1);
}

#[tokio::test]
async fn another_namespace_and_an_older_server_are_refused() {
    let source = Bus::start_series(Series::CURRENT).await;
    source.cli(&["init"], "").await.exits(0);
    let place = Place::new();
    place.back_up(&source).await.exits(0);

    let target = Bus::start_series(Series::MIDDLE).await;
    let elsewhere = place.restore(&target, &["--namespace", "other"]).await;
    elsewhere.exits(2).says("pass --namespace scoring");
    place.restore(&target, &[]).await.exits(3).says("as new");
    assert!(stream_names(&target).await.is_null());
}

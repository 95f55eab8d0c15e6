//! Backups to standard output, and restores from standard input.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{Place, settle, start_game, stream_names};
use crate::support::{Bus, Ran, WORKER, isolated, run};

/// Runs a line of shell in the place's folder, with no room for temporary files unless it says so.
async fn shell(place: &Place, bus: &Bus, line: &str) -> Ran {
    let script = format!("set -o pipefail; umask 022; worker() {{ \"$0\" \"$@\"; }}; {line}");
    let mut bash = isolated("bash");
    bash.args(["-c", &script, WORKER]).env("NATS_URL", &bus.url);
    bash.env("TMPDIR", "/dev/null/nowhere");
    run(bash.current_dir(place.folder.path()), "").await
}

/// A settled game, and guesses that take several pieces and more than a pipe holds.
async fn source() -> Bus {
    let bus = Bus::start().await;
    let mut worker = bus.worker(&[]).await;
    start_game(&bus, "done", "classic").await;
    settle(&bus, "done").await;
    let noise = || String::from_iter((0..30_000).map(|_| fastrand::alphanumeric()));
    let noisy = |id: u32| json!({"id": id, "secret": "ABCDEF", "guess": "BACDEF", "x": noise()});
    bus.publish_all((0..30).map(noisy)).await;
    bus.drained().await;
    worker.stop().await;
    bus
}

#[tokio::test]
async fn a_backup_goes_through_standard_output_and_comes_back_through_standard_input() {
    let (source, place) = (source().await, Place::new());
    let line = "worker backup - --json > scoring.backup";
    let written = shell(&place, &source, line).await.exits(0);
    let report: Value = serde_json::from_str(&written.err).unwrap();
    assert_eq!(report["manifest"]["namespace"], "scoring");
    assert_eq!(place.files().len(), 1);
    let mode = fs::metadata(&place.path).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    for line in [
        "worker backup --verify scoring.backup",
        "worker backup --verify - < scoring.backup",
        "worker backup - | worker backup --verify -",
        "worker backup /dev/stdout | worker backup --verify /dev/stdin",
        "worker backup >(worker backup --verify -) && wait $!",
    ] {
        shell(&place, &source, line).await.exits(0).says("is whole");
    }
    let listed = shell(&place, &source, "tar -tf scoring.backup").await;
    listed.exits(0).says("SCORING_GUESSES.snapshot.00000002");

    let guesses = source.all("GUESSES").await;
    for line in [
        "worker restore - < scoring.backup",
        "cat scoring.backup | TMPDIR=. worker restore -",
        "TMPDIR=. worker restore <(cat scoring.backup)",
    ] {
        let target = Bus::start().await;
        shell(&place, &target, line)
            .await
            .exits(0)
            .says("1 settled");
        let restored = target.all("GUESSES").await;
        assert!(
            restored
                .iter()
                .map(|it| &it.body)
                .eq(guesses.iter().map(|it| &it.body))
        );
        assert_eq!(place.files().len(), 1);
    }
}

#[tokio::test]
async fn a_stream_that_is_not_one_whole_backup_is_refused_before_anything_is_written() {
    let (source, target, place) = (source().await, Bus::start().await, Place::new());
    place.back_up(&source).await.exits(0);
    // The target has no namespace, so a backup of it fails.
    for sender in [
        "head -c 600000 scoring.backup",
        "head -c -1 scoring.backup",
        "head -c -1024 scoring.backup",
        "(cat scoring.backup; echo more)",
        "(worker backup - || true)",
    ] {
        let verify = format!("{sender} | worker backup --verify -");
        shell(&place, &target, &verify)
            .await
            .exits(1)
            .says("damaged");
        let restore = format!("{sender} | TMPDIR=. worker restore -");
        shell(&place, &target, &restore)
            .await
            .exits(2)
            .says("damaged");
    }
    let no_room = shell(&place, &target, "cat scoring.backup | worker restore -").await;
    no_room.exits(2).says("set TMPDIR");
    assert!(stream_names(&target).await.is_null());
}

#[tokio::test]
async fn a_backup_that_would_not_arrive_whole_is_a_failure() {
    let (source, place) = (source().await, Place::new());
    // Opening /dev/ptmx makes a new terminal.
    for (line, code, cause) in [
        ("worker backup - | head -c 1 > /dev/null", 3, "Broken pipe"),
        ("worker backup - > /dev/full", 3, "No space left"),
        ("worker backup - > /dev/ptmx", 2, "is a terminal"),
        ("worker backup - 2>&1 | cat", 2, "drop 2>&1"),
        ("echo old > old; worker backup - >> old", 2, "not empty"),
        ("worker backup new/", 2, "names a folder"),
        ("worker backup --verify - < /dev/ptmx", 2, "is a terminal"),
        ("worker restore - < /dev/ptmx", 2, "is a terminal"),
        ("worker verify - < /dev/ptmx", 2, "is a terminal"),
        ("worker dev --port 0 --data - -- true", 2, "takes a folder"),
    ] {
        let failed = shell(&place, &source, line).await.exits(code).says(cause);
        assert!(!failed.err.contains("trying again"), "{line}");
    }
    assert_eq!(place.files(), [place.folder.path().join("old")]);
}

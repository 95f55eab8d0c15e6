//! Every metric that the last release's manual shows, and that a healthy worker has, is still there.

use std::collections::BTreeSet;

use super::Release;
use crate::support::{Bus, Worker, get, guess};

/// The breaks that the changelog names.
const GONE: [&str; 3] = [
    "# TYPE scoring_oldest_closing_seconds gauge",
    "scoring_oldest_closing_seconds",
    r#"scoring_outcomes_total{outcome="rejected",code="unreadable"}"#,
];
const GONE_STREAMS: [&str; 3] = ["KV_SCORING_GAMES", "SCORING_BOARDS", "SCORING_SEALED"];

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn every_metric_keeps_its_name_type_and_labels() {
    let bus = Bus::start().await;
    let mut released = metrics(&bus, Release::LAST.worker(&bus).await).await;
    let manual = manual();
    released.retain(|line| manual.contains(metric_name(line)));
    released.retain(|line| !GONE_STREAMS.iter().any(|stream| line.contains(stream)));
    // If the metrics or the manual were misread, there would be nothing to miss.
    for line in ["# TYPE scoring_outcomes counter", "scoring_backlog"] {
        assert!(released.contains(line), "no {line:?} in {released:#?}");
    }

    let bus = Bus::start().await;
    let current = metrics(&bus, bus.worker(&["--http", "127.0.0.1:0"]).await).await;
    let gone: Vec<_> = released.difference(&current).collect();
    assert_eq!(gone, GONE, "no longer exposed");
}

/// Every `# TYPE` line, and every series without its value.
async fn metrics(bus: &Bus, worker: Worker) -> BTreeSet<String> {
    let submit = guess("g", "BACDEF").to_string();
    bus.cli(&["submit"], &submit).await.exits(0);

    let (_, text) = get(&worker.http().await, "/metrics").await.unwrap();
    let types = text.lines().filter(|line| line.starts_with("# TYPE"));
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let series = samples.map(|line| line.rsplit_once(' ').unwrap().0);
    types.chain(series).map(str::to_owned).collect()
}

fn metric_name(line: &str) -> &str {
    let line = line.trim_start_matches("# TYPE ");
    line.split([' ', '{']).next().unwrap()
}

/// The text of all its pages.
fn manual() -> String {
    let entries = Release::LAST.path("source/docs").read_dir().unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|page| std::fs::read_to_string(page).unwrap())
        .collect()
}

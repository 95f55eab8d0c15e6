//! Every metric of the release is still there.

use std::collections::BTreeSet;

use super::Version;
use crate::support::{Bus, get, guess};

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn every_metric_keeps_its_name_type_and_labels() {
    let released = metrics(Version::Released).await;
    assert!(
        released.contains("# TYPE scoring_outcomes counter"),
        "{released:#?}"
    );
    let current = metrics(Version::Current).await;
    let gone: Vec<_> = released.difference(&current).collect();
    assert!(gone.is_empty(), "no longer exposed: {gone:#?}");
}

/// Every `# TYPE` line, and every series without its value.
async fn metrics(version: Version) -> BTreeSet<String> {
    let bus = Bus::start().await;
    let worker = version.worker(&bus).await;
    bus.publish(&guess("g", "BACDEF")).await;
    bus.drained().await;

    let (_, text) = get(&worker.http().await, "/metrics").await.unwrap();
    let types = text.lines().filter(|line| line.starts_with("# TYPE"));
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let series = samples.map(|line| line.rsplit_once(' ').unwrap().0);
    types.chain(series).map(str::to_owned).collect()
}

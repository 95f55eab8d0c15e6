//! Every HTTP route and every metric of the release is still there.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Kind, Version, create, in_release};
use crate::support::{Bus, get, guess, until};

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn every_route_still_answers() {
    let routes = routes_in(&in_release("source/crates/worker/src"));
    assert!(routes.contains(&"/healthz".to_owned()), "{routes:?}");

    // The release goes first, to show that what was read from its source are its routes.
    for version in Version::BOTH {
        let bus = Bus::start().await;
        let worker = version.worker(&bus).await;
        let address = worker.http().await;
        create(&bus, Kind::Classic.definition("G")).await;
        until("it is ready", async || {
            worker.metric("scoring_ready ").await == 1.0
        })
        .await;

        for route in &routes {
            let (status, body) = get(&address, &format!("{route}?game=G")).await.unwrap();
            assert_eq!(status, 200, "{version:?} {route}: {body}");
        }
        // A catch-all would answer for a route that is gone.
        assert_eq!(get(&address, "/no-such-route").await.unwrap().0, 404);
    }
}

/// The path in every `.route("…"` under a folder. A server cannot be asked for its routes.
fn routes_in(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = path.read_dir().unwrap();
        return entries
            .flat_map(|entry| routes_in(&entry.unwrap().path()))
            .collect();
    }
    let source = std::fs::read_to_string(path).unwrap();
    // Unit tests have servers of their own.
    let product = source.split("#[cfg(test)]").next().unwrap();
    let calls = product.split(".route(").skip(1);
    calls
        .map(|call| call.split('"').nth(1).unwrap().to_owned())
        .collect()
}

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

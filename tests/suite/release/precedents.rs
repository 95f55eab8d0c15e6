//! Input that the release read otherwise than today's worker does.

use serde_json::{Value, json};

use super::{Version, create};
use crate::games::precedents::{FIXTURE, assert_they_stand, definitions, guesses, outcomes};
use crate::games::{close, paid};
use crate::support::Bus;

async fn played_by_the_release() -> Bus {
    let bus = Bus::start().await;
    let mut worker = Version::Released.worker(&bus).await;
    let unset = json!({"id": "unset", "secret": "ABCDEF", "ends_at": "0001-01-01T00:00:00Z"});
    for definition in definitions().into_iter().chain([unset]) {
        create(&bus, definition).await;
    }
    bus.settlement("unset").await;
    for guess in guesses() {
        bus.publish(&guess).await;
        bus.drained().await;
    }
    assert_eq!(paid(&close(&bus, "paid").await), "  7");
    worker.stop().await;
    bus
}

#[tokio::test]
#[ignore = "needs a release, which .ci/release builds"]
async fn what_the_release_made_of_odd_input_stands() {
    let bus = played_by_the_release().await;
    let fixture: Vec<Value> = FIXTURE.lines().map(|line| line.parse().unwrap()).collect();
    for outcome in outcomes(&bus).await {
        let is_same =
            |line: &Value| line["answers"] == outcome.answers() && line["body"] == outcome.json();
        assert!(
            fixture.iter().any(is_same),
            "the fixture lacks {}",
            outcome.subject
        );
    }
    assert_they_stand(&bus).await;
}

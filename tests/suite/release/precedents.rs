//! The fixture of odd input, which every `cargo test` opens, is what release 0.1.0 really stores.

use serde_json::Value;

use super::Release;
use super::fixtures::verbatim::{FIXTURE, definitions, guesses, outcomes};
use crate::games::{close, paid};
use crate::support::Bus;

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_fixture_has_what_the_release_makes_of_odd_input() {
    let bus = &Bus::start().await;
    let _worker = Release::V0_1_0.worker(bus).await;
    for definition in definitions() {
        let view = bus.ask("game.create", definition).await;
        assert!(view["error"].is_null(), "{view}");
    }
    for guess in guesses() {
        let sequence = bus.publish(&guess).await;
        bus.acknowledged("GUESSES", sequence).await;
    }
    assert_eq!(paid(&close(bus, "paid").await), "  7");

    let fixture: Vec<Value> = FIXTURE.lines().map(|line| line.parse().unwrap()).collect();
    let outcomes = outcomes(bus).await;
    assert_eq!(outcomes.len(), 12);
    for outcome in outcomes {
        let is_same =
            |line: &Value| line["answers"] == outcome.answers() && line["body"] == outcome.json();
        let subject = &outcome.subject;
        assert!(fixture.iter().any(is_same), "the fixture lacks {subject}");
    }
}

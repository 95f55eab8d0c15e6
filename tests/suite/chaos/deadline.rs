//! A leader stamps a guess before it replicates it, so a guess can be in time and still be stored
//! long after.

use std::time::Duration;

use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::sleep;

use super::link::{Link, Mode};
use super::rig::{Rig, Shape};
use crate::support::{Bus, until};

/// How long before the deadline the stall begins.
const LEAD: Duration = Duration::from_millis(700);

/// Well past the deadline, and short of the four seconds after which the others may elect a new
/// leader.
const STALL: Duration = Duration::from_millis(2600);

#[tokio::test]
async fn a_guess_stamped_in_time_counts_though_its_leader_stalls_across_the_deadline() {
    let rig = Rig::start(Shape::cluster()).await;
    // Node 0 has the log, the journal and a worker, so it needs nobody else to take a game for
    // over.
    let bus = Bus::connect(&[rig.nodes[0].port]).await;
    let _worker = bus.worker(&[]).await;
    // On a busy machine the guess may come too late, or an election may drop it. Then the round
    // shows nothing.
    for round in 1..=8 {
        for stream in ["SCORING_GUESSES", "SCORING_JOURNAL"] {
            lead(&rig, stream).await;
        }
        let (game, ends_at) = (
            format!("G{round}"),
            OffsetDateTime::now_utc() + LEAD * (round + 1),
        );
        let definition =
            json!({"id": game, "secret": "ABCDEF", "ends_at": ends_at.format(&Rfc3339).unwrap()});
        bus.ask("game.create", definition).await;
        sleep(
            (ends_at - LEAD - OffsetDateTime::now_utc())
                .try_into()
                .unwrap_or_default(),
        )
        .await;

        rig.routes_of(0).for_each(|route| route.set(Mode::Hang));
        let guess = json!({"id": 1, "game": game, "player": "ada", "guess": "BACDEF"}).to_string();
        bus.nats
            .publish("scoring.guesses", guess.clone().into())
            .await
            .unwrap();
        sleep(STALL).await;
        rig.routes_of(0).for_each(Link::reset);

        let settlement = bus.settlement(&game).await;
        let stored = bus.all("GUESSES").await;
        let in_time = stored
            .iter()
            .any(|stored| stored.body == guess.as_bytes() && stored.time < ends_at);
        assert_eq!(settlement["players"], u64::from(in_time), "{settlement}");
        if in_time {
            return;
        }
    }
    panic!("no guess was stamped in time and stored after the stall");
}

async fn lead(rig: &Rig, stream: &str) {
    until("node 0 leads", async || {
        let leads = rig.leader(&format!("STREAM.INFO.{stream}")).await == 0;
        if !leads {
            rig.bus
                .api(
                    &format!("STREAM.LEADER.STEPDOWN.{stream}"),
                    json!({"placement": {"preferred": "n0"}}),
                )
                .await;
        }
        leads
    })
    .await;
}

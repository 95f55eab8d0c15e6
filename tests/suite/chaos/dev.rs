//! `worker dev --chaos` may do only what the guarantees allow, so the judge must find nothing.

use fastrand::Rng;

use super::load::Load;
use super::{Seed, gather};
use crate::dev::{Dev, strikes};
use crate::judge::checker;

#[tokio::test]
async fn the_faults_for_other_peoples_tests_break_no_guarantee() {
    let seed = Seed::choose();
    let dev = Dev::start(&["--chaos", "--seed", &seed.0.to_string()]).await;
    let load = Load::start(&[dev.port("url")], Rng::with_seed(seed.0)).await;
    let (confirmed, games) = load.finish().await;
    let bus = dev.direct_bus().await;
    bus.drained().await;
    let evidence = gather(&bus, confirmed, games).await;
    assert_eq!(checker::check(&evidence), [""; 0]);

    let tally = strikes(&dev.stop().await.exits(0));
    // The load does not listen, read or pay.
    let is_idle = |(_, count): &(_, &serde_json::Value)| **count == 0;
    let idle = tally.as_object().unwrap().iter().filter(is_idle);
    let mut idle: Vec<_> = idle.map(|(fault, _)| fault).collect();
    idle.sort();
    assert_eq!(idle, ["drop-live", "repeat-results", "repeat-settlements"]);
}

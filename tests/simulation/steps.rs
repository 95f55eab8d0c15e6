//! Stops the referee just before and just after each of its writes in turn, from a game's creation
//! to the checkpoint that books it. The seeds choose such moments at random, and may miss one.

use fastrand::Rng;
use serde_json::json;

use super::faults::{wait, wait_until};
use super::lost_log::LostLog;
use super::nats::machine::{Fate, Trap};
use super::run::{self, Setting};
use super::scenes::with;
use super::stories::Stage;
use crate::judge::deal;

/// By then the other worker is the referee. So there are two when this one wakes.
const FROZEN_FOR: u64 = 4000;

#[test]
fn the_referee_may_be_killed_at_any_write() {
    at_every_write(Fate::Killed);
}

#[test]
fn the_referee_may_freeze_at_any_write_and_wake_to_find_another() {
    at_every_write(Fate::Frozen);
}

fn at_every_write(fate: Fate) {
    for write in 0.. {
        // No step after the cue is just before the write, and one step is just after it.
        for steps_left in [0, 1] {
            let trap = Trap {
                cue: Some("scoring."),
                cues_left: write,
                steps_left,
                fate,
            };
            let Some(violations) = play_into(trap) else {
                assert!(write >= 10, "the referee made only {write} writes");
                return;
            };
            assert_eq!(violations, [""; 0], "write {write}, step {steps_left}");
        }
    }
}

/// Returns the run's violations, or `None` if the referee was done before the trap sprang.
fn play_into(trap: Trap) -> Option<Vec<String>> {
    let setting = Setting {
        workers: 2,
        ..Setting::PLAIN
    };
    with(setting, async |stage, _| {
        let (world, fleet) = (stage.world, stage.faults.fleet);
        wait_until(|| fleet.referee().is_some()).await;
        let machine = fleet.referee().unwrap().machine;
        world.lock().machines[machine].trap = Some(trap);
        let has_sprung = || world.lock().machines[machine].trap.is_none();
        let thaw = async {
            wait_until(has_sprung).await;
            wait(FROZEN_FOR).await;
            world.change(|network| network.thaw(machine));
            std::future::pending().await
        };
        let play = async {
            play_a_game(stage).await;
            stage.wait_until_checkpointed().await;
            has_sprung().then_some(())?;
            wait_until(|| world.lock().machines[machine].frozen.is_none()).await;
            let lost = LostLog::default();
            Some((stage.finish(&lost, &mut Rng::with_seed(1)).await, lost))
        };
        let ended = tokio::select! {
            biased;
            ended = play => ended?,
            () = thaw => unreachable!(),
        };
        Some(run::report(stage, setting, Some(ended)).violations)
    })
}

async fn play_a_game(stage: &Stage<'_>) {
    let (service, mut random) = (stage.service, Rng::with_seed(1));
    let game = service
        .create(&deal::definition(1, None, &mut random))
        .await;
    let id = game["id"].as_str().unwrap();
    let guess = json!({"game": id, "id": "g", "player": "ada", "guess": vec!["A"; 6]});
    service.call_guess(guess.to_string()).await;
    service.fund(id, &mut random).await;
    service.solve(&game).await;
    stage.settle_all().await;
}

//! The faults that are aimed at the referee's worker.

use std::time::Duration;

use super::link::{Mode, Step};
use super::rig::{Member, Rig};
use crate::support::until;

/// Longer than a standby waits for its pings, and shorter than a worker waits for a silent link.
const LONG_DELAY: Duration = Duration::from_millis(4500);

/// Kills whichever worker gets to the step first.
pub async fn kill_at(rig: &mut Rig, step: Step) {
    for worker in &rig.workers {
        worker.link.set(Mode::HangAt(step));
    }
    let hangs = |worker: &Member| worker.link.state().mode == Mode::Hang;
    let is_reached = async || rig.workers.iter().any(hangs);
    until("the referee reaches the step", is_reached).await;

    let mut victims = Vec::new();
    for (at, worker) in rig.workers.iter().enumerate() {
        let mut state = worker.link.state();
        if state.mode == Mode::Hang {
            victims.push(at);
        } else {
            state.mode = Mode::Pass;
        }
    }
    for victim in victims {
        let worker = &mut rig.workers[victim];
        worker.host.kill().await;
        worker.link.reset();
        worker.host.restart().await;
    }
}

pub async fn stop(rig: &mut Rig) {
    let referee = rig.referee().await;
    rig.workers[referee].host.stop().await;
    until_replaced(rig, referee).await;
    rig.workers[referee].host.restart().await;
}

/// It wakes with a page of the log in hand, and takes itself for the referee.
pub async fn freeze(rig: &Rig) {
    let referee = rig.referee().await;
    rig.workers[referee].host.freeze(true).await;
    until_replaced(rig, referee).await;
    rig.workers[referee].host.freeze(false).await;
}

/// A batch is on its way for so long that it meets another referee's journal.
pub async fn delay_batch(rig: &Rig) {
    until("a late batch is refused", async || {
        let referee = rig.referee().await;
        let link = &rig.workers[referee].link;
        let fenced = link.state().fenced;
        link.set(Mode::DelayAt(Step::Decided, LONG_DELAY));
        let is_struck = async || link.state().mode == Mode::Pass;
        until("a batch is held up", is_struck).await;
        tokio::time::sleep(LONG_DELAY).await;
        rig.referee().await;
        link.state().fenced > fenced
    })
    .await;
}

/// The referee cannot know whether its batch stands.
pub async fn lose_confirmation(rig: &Rig) {
    until("a batch's confirmation is lost", async || {
        let link = &rig.workers[rig.referee().await].link;
        link.set(Mode::LoseAt(Step::Journalled));
        rig.referee().await;
        // Another worker may have become the referee just then.
        std::mem::take(&mut link.state().mode) == Mode::Pass
    })
    .await;
}

async fn until_replaced(rig: &Rig, old: usize) {
    until("another worker is the referee", async || {
        rig.referee().await != old
    })
    .await;
}

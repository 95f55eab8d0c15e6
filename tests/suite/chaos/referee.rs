//! The faults that are aimed at the referee's worker.

use async_nats::HeaderMap;
use scoring_testbed::proxy::Frame;

use super::link::{Mode, Step};
use super::rig::{Member, Rig};
use crate::support::{eventually, until};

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

/// A batch is on its way for so long that it meets the journal of a later term.
pub async fn delay_batch(rig: &Rig) {
    const CONDITION: &str = "Nats-Expected-Last-Sequence";
    let batch = lose_frame_at(rig, Step::Decided).await;
    rig.referee().await;
    let mut headers = HeaderMap::new();
    headers.insert(CONDITION, batch.header(CONDITION).expect("a fence"));
    until("the late batch is refused", async || {
        let (subject, body) = (batch.subject.clone(), batch.payload().to_vec());
        let nats = &rig.bus.nats;
        let reply = nats.request_with_headers(subject, headers.clone(), body.into());
        let reply = reply.await.map(|it| it.payload).unwrap_or_default();
        memchr::memmem::find(&reply, b"wrong last sequence").is_some()
    })
    .await;
}

/// The referee cannot know whether the batch at this step stands.
pub async fn lose_frame_at(rig: &Rig, step: Step) -> Frame {
    eventually("a frame of the referee's is lost", async || {
        let link = &rig.workers[rig.referee().await].link;
        link.set(Mode::LoseAt(step));
        // Another worker may have become the referee just then.
        rig.referee().await;
        link.set(Mode::Pass);
        link.state().lost.take()
    })
    .await
}

async fn until_replaced(rig: &Rig, old: usize) {
    until("another worker is the referee", async || {
        rig.referee().await != old
    })
    .await;
}

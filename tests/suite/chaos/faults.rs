//! The faults. Each waits for its own evidence that it happened, and undoes itself.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::link::{Link, Mode, Step};
use super::load::Load;
use super::referee;
use super::rig::{ACK_WAIT, CONSUMER_INFO, Rig};
use crate::support::until;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    KillAt(Step),
    KillAtRandom,
    KillRefereeAt(Step),
    StopReferee,
    FreezeReferee,
    DelayBatch,
    LoseBatchConfirmation,
    /// A worker stops while it holds batches, and wakes after others have been given them.
    Freeze,
    DropConfirmations,
    DropAcks,
    HangLink,
    /// What a node does for ten seconds after a restart: it answers for its streams, though it is
    /// behind.
    StaleAnswers,
    /// The broker cannot read its disk, and says that the messages are not there.
    ReadErrors,
    RestartServer,
    WipeServer,
    DeleteConsumer,
    DeleteConsumerWhileAway,
    FillResults,
    UnparsableGuesses,
    KillLeader,
    CutOffLeader,
    RollingRestart,
    LoseQuorum,
    KillEveryNode,
}

const LEADERS: [&str; 4] = [
    "STREAM.INFO.SCORING_GUESSES",
    "STREAM.INFO.SCORING_RESULTS",
    "STREAM.INFO.SCORING_JOURNAL",
    CONSUMER_INFO,
];

impl Fault {
    pub async fn inflict(self, rig: &mut Rig, load: &Load, random: &mut Rng) {
        let victim = random.usize(..rig.workers.len());
        let group = random.choice(LEADERS).unwrap();
        // The dealer rests for 400 ms after the last fault, and this one should meet its requests too.
        sleep(Duration::from_millis(random.u64(..700))).await;
        match self {
            Self::KillAt(step) => kill_at(rig, victim, step).await,
            Self::KillRefereeAt(step) => referee::kill_at(rig, step).await,
            Self::StopReferee => referee::stop(rig).await,
            Self::FreezeReferee => referee::freeze(rig).await,
            Self::DelayBatch => referee::delay_batch(rig).await,
            Self::LoseBatchConfirmation => {
                drop(referee::lose_frame_at(rig, Step::Journalled).await)
            }
            Self::KillAtRandom => {
                rig.workers[victim].host.kill().await;
                rig.workers[victim].host.restart().await;
            }
            Self::Freeze => freeze(rig, victim).await,
            Self::DropConfirmations => drop_frames(rig, victim, Mode::DropConfirmations).await,
            Self::DropAcks => drop_frames(rig, victim, Mode::DropAcks).await,
            Self::HangLink => {
                let link = &rig.workers[victim].link;
                let before = link.connections();
                link.set(Mode::Hang);
                until("the worker gives the link up", async || {
                    link.connections() > before
                })
                .await;
                link.set(Mode::Pass);
            }
            Self::StaleAnswers => mislead(rig, Mode::Stale).await,
            Self::ReadErrors => mislead(rig, Mode::Unreadable("scoring.")).await,
            Self::RestartServer => {
                if random.bool() {
                    rig.nodes[0].host.kill().await
                } else {
                    rig.nodes[0].host.stop().await
                }
                rig.nodes[0].host.restart().await;
            }
            Self::WipeServer => wipe(rig, load).await,
            Self::DeleteConsumer => delete_consumer(rig).await,
            Self::DeleteConsumerWhileAway => {
                rig.cut_workers_off();
                delete_consumer(rig).await;
                rig.let_workers_in();
            }
            Self::FillResults => fill_results(rig, load).await,
            Self::UnparsableGuesses => {
                let connections = || {
                    rig.workers
                        .iter()
                        .map(|worker| worker.link.connections())
                        .sum::<usize>()
                };
                let before = connections();
                load.publish_unparsable(rig.nodes[0].port, 20).await;
                until("a connection breaks", async || connections() > before).await;
            }
            Self::KillLeader => {
                let leader = rig.leader(group).await;
                rig.nodes[leader].host.kill().await;
                carries_on_without(rig, group, leader).await;
                rig.nodes[leader].host.restart().await;
                rig.whole().await;
            }
            Self::CutOffLeader => {
                let leader = rig.leader(group).await;
                rig.routes_of(leader)
                    .for_each(|route| route.set(Mode::Hang));
                carries_on_without(rig, group, leader).await;
                rig.routes_of(leader).for_each(Link::reset);
                rig.whole().await;
            }
            Self::RollingRestart => {
                for node in 0..rig.nodes.len() {
                    rig.nodes[node].host.stop().await;
                    rig.nodes[node].host.restart().await;
                    rig.whole().await;
                }
            }
            Self::LoseQuorum => lose_quorum(rig, random.usize(..3)).await,
            Self::KillEveryNode => {
                join_all(rig.nodes.iter_mut().map(|node| node.host.kill())).await;
                join_all(rig.nodes.iter_mut().map(|node| node.host.restart())).await;
                rig.whole().await;
            }
        }
        // Recovery is part of the test, and keeps this fault's traces from passing for the next
        // one's evidence. The API takes longer over it than scoring does. If the next fault came
        // first, one of the dealer's requests could run out of patience over several short outages.
        let scoring_goes_on = async {
            rig.every_worker_scores().await;
            rig.bus.drained().await;
        };
        tokio::join!(scoring_goes_on, load.dealer_goes_on());
    }
}

/// Under load, the batch at the step may be one that another worker has finished meanwhile. If the
/// dead worker holds no other, nothing is redelivered, and it is killed again.
async fn kill_at(rig: &mut Rig, victim: usize, step: Step) {
    for _ in 0..5 {
        if kill_once_at(rig, victim, step).await {
            return;
        }
    }
    panic!("no kill at {step:?} has led to a redelivery");
}

/// Says whether a batch was redelivered.
async fn kill_once_at(rig: &mut Rig, victim: usize, step: Step) -> bool {
    let before = rig.repeats();
    let worker = &mut rig.workers[victim];
    worker.link.set(Mode::HangAt(step));
    until("a guess reaches the step", async || {
        worker.link.state().mode == Mode::Hang
    })
    .await;
    worker.host.kill().await;
    // The dead worker's last pull stays open meanwhile, so it is sent yet more batches.
    rig.bus.drained().await;
    let has_redelivered = rig.repeats().0 > before.0;
    rig.workers[victim].link.reset();
    rig.workers[victim].host.restart().await;
    has_redelivered
}

async fn freeze(rig: &Rig, victim: usize) {
    let before = rig.repeats();
    // A worker that is caught between two pulls is sent nothing. Nor is an idle referee, as nobody
    // makes batches meanwhile. So it may take more than one try, and each is on the next worker.
    let mut victims = rig.workers.iter().cycle().skip(victim);
    // A batch may also have no result, and then no write is repeated.
    until("a batch is redelivered and a write refused", async || {
        let worker = victims.next().unwrap();
        worker.host.freeze(true).await;
        sleep(ACK_WAIT * 2).await;
        worker.host.freeze(false).await;
        rig.every_worker_scores().await;
        rig.bus.drained().await;
        let (redelivered, refused) = rig.repeats();
        redelivered > before.0 && refused > before.1
    })
    .await;
}

async fn drop_frames(rig: &Rig, victim: usize, mode: Mode) {
    let (link, before) = (&rig.workers[victim].link, rig.repeats());
    let dropped = link.state().dropped;
    link.set(mode);
    until("frames are dropped", async || {
        link.state().dropped > dropped + 20
    })
    .await;
    link.set(Mode::Pass);
    until("a write is repeated and refused", async || {
        rig.repeats().1 > before.1
    })
    .await;
}

/// The referee is misled, and must do the games no harm. This lasts for a few deadlines and a
/// checkpoint, and not for so long that it would give a message up as damaged.
async fn mislead(rig: &Rig, mode: Mode) {
    let link = &rig.workers[rig.referee().await].link;
    let falsified = link.state().falsified;
    link.set(mode);
    let is_misled = async || link.state().falsified > falsified;
    until("an answer is falsified", is_misled).await;
    sleep(Duration::from_secs(3)).await;
    link.set(Mode::Pass);
}

/// The workers hold unconfirmed results when the store goes. Any of those in the new store is an
/// orphan.
async fn wipe(rig: &mut Rig, load: &Load) {
    for worker in &rig.workers {
        let dropped = worker.link.state().dropped;
        worker.link.set(Mode::DropConfirmations);
        until("the worker holds a batch", async || {
            worker.link.state().dropped > dropped
        })
        .await;
    }
    rig.nodes[0].host.kill().await;
    std::fs::remove_dir_all(&rig.nodes[0].store).unwrap();
    load.forget();
    rig.workers
        .iter()
        .for_each(|worker| worker.link.set(Mode::Pass));
    rig.nodes[0].host.restart().await;
}

async fn delete_consumer(rig: &Rig) {
    let created = rig.bus.consumer().await["created"].take();
    // A deletion that is repeated after a lost reply may find nothing, so go by the effect.
    rig.bus
        .api("CONSUMER.DELETE.SCORING_JOURNAL.workers", Value::Null)
        .await;
    assert_ne!(rig.bus.consumer().await["created"], created);
}

async fn fill_results(rig: &Rig, load: &Load) {
    // Lowering a limit below what a stream holds deletes messages, so the limit leaves room for all
    // that is sent.
    load.pause(true);
    rig.bus.drained().await;
    rig.bus
        .update(
            "RESULTS",
            json!({"max_msgs": rig.bus.count("RESULTS").await + 2 * super::load::IN_FLIGHT as u64}),
        )
        .await;
    let bounced = || {
        rig.workers
            .iter()
            .map(|worker| worker.link.state().bounced)
            .sum::<u64>()
    };
    let (bounced_before, sent_before) = (bounced(), rig.bus.count("GUESSES").await);
    load.pause(false);
    for worker in &rig.workers {
        let before = worker.link.state().bounced;
        until("the stream is full", async || {
            worker.link.state().bounced > before
        })
        .await;
    }
    sleep(ACK_WAIT * 3).await;
    for worker in &rig.workers {
        until("the log says why", async || {
            worker
                .host
                .log()
                .await
                .contains("maximum messages exceeded")
        })
        .await;
    }
    // Each worker may try each guess a few times. A hot loop would try each thousands of times.
    let (attempts, sent) = (
        bounced() - bounced_before,
        rig.bus.count("GUESSES").await - sent_before,
    );
    assert!(
        attempts < 8 * sent + 200,
        "{attempts} attempts for {sent} guesses"
    );
    rig.bus.update("RESULTS", json!({"max_msgs": -1})).await;
}

/// The cluster must elect another leader, and every worker must find its way to the nodes that are
/// left.
async fn carries_on_without(rig: &Rig, group: &str, gone: usize) {
    let survivor = crate::support::Bus::connect(&[rig.nodes[(gone + 1) % 3].port]).await;
    until("another node leads", async || {
        let leader = survivor.api(group, Value::Null).await["cluster"]["leader"].take();
        leader.is_string() && leader != format!("n{gone}")
    })
    .await;
    rig.every_worker_scores().await;
}

async fn lose_quorum(rig: &mut Rig, survivor: usize) {
    let others = [(survivor + 1) % 3, (survivor + 2) % 3];
    let warnings = async |rig: &Rig| rig.workers[0].host.log().await.matches("WARN").count();
    let before = warnings(rig).await;
    for node in others {
        rig.nodes[node].host.kill().await;
    }
    until("the worker reports the outage", async || {
        warnings(rig).await > before + 2
    })
    .await;
    for node in others {
        rig.nodes[node].host.restart().await;
    }
    rig.whole().await;
}

//! One run, from its seed to its verdict.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use scoring_client::{CONSUMER, Namespace, Stream};
use serde_json::json;
use tokio::task::LocalSet;
use tokio::time::{Instant, timeout};

use super::faults::{Faults, wait};
use super::fleet::Fleet;
use super::nats::cluster::{Kind, NODE_SKEW, Nodes};
use super::nats::link::World;
use super::service::Service;
use super::trace::Trace;
use crate::judge::checker;
use crate::judge::evidence::Evidence;
use crate::sabotage::{self, Sabotage};
use crate::setup::provision::Wanted;

/// For how long new guesses, games and faults start.
const PLAY: Duration = Duration::from_secs(5);

/// A run that is not over by now is stuck. Faults take up less than half of this.
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Report {
    pub guesses: usize,
    pub games: usize,
    pub faults: u64,
    /// How many messages those faults lost, repeated or delayed.
    pub tampered: u64,
    pub violations: Vec<String>,
    pub trace: Trace,
}

pub fn simulate(seed: u64, sabotage: Option<Sabotage>, trace: Trace) -> Report {
    let mut random = Rng::with_seed(seed);
    // The workers take their jitter from this thread's generator.
    fastrand::seed(random.u64(..));
    sabotage::CHOSEN.set(sabotage);
    in_virtual_time(run(random, trace))
}

/// Whenever every task is waiting, the clock jumps to the next timer.
pub fn in_virtual_time<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, future)
}

async fn run(mut random: Rng, trace: Trace) -> Report {
    // Most that can go wrong needs a cluster.
    let kind = match random.u8(..6) {
        0 => Kind::Oldest,
        1 => Kind::Single,
        _ => Kind::Cluster,
    };
    let skews = [(); 3].map(|()| NODE_SKEW * random.i64(-1..=1));
    let wanted = Wanted {
        ack_wait: Some(Duration::from_millis(random.u64(500..=3000))),
        replicas: Some(kind.nodes()),
    };
    let world = World::start(Nodes { kind, skews }, random.fork(), trace);
    world
        .lock()
        .note(|| format!("{kind:?}, with clocks {skews:?} ms fast"));
    let fleet = Fleet::new(&world, random.usize(2..=3), wanted);
    let service = Service::new(&world);
    let faults = Faults {
        world: &world,
        fleet: &fleet,

        injected: Cell::new(0),
    };

    let story = async {
        service.warm_up(&mut random).await;
        let until = Instant::now() + PLAY;
        tokio::join!(
            service.play(until, random.fork()),
            faults.inflict(until, random.fork())
        );
        gather(&world, &service).await
    };
    let evidence = tokio::select! {
        biased;
        never = fleet.run() => match never {},
        evidence = timeout(TIME_LIMIT, story) => evidence,
    };

    let mut report = Report {
        faults: faults.injected.get(),
        violations: service.violations.take(),
        ..Report::default()
    };
    match evidence {
        Ok(evidence) => {
            report.guesses = evidence.guesses.len();
            report.games = evidence.games.len();
            report.violations.extend(checker::check(&evidence));
            for board in service.final_boards.take() {
                if board != evidence.boards[board["game"].as_str().unwrap()] {
                    report
                        .violations
                        .push(format!("wrong: a final board changed from {board}"));
                }
            }
        }
        Err(_) => report
            .violations
            .push("stuck: a guess or a game is still waiting".to_owned()),
    }
    let mut network = world.lock();
    report.tampered = network.tampered;
    report.trace = std::mem::take(&mut network.trace);
    report
}

/// Waits until the workers have finished everything by themselves, and reads it all back.
async fn gather(world: &World, service: &Service) -> Evidence {
    let names = Namespace::default();
    let games = service.games.borrow().clone();
    let has_all_settled = || {
        world
            .lock()
            .server
            .position(names.stream(Stream::Settlements))
            >= games.len() as u64
    };
    while !has_all_settled() {
        wait(50).await;
    }
    let mut boards = BTreeMap::new();
    for id in games.keys() {
        boards.insert(id.clone(), service.ask("board", &json!({"game": id})).await);
    }
    // This comes last, as a copy of a guess that was delayed may arrive at any time.
    while !world.lock().server.is_drained(CONSUMER) {
        wait(50).await;
    }
    let contents = |stream| world.lock().server.contents(names.stream(stream));
    Evidence {
        confirmed: service.confirmed.take(),
        games,
        guesses: contents(Stream::Guesses),
        results: [contents(Stream::Results), contents(Stream::Sealed)].concat(),
        rejections: contents(Stream::Rejected),
        settlements: contents(Stream::Settlements),
        boards,
    }
}

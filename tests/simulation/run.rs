//! One run, from its seed to its verdict.

use std::time::Duration;

use fastrand::Rng;
use tokio::task::LocalSet;
use tokio::time::timeout;

use super::faults::Faults;
use super::fleet::Fleet;
use super::nats::cluster::{Kind, NODE_SKEW, Nodes};
use super::nats::link::World;
use super::nats::messages::Millis;
use super::service::Service;
use super::stories::{Plot, Stage};
use super::trace::Trace;
use super::{chores, verdict};
use crate::broker::records;
use crate::judge::evidence::Stored;
use crate::sabotage::{self, Sabotage};
use crate::setup::provision::Wanted;

/// A run that is not over by now is stuck. The longest that end take about half of this.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// How long the workers really wait before they remove anything.
const TEN_MINUTES: Millis = 600_000;

#[derive(Default)]
pub struct Report {
    pub guesses: usize,
    pub games: usize,
    /// How many of those were held for a loss.
    pub held: usize,
    pub faults: u64,
    /// How many messages those faults lost, repeated or delayed.
    pub tampered: u64,
    /// How many messages the chores removed, and how many results were stored in batches.
    pub removed: usize,
    pub batched: usize,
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
    let plot = Plot::choose(&mut random);
    let on_disk_after = match plot.has_chores {
        true => chores::ON_DISK_AFTER,
        false => TEN_MINUTES,
    };
    crate::chores::set_on_disk_after(Duration::from_millis(on_disk_after));
    // Real records take several messages only when they are large.
    let share = random.choice([150, usize::MAX, usize::MAX]).unwrap();
    records::SIMULATED_SHARE.set(share);
    let setting = || format!("{kind:?} with clocks {skews:?} ms fast, {plot:?}, shares of {share}");
    world.lock().note(setting);

    let fleet = Fleet::new(&world, random.usize(1..=3).max(random.usize(1..=3)), wanted);
    let service = Service::new(&world, random.fork());
    let faults = Faults::new(&world, &fleet);
    let stage = Stage {
        world: &world,
        service: &service,
        faults: &faults,
        plot,
    };
    let whole_run = async {
        let beginning = stage.begin(&mut random).await;
        let lost = stage.play(&mut random).await;
        stage.settle_all().await;
        if plot.starts_over {
            stage.start_over(beginning, &mut random).await;
        }
        (stage.finish(&lost, &mut random).await, lost)
    };
    let ended = tokio::select! {
        biased;
        never = fleet.run() => match never {},
        ended = timeout(TIME_LIMIT, whole_run) => ended,
    };

    let mut report = Report::default();
    (report.removed, report.violations) = chores::check_removals(&world, on_disk_after);
    report.violations.extend(service.violations.take());
    if let Ok((mut evidence, lost)) = ended {
        let is_guess = |it: &&Stored| it.subject.starts_with("scoring.guesses");
        let is_held = |it: &&Stored| it.json()["incomplete"] == true;
        let is_batched = |it: &&Stored| it.header("Nats-Batch-Id").is_some();
        report.guesses = evidence.guesses.iter().filter(is_guess).count();
        report.games = evidence.games.len();
        report.held = evidence.settlements.iter().filter(is_held).count();
        report.batched = evidence.results.iter().filter(is_batched).count();
        let violations = verdict::reach(&stage, &mut evidence, &lost);
        report.violations.extend(violations);
    } else {
        let stuck = "stuck: a guess or a game is still waiting";
        report.violations.push(stuck.to_owned());
    }
    report.faults = faults.injected.get();
    let mut network = world.lock();
    report.tampered = network.tampered;
    report.trace = std::mem::take(&mut network.trace);
    report
}

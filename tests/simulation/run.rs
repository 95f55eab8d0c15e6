//! One run, from its seed to its verdict.

use std::time::Duration;

use fastrand::Rng;
use tokio::task::LocalSet;
use tokio::time::timeout;

use super::faults::Faults;
use super::fleet::Fleet;
use super::lost_log::LostLog;
use super::nats::cluster::{Kind, NODE_SKEW, Nodes};
use super::nats::link::World;
use super::nats::messages::Millis;
use super::service::Service;
use super::stories::{Plot, Stage};
use super::trace::Trace;
use super::{chores, verdict};
use crate::broker::records;
use crate::judge::evidence::{Evidence, Stored};
use crate::sabotage::{self, Sabotage};
use crate::setup::provision::CreateOptions;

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

/// All that is chosen before a run begins.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub nodes: Nodes,
    pub workers: usize,
    pub ack_wait: Duration,
    /// The most that a message holds of a record. Real ones are cut only when they are large.
    pub share: usize,
    pub plot: Plot,
    /// Whether the workers take the server to sync every write, and so use atomic batches.
    pub syncs: bool,
}

impl Setting {
    /// One current server, and nothing out of the way.
    pub const PLAIN: Self = Self {
        nodes: Nodes {
            kind: Kind::Single,
            skews: [0; 3],
        },
        workers: 1,
        ack_wait: Duration::from_secs(2),
        share: usize::MAX,
        plot: Plot::PLAIN,
        syncs: false,
    };

    pub fn of(seed: u64) -> Self {
        let mut random = Rng::with_seed(!seed);
        // Most that can go wrong needs a cluster.
        let kind = match random.u8(..6) {
            0 => Kind::Oldest,
            1 => Kind::Single,
            _ => Kind::Cluster,
        };
        let skews = [(); 3].map(|()| NODE_SKEW * random.i64(-1..=1));
        Self {
            nodes: Nodes { kind, skews },
            workers: random.choice([1, 2, 2, 2, 2, 3, 3]).unwrap(),
            ack_wait: Duration::from_millis(random.u64(500..=3000)),
            share: random
                .choice([200, usize::MAX, usize::MAX, usize::MAX])
                .unwrap(),
            plot: Plot::choose(&mut random),
            syncs: random.bool(),
        }
    }

    fn on_disk_after(&self) -> Millis {
        match self.plot.has_chores {
            true => chores::ON_DISK_AFTER,
            false => TEN_MINUTES,
        }
    }
}

pub fn simulate(seed: u64, sabotage: Option<Sabotage>, trace: Trace) -> Report {
    sabotage::CHOSEN.set(sabotage);
    let setting = Setting::of(seed);
    let (mut report, trace) = on_stage(setting, seed, trace, async |stage, random| {
        let whole_run = async {
            let beginning = stage.begin(random).await;
            let lost = stage.play(random).await;
            stage.settle_all().await;
            if stage.plot.starts_over {
                stage.start_over(beginning, random).await;
            }
            (stage.finish(&lost, random).await, lost)
        };
        let ended = timeout(TIME_LIMIT, whole_run).await;
        report(stage, setting, ended.ok())
    });
    report.trace = trace;
    report
}

/// Runs a `script` beside the workers. Returns what that does, and the trace.
pub fn on_stage<T>(
    setting: Setting,
    seed: u64,
    trace: Trace,
    script: impl AsyncFnOnce(&Stage<'_>, &mut Rng) -> T,
) -> (T, Trace) {
    let mut random = Rng::with_seed(seed);
    // The workers take their jitter from this thread's generator.
    fastrand::seed(random.u64(..));
    crate::chores::set_on_disk_after(Duration::from_millis(setting.on_disk_after()));
    records::SIMULATED_SHARE.set(setting.share);
    crate::broker::batching::SIMULATED_SYNCS.set(setting.syncs);
    in_virtual_time(async {
        let world = World::start(setting.nodes, random.fork(), trace);
        world.lock().note(|| format!("{setting:?}"));
        let wanted = CreateOptions {
            ack_wait: Some(setting.ack_wait),
            replicas: Some(setting.nodes.kind.nodes()),
        };
        let fleet = Fleet::new(&world, setting.workers, wanted);
        // With the clocks' skew, this stays short of what the chores take to be on disk.
        let unsynced = (setting.on_disk_after() - 2000).min(12_000);
        let stage = Stage {
            world: &world,
            service: &Service::new(&world, random.fork()),
            faults: &Faults::new(&world, &fleet, unsynced),
            plot: setting.plot,
        };
        let ended = tokio::select! {
            biased;
            never = fleet.run() => match never {},
            ended = Box::pin(script(&stage, &mut random)) => ended,
        };
        (ended, std::mem::take(&mut world.lock().trace))
    })
}

/// Whenever every task is waiting, the clock jumps to the next timer.
pub fn in_virtual_time<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, future)
}

/// `ended` is `None` if the run is stuck.
pub fn report(stage: &Stage<'_>, setting: Setting, ended: Option<(Evidence, LostLog)>) -> Report {
    let (removed, violations) = chores::check_removals(stage.world, setting.on_disk_after());
    let mut report = Report {
        faults: stage.faults.injected.get(),
        tampered: stage.world.lock().tampered,
        removed,
        violations,
        ..Report::default()
    };
    report.violations.extend(stage.service.violations.take());
    for worker in &stage.faults.fleet.workers {
        let gave_up = |error| format!("stuck: a worker gave up: {error}");
        report.violations.extend(worker.gave_up.take().map(gave_up));
    }
    let Some((mut evidence, lost)) = ended else {
        let stuck = "stuck: a guess or a game is still waiting";
        report.violations.push(stuck.to_owned());
        return report;
    };
    let is_guess = |it: &&Stored| it.subject.starts_with("scoring.guesses");
    let is_held = |it: &&Stored| it.json()["incomplete"] == true;
    let is_batched = |it: &&Stored| it.header("Nats-Batch-Id").is_some();
    report.guesses = evidence.guesses.iter().filter(is_guess).count();
    report.games = evidence.games.len();
    report.held = evidence.settlements.iter().filter(is_held).count();
    report.batched = evidence.results.iter().filter(is_batched).count();
    let violations = verdict::reach(stage, &mut evidence, &lost);
    report.violations.extend(violations);
    report
}

//! One run, from its seed to its verdict.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout};

use super::archives;
use super::ending::Ending;
use super::faults::Faults;
use super::fleet::Fleet;
use super::nats::cluster::{Kind, NODE_SKEW, Nodes};
use super::nats::link::World;
use super::service::Service;
use super::stories::{Aftermath, Stage, Story};
use super::trace::Trace;
use crate::judge::evidence::Stored;
use crate::sabotage::{self, Sabotage};
use crate::setup::provision::Wanted;

/// For how long new guesses, games and faults start.
const PLAY: Duration = Duration::from_secs(5);

/// Some runs have a pause in their play, which is long enough for the workers to doze.
const LULL: Duration = Duration::from_secs(12);

/// A run that is not over by now is stuck. Faults take up less than half of this.
const TIME_LIMIT: Duration = Duration::from_secs(90);

/// Likewise where games are archived. On a cluster, each attempt at that takes over a minute.
const TIME_LIMIT_WITH_ARCHIVES: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Report {
    pub guesses: usize,
    pub games: usize,
    /// How many of those were held for a loss.
    pub held: usize,
    pub faults: u64,
    /// How many messages those faults lost, repeated or delayed.
    pub tampered: u64,
    /// How many messages were archived, and how many results were stored in batches.
    pub archived: usize,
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
    world
        .lock()
        .note(|| format!("{kind:?}, with clocks {skews:?} ms fast"));
    let fleet = Fleet::new(&world, random.usize(2..=3), wanted);
    let service = Service::new(&world, random.fork());
    let story = Story::choose(&mut random);
    let archives_games = !story.has_interval() && random.u8(..6) == 0;
    let faults = Faults {
        world: &world,
        fleet: &fleet,

        loses_power: story == Story::LostOutcomes,
        injected: Cell::new(0),
    };

    let stage = Stage {
        world: &world,
        service: &service,
        faults: &faults,
    };
    let mut ending = Ending {
        world: &world,
        service: &service,
        story,
        aftermath: Aftermath::default(),
        held: BTreeSet::new(),
        violations: Vec::new(),
    };
    let spell = async |length: Duration, mut random: Rng| {
        let until = Instant::now() + length;
        tokio::join!(
            service.play(until, random.fork()),
            faults.inflict(until, random.fork())
        );
    };
    let whole_run = async {
        service.warm_up(&mut random).await;
        if archives_games {
            archives::turn_on(&service).await;
            spell(PLAY, random.fork()).await;
            archives::until_removal_begins(&world, &service).await;
            let repeats = archives::repeat_guesses(&service, random.fork());
            tokio::join!(repeats, spell(PLAY / 2, random.fork()));
            ending.settle_all().await;
            archives::until_all_are_cleared(&world, &service).await;
            archives::repeat_guesses(&service, random.fork()).await;
        } else if story.has_interval() {
            service.open_game(&mut random).await;
            let half = PLAY / 2;
            let prepare = stage.prepare(story, PLAY.as_millis() as u64 * 3 / 4, random.fork());
            let ((), earlier) = tokio::join!(spell(half, random.fork()), prepare);
            ending.aftermath = stage.tell(story, earlier, &mut random).await;
            spell(half, random.fork()).await;
        } else if random.u8(..4) == 0 {
            spell(PLAY / 2, random.fork()).await;
            sleep(LULL).await;
            spell(PLAY / 2, random.fork()).await;
        } else {
            spell(PLAY, random.fork()).await;
        }
        ending.finish().await
    };
    let time_limit = if archives_games {
        TIME_LIMIT_WITH_ARCHIVES
    } else {
        TIME_LIMIT
    };
    let evidence = tokio::select! {
        biased;
        never = fleet.run() => match never {},
        evidence = timeout(time_limit, whole_run) => evidence,
    };

    let mut report = Report {
        held: ending.held.len(),
        faults: faults.injected.get(),
        violations: service.violations.take(),
        ..Report::default()
    };
    match evidence {
        Ok(evidence) => {
            report.guesses = evidence.guesses.len();
            report.games = evidence.games.len();
            report.violations.append(&mut ending.violations);
            let is_batched = |result: &&Stored| result.header("Nats-Batch-Id").is_some();
            report.batched = evidence.results.iter().filter(is_batched).count();
            if archives_games {
                let (removed, violations) = archives::check(&world);
                report.archived = removed;
                report.violations.extend(violations);
            }
            for board in service.final_boards.take() {
                let last_seen = evidence.boards.get(board["game"].as_str().unwrap());
                if last_seen.is_some_and(|last_seen| board != *last_seen) {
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

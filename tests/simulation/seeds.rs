//! Runs many seeds, on every core, and says how to replay the ones that fail.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;

use super::run::{Report, simulate};
use super::trace::Trace;
use crate::judge::checker;
use crate::sabotage::Sabotage;

/// What `cargo test` runs.
pub const USUAL: Range<u64> = 0..200;

/// More failures than this say nothing new.
const SHOWN: usize = 10;

/// The seeds that `SIMULATION_SEEDS` names, such as `7` or `0..1000`, or else the usual ones.
pub fn chosen() -> Range<u64> {
    let Ok(setting) = std::env::var("SIMULATION_SEEDS") else {
        return USUAL;
    };
    let number = |text: &str| {
        let number = text.trim().replace('_', "").parse::<u64>();
        number.unwrap_or_else(|_| panic!("SIMULATION_SEEDS={setting} is not like 7 or 0..1000"))
    };
    let seeds = match setting.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&setting)..number(&setting) + 1,
    };
    assert!(
        !seeds.is_empty(),
        "SIMULATION_SEEDS={setting} has no seed in it"
    );
    seeds
}

/// A panic counts as a violation, so that its seed is named too.
pub fn run_one(seed: u64, sabotage: Option<Sabotage>) -> Report {
    let run = || {
        if std::env::var("SIMULATION_TRACE").as_deref() != Ok("1") {
            return simulate(seed, sabotage, Trace::Off);
        }
        let logs = tracing_subscriber::fmt()
            .without_time()
            .with_ansi(false)
            .with_test_writer();
        tracing::subscriber::with_default(logs.finish(), || simulate(seed, sabotage, Trace::Print))
    };
    catch_unwind(run).unwrap_or_else(|_| Report {
        violations: vec!["panicked: see the message above".to_owned()],
        ..Report::default()
    })
}

/// Runs the seeds, prints their totals, and fails if any of them has a violation.
pub fn all_pass(seeds: impl Iterator<Item = u64> + Send) {
    let seeds = Mutex::new(seeds);
    let totals = Mutex::new(Totals::default());
    let work = || {
        let next = || seeds.lock().unwrap().next();
        while let Some(seed) = next() {
            let report = run_one(seed, None);
            totals.lock().unwrap().add(seed, report);
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            threads.spawn(work);
        }
    });
    let Totals { seeds, failed, sum } = totals.into_inner().unwrap();
    let Report {
        guesses,
        games,
        held,
        faults,
        tampered,
        removed,
        batched,
        violations,
        ..
    } = sum;
    let [lost, doubled, mispaid] =
        ["lost", "doubled", "mispaid"].map(|kind| checker::count(&violations, kind));
    println!(
        "{seeds} seeds, {guesses} guesses, {games} games ({held} held), {faults} faults, \
         {tampered} messages tampered with, {removed} removed, {batched} batched: \
         {lost} lost, {doubled} doubled, {mispaid} wrong settlements; {} failed",
        failed.len()
    );
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[derive(Default)]
struct Totals {
    seeds: u64,
    failed: Vec<u64>,
    sum: Report,
}

impl Totals {
    fn add(&mut self, seed: u64, report: Report) {
        if let Some(violation) = report.violations.first() {
            self.failed.push(seed);
            if self.failed.len() <= SHOWN {
                println!("seed {seed}: {violation}");
                println!(
                    "  replay with: SIMULATION_SEEDS={seed} SIMULATION_TRACE=1 \
                     cargo test -p scoring-service --lib simulation::every_seed -- --nocapture"
                );
            }
        }
        self.seeds += 1;
        self.sum.guesses += report.guesses;
        self.sum.games += report.games;
        self.sum.held += report.held;
        self.sum.removed += report.removed;
        self.sum.batched += report.batched;
        self.sum.faults += report.faults;
        self.sum.tampered += report.tampered;
        self.sum.violations.extend(report.violations);
    }
}

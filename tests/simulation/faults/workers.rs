//! What happens to a worker. Mostly it is the referee that is hit.

use fastrand::Rng;

use super::{Faults, wait};
use crate::simulation::fleet::Worker;
use crate::simulation::nats::machine::{Fate, Trap};
use crate::simulation::nats::messages::Millis;

/// Most of a worker's steps are pings and checks. So a trap often waits for one of these writes.
const CUES: [&str; 9] = [
    "scoring.journal",
    "scoring.journal",
    "scoring.books.game",
    "scoring.books.checkpoint",
    "scoring.commands",
    "scoring.results",
    "scoring.settled",
    "$JS.ACK",
    "$JS.API.STREAM.PURGE",
];

/// After this long, a trap springs without its cue. A checkpoint comes sooner.
const CUE_PATIENCE: Millis = 2200;

#[derive(Debug, Clone, Copy)]
enum WorkerFault {
    Kill,
    Freeze,
    /// A SIGTERM, after which it finishes or hands back what it holds.
    Stop,
    BreakConnections,
    /// Only one of them, so that the others live on.
    BreakOneConnection,
    SkewClock,
}

impl Faults<'_> {
    pub(super) async fn on_a_worker(&self, random: &mut Rng) {
        use WorkerFault::*;
        let anyone = random.choice(&self.fleet.workers).unwrap();
        let referee = self.fleet.referee().filter(|_| random.u8(..3) > 0);
        let worker = referee.unwrap_or(anyone);
        let machine = worker.machine;
        let fault = match random.u8(..10) {
            0..3 => Kill,
            3..6 => Freeze,
            6 => Stop,
            7 => BreakConnections,
            8 => BreakOneConnection,
            _ => SkewClock,
        };
        self.announce(format_args!("{fault:?} on worker {machine}"));
        match fault {
            Kill => self.trap_at_random(worker, Fate::Killed, random).await,
            Freeze => {
                self.trap_at_random(worker, Fate::Frozen, random).await;
                // After the longest, it wakes to find another referee, and its batches handed out.
                wait(random.choice([20, 300, 1500, 3500, 4500]).unwrap()).await;
                self.world.change(|network| network.thaw(machine));
            }
            Stop => worker.process.borrow().stop.cancel(),
            BreakConnections => self.world.change(|it| it.break_connections(machine)),
            BreakOneConnection => self.world.change(|it| it.break_one_connection(machine)),
            SkewClock => {
                let most = random.choice([1000, 3_600_000]).unwrap();
                let skew = random.i64(-most..=most);
                let mut network = self.world.lock();
                network.machines[machine].clock_skew = skew;
                network.note(|| format!("worker {machine} is {skew} ms fast"));
            }
        }
    }

    async fn trap_at_random(&self, worker: &Worker, fate: Fate, random: &mut Rng) {
        let cue = random.choice(CUES).filter(|_| random.u8(..3) > 0);
        let most_steps = if cue.is_some() { 6 } else { 40 };
        let trap = Trap {
            cue,
            cues_left: 0,
            steps_left: random.u32(..most_steps),
            fate,
        };
        self.trap(worker, trap).await;
    }

    /// Returns once the worker has met its fate.
    async fn trap(&self, worker: &Worker, trap: Trap) {
        let impatient_at = self.world.lock().now() + CUE_PATIENCE;
        loop {
            {
                let mut network = self.world.lock();
                let is_impatient = network.now() >= impatient_at;
                let machine = &mut network.machines[worker.machine];
                match trap.fate {
                    Fate::Killed if machine.killed.is_cancelled() => return,
                    Fate::Frozen if machine.frozen.is_some() => return,
                    _ => {}
                }
                // A worker that restarts meanwhile has lost its trap, and is given it again.
                let armed = machine.trap.get_or_insert(trap);
                armed.cue.take_if(|_| is_impatient);
            }
            wait(5).await;
        }
    }
}

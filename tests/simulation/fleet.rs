//! The workers: the product's own, each restarted as a supervisor would restart it.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::task::spawn_local;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use super::nats::link::World;
use crate::broker::backoff::Backoff;
use crate::broker::fault::{BrokerFault, SessionError};
use crate::setup::provision::CreateOptions;
use crate::worker::Worker as Process;

pub struct Worker {
    pub machine: usize,
    /// The one that is running, or that ran last.
    pub process: RefCell<Rc<Process>>,
    /// The error with which it last gave up, and asked for an operator.
    pub gave_up: RefCell<Option<String>>,
}

pub struct Fleet {
    pub workers: Vec<Rc<Worker>>,
    world: World,
    wanted: CreateOptions,
}

impl Fleet {
    pub fn new(world: &World, size: usize, wanted: CreateOptions) -> Self {
        let worker = |number| {
            Rc::new(Worker {
                machine: world.lock().add_machine(format!("worker {number}")),
                process: start(wanted).into(),
                gave_up: RefCell::default(),
            })
        };
        Self {
            workers: (0..size).map(worker).collect(),
            world: world.clone(),
            wanted,
        }
    }

    /// A worker that takes itself for the referee.
    pub fn referee(&self) -> Option<&Rc<Worker>> {
        let is_referee = |it: &&Rc<Worker>| it.process.borrow().metrics.is_referee.get() == 1;
        self.workers.iter().find(is_referee)
    }

    pub fn kill_all(&self) {
        for worker in &self.workers {
            self.world.lock().machines[worker.machine].killed.cancel();
        }
    }

    /// Keeps the workers away from the broker, or lets them back.
    pub fn cut_off(&self, is_cut_off: bool) {
        self.world.change(|network| {
            for worker in &self.workers {
                network.machines[worker.machine].is_cut_off = is_cut_off;
                network.break_connections(worker.machine);
            }
        });
    }

    /// Ends only by passing a worker's panic on.
    pub async fn run(&self) -> Infallible {
        let supervise = |worker: &Rc<Worker>| {
            spawn_local(supervise(self.world.clone(), worker.clone(), self.wanted))
        };
        let (Err(crash), ..) = select_all(self.workers.iter().map(supervise)).await;
        std::panic::resume_unwind(crash.into_panic())
    }
}

fn start(wanted: CreateOptions) -> Rc<Process> {
    Rc::new(Process::new(wanted, CancellationToken::new(), Box::new(())))
}

async fn supervise(world: World, worker: Rc<Worker>, wanted: CreateOptions) -> Infallible {
    let machine = worker.machine;
    loop {
        let killed = CancellationToken::new();
        world.change(|network| {
            let machine = &mut network.machines[machine];
            machine.killed = killed.clone();
            machine.trap = None;
            machine.frozen = None;
        });
        let process = start(wanted);
        worker.process.replace(process.clone());

        let running = world.run_on(machine, sessions(&world, machine, &process));
        let running = running.instrument(info_span!("worker", number = machine));
        // Dropping this is the end of the process, with all that it held.
        tokio::select! {
            biased;
            () = killed.cancelled() => {}
            ended = running => {
                if let Err(error) = ended {
                    worker.gave_up.replace(Some(format!("{error:#}")));
                }
            }
        }
        process.metrics.is_referee.set(0);
        sleep(Duration::from_millis(fastrand::u64(10..1000))).await;
    }
}

/// Stands in for `session`, which is about threads and sockets: one session after another,
/// each on a connection of its own, until the worker is stopped.
async fn sessions(world: &World, machine: usize, process: &Process) -> anyhow::Result<()> {
    let backoff = RefCell::new(Backoff::default());
    while !process.stop.is_cancelled() {
        let (js, broken) = world.connect(machine);
        let reset_backoff = || *backoff.borrow_mut() = Backoff::default();
        // Boxed, as an unoptimised build would keep several copies of it on the stack.
        let work = Box::pin(process.work(js, world.dialer(machine), reset_backoff));
        let fault = tokio::select! {
            biased;
            () = broken.cancelled() => BrokerFault::Disconnected,
            ended = work => match ended {
                Ok(()) => return Ok(()),
                Err(SessionError::Fatal(error)) => return Err(error),
                Err(SessionError::Fault(fault)) => fault,
            },
        };
        process.metrics.is_referee.set(0);
        warn!("{fault}; starting again");
        let pause = backoff.borrow_mut().pause();
        sleep(pause).await;
    }
    Ok(())
}

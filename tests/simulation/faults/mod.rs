//! What goes wrong. The workers, the network and the broker each have one fault after another, so
//! up to three overlap.

mod broker;
mod workers;

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

pub use self::broker::{BrokerFault, DERIVED, OUTAGE};
use super::fleet::Fleet;
use super::nats::link::World;
use super::nats::messages::Millis;
use super::nats::tampering::{Mishap, Tampering, Traffic};

pub struct Faults<'a> {
    pub world: &'a World,
    pub fleet: &'a Fleet,
    pub injected: Cell<u64>,
    /// Whether a book may have seemed unreadable, for which its game is rightly set aside.
    pub has_troubled_books: Cell<bool>,
    /// The most that a power loss takes. It stands for the two minutes between a real server's syncs.
    unsynced: Millis,
}

impl<'a> Faults<'a> {
    pub fn new(world: &'a World, fleet: &'a Fleet, unsynced: Millis) -> Self {
        Self {
            world,
            fleet,
            injected: Cell::new(0),
            has_troubled_books: Cell::new(false),
            unsynced,
        }
    }

    /// Starts no fault after `until`, and returns once the last one is over. `further` are the
    /// broker's faults that only this run's story has.
    pub async fn inflict(&self, until: Instant, further: &[BrokerFault], mut random: Rng) {
        let kind = self.world.lock().server.nodes.kind;
        let possible = [&BrokerFault::usual(kind, &mut random), further].concat();
        let on_workers = one_after_another(until, random.fork(), async |random| {
            self.on_a_worker(random).await
        });
        let on_network = one_after_another(until, random.fork(), async |random| {
            self.on_the_network(random).await
        });
        let on_broker = one_after_another(until, random.fork(), async |random| {
            let fault = *random.choice(&possible).unwrap();
            self.on_the_broker(fault, random).await
        });
        tokio::join!(on_workers, on_network, on_broker);
    }

    pub fn announce(&self, fault: fmt::Arguments<'_>) {
        self.injected.update(|count| count + 1);
        self.world.lock().note(|| format!("FAULT {fault}"));
    }

    async fn on_the_network(&self, random: &mut Rng) {
        use Mishap::*;
        use Traffic::*;
        let mishap = random.choice([Lost, Lost, Repeated, Delayed(50), Delayed(4000)]);
        let mishap = mishap.unwrap();
        let kinds: &[Traffic] = match mishap {
            // Only a client itself sends a request twice.
            Repeated => &[Deliveries, Replies, Republished, Acks],
            Lost => &[
                Deliveries,
                Replies,
                Republished,
                Acks,
                Requests,
                Pings,
                BookParts,
                BookParts,
            ],
            Delayed(_) => &[Deliveries, Replies, Republished, Acks, Requests, BookParts],
        };
        let traffic = *random.choice(kinds).unwrap();
        let (percent, span) = match traffic {
            // It takes this long for a standby to give up on a referee that is at work.
            Pings => (100, random.u64(3000..5000)),
            // A session starts again if any one of its checks goes unanswered. So these are hit
            // less often, or the workers would get nothing done for the faults to spoil.
            Replies | Requests => (random.u8(2..=10), random.u64(100..1200)),
            BookParts => (random.u8(20..=60), random.u64(2000..3000)),
            Republished => (random.u8(30..=100), random.u64(100..2000)),
            Deliveries | Acks => (random.u8(2..=60), random.u64(100..1200)),
        };
        let tampering = Tampering {
            traffic,
            mishap,
            percent,
        };
        self.announce(format_args!("{tampering:?}"));
        self.world.lock().tampering = Some(tampering);
        wait(span).await;
        self.world.lock().tampering = None;
    }
}

async fn one_after_another(until: Instant, mut random: Rng, fault: impl AsyncFn(&mut Rng)) {
    loop {
        wait(random.u64(..500)).await;
        if Instant::now() >= until {
            return;
        }
        fault(&mut random).await;
    }
}

pub async fn wait(millis: Millis) {
    sleep(Duration::from_millis(millis)).await;
}

/// The run's time limit ends this if it never comes true.
pub async fn wait_until(is_true: impl Fn() -> bool) {
    while !is_true() {
        wait(50).await;
    }
}

//! What happens to the broker.

use fastrand::Rng;
use scoring_client::{CONSUMER, Namespace, Stream};

use super::{Faults, wait};
use crate::simulation::nats::cluster::{Kind, Trouble};
use crate::simulation::nats::messages::Millis;
use crate::simulation::nats::server::disk::Files;
use crate::simulation::stored;

/// Followers wait this long for their leader before they elect another.
const ELECTION: Millis = 4000;

/// How long the power is off. It is longer than the nodes' clocks can differ.
pub const OUTAGE: Millis = 1200;

/// What the workers can make again from the log.
pub const DERIVED: [Files; 6] = [
    Files::Stream(Stream::Journal),
    Files::Stream(Stream::Books),
    Files::Stream(Stream::Results),
    Files::Stream(Stream::Rejected),
    Files::Stream(Stream::Settlements),
    Files::Consumer,
];

#[derive(Debug, Clone, Copy)]
pub enum BrokerFault {
    DeleteConsumer,
    /// Every connection breaks at once.
    Restart,
    ReadErrors,
    FullStream,
    /// It takes some of the [`DERIVED`] files back. Only a story loses the log.
    PowerLoss,
    /// One bit changes, in a game's book or in a checkpoint.
    DamagedBook,
    // The rest happen only to a cluster.
    ReplicaBehind,
    LeaderStalls,
    LeaderDeposed,
    NewConsumerLeader,
    /// The node restarts that has the temporary consumers, such as the referee's.
    LostTemporaryConsumers,
}

impl BrokerFault {
    /// The faults of any run. Those that are listed twice are twice as likely.
    pub(super) fn usual(kind: Kind, random: &mut Rng) -> Vec<Self> {
        use BrokerFault::*;
        let mut faults = vec![DeleteConsumer, Restart, FullStream, FullStream];
        let mut false_answers = ReadErrors;
        if kind == Kind::Cluster {
            faults.extend([LeaderStalls, LeaderDeposed, LeaderDeposed]);
            faults.extend([NewConsumerLeader, LostTemporaryConsumers]);
            // One check could meet both of these, if one followed the other. It would then get two
            // false answers, which is more than the workers are built for.
            false_answers = random.choice([ReadErrors, ReplicaBehind]).unwrap();
        }
        faults.extend([false_answers; 3]);
        faults
    }
}

impl Faults<'_> {
    pub(super) async fn on_the_broker(&self, fault: BrokerFault, random: &mut Rng) {
        use BrokerFault::*;
        // Any stream may be hit, but mostly one that decisions are read from.
        let streams = match random.u8(..4) {
            0 => Stream::ALL,
            _ => &[Stream::Guesses, Stream::Journal, Stream::Books],
        };
        let hit = *random.choice(streams).unwrap();
        match fault {
            ReadErrors | FullStream | ReplicaBehind | LeaderStalls | LeaderDeposed => {
                self.announce(format_args!("{fault:?} on {hit:?}"));
            }
            _ => self.announce(format_args!("{fault:?}")),
        }
        if matches!(
            (fault, hit),
            (ReadErrors | LeaderDeposed, Stream::Books) | (DamagedBook, _)
        ) {
            self.has_troubled_books.set(true);
        }

        let world = self.world;
        let stream = Namespace::default().stream(hit).to_owned();
        let span = random.u64(200..2000);
        let since = world.lock().now();
        match fault {
            DeleteConsumer => world.change(|network| network.server.delete_consumer(CONSUMER)),
            Restart => {
                self.fleet.cut_off(false);
                world.change(|network| network.server.lose_temporary_consumers());
            }
            PowerLoss => {
                self.lose_power(&self.unsynced(&DERIVED, random));
                wait(OUTAGE).await;
                self.fleet.cut_off(false);
                wait(span).await;
            }
            DamagedBook => self.damage_a_book(random),
            ReadErrors => self.suffer(Trouble::ReadErrors { stream }, span).await,
            FullStream => self.suffer(Trouble::Full { stream }, span).await,
            ReplicaBehind => {
                let copy = world.lock().server.copy(&stream);
                wait(random.choice([0, 0, 500]).unwrap()).await;
                self.suffer(Trouble::Behind { stream, copy }, span).await;
            }
            LeaderStalls => self.suffer(Trouble::NoQuorum { stream, since }, span).await,
            LeaderDeposed => self.depose_leader(stream, span, random).await,
            NewConsumerLeader => {
                world.change(|network| network.server.end_pulls(CONSUMER, "Leadership Change"));
                self.suffer(Trouble::NewConsumerLeader, span).await;
            }
            LostTemporaryConsumers => world.change(|it| it.server.lose_temporary_consumers()),
        }
    }

    async fn depose_leader(&self, stream: String, span: Millis, random: &mut Rng) {
        let since = self.world.lock().now();
        let cut_off = Trouble::NoQuorum {
            stream: stream.clone(),
            since,
        };
        self.suffer(cut_off, ELECTION).await;
        let copy = self.world.lock().server.copy(&stream);
        self.world.change(|it| it.server.elect_new_leader(&stream));
        // The new leader gets on with it, until the partition heals.
        wait(random.choice([0, 300, 2000]).unwrap()).await;
        let deposed = Trouble::Deposed {
            stream,
            copy,
            since,
        };
        self.suffer(deposed, span).await;
    }

    fn damage_a_book(&self, random: &mut Rng) {
        let mut parts = stored::kept(self.world, Stream::Books);
        parts
            .retain(|part| part.subject.contains(".game.") || part.subject.ends_with("checkpoint"));
        if let Some(part) = random.choice(parts) {
            let mut network = self.world.lock();
            network.note(|| format!("{} is damaged at {}", part.subject, part.sequence));
            network.server.damage("SCORING_BOOKS", part.sequence);
        }
    }

    /// About half of these files, each with a moment of its own that it could go back to.
    pub fn unsynced(&self, files: &[Files], random: &mut Rng) -> Vec<(Files, Millis)> {
        let network = self.world.lock();
        let now = network.now();
        // Half of the losses are short, and cut into what is going on.
        let most = random.choice([1500, self.unsynced]).unwrap();
        // What has come through one power loss is on disk.
        let earliest = now.saturating_sub(most).max(network.synced_at);
        let choose = |&files| random.bool().then(|| (files, random.u64(earliest..=now)));
        files.iter().filter_map(choose).collect()
    }

    /// Leaves the workers cut off.
    pub fn lose_power(&self, earlier: &[(Files, Millis)]) {
        self.fleet.cut_off(true);
        self.world.change(|network| {
            network.note(|| format!("FAULT the power is off, and leaves {earlier:?}"));
            network.lose_power(earlier);
        });
    }

    pub async fn suffer(&self, trouble: Trouble, span: Millis) {
        self.world.change(|it| it.server.trouble = trouble);
        wait(span).await;
        self.world.change(|network| {
            network.note(|| "the broker's FAULT is over".to_owned());
            network.server.recover();
        });
    }
}

//! The course of a run: spells of play and faults, and the one great event that some runs have.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use scoring_client::Stream;
use scoring_referee::Command;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::faults::{BrokerFault, DERIVED, Faults, OUTAGE, wait, wait_until};
use super::lost_log::LostLog;
use super::nats::link::World;
use super::nats::messages::Millis;
use super::service::Service;
use super::{chores, stored};
use crate::broker::config::Period;
use crate::broker::inspect;
use crate::broker::link::JetStream;

/// For how long new guesses, games and faults start, in each of a run's two spells.
const SPELL: Millis = 3000;

/// Some runs have a pause between their spells, which is long enough for the workers to doze.
const LULL: Millis = 12_000;

const HORIZON: Millis = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Story {
    /// Only the usual faults.
    Ordinary,
    /// Among them are power losses that take only what can be made again.
    LostFiles,
    /// Among them is damage to the books, and an operator has sound games replayed too.
    Repairs,
    /// Once, any of the streams and the consumer go back, the log among them.
    LostLog,
    /// All goes back to one moment, and a hold is appended, as a restore does.
    Restore,
    /// An operator sets a horizon that is far too short.
    Expiry,
}

/// What a seed has chosen for its run.
#[derive(Debug, Clone, Copy)]
pub struct Plot {
    pub story: Story,
    /// Whether the journal is trimmed, and games are archived, within seconds.
    pub has_chores: bool,
    /// Whether some games are forgotten too.
    pub forgets: bool,
    /// Whether all but the log is put back, by any amount, once every game has settled.
    pub starts_over: bool,
}

impl Plot {
    pub const PLAIN: Self = Self {
        story: Story::Ordinary,
        has_chores: false,
        forgets: false,
        starts_over: false,
    };

    pub fn choose(random: &mut Rng) -> Self {
        use Story::*;
        let story = match random.u8(..16) {
            0..4 => Ordinary,
            4..8 => LostFiles,
            8..10 => Repairs,
            10..14 => LostLog,
            14 => Restore,
            _ => Expiry,
        };
        let has_chores = story != Expiry && random.u8(..5) == 0;
        let forgets = has_chores && random.u8(..3) > 0;
        let log_is_whole = !forgets && !matches!(story, LostLog | Expiry);
        Self {
            story,
            has_chores,
            forgets,
            starts_over: log_is_whole && random.u8(..4) == 0,
        }
    }
}

pub struct Stage<'a> {
    pub world: &'a World,
    pub service: &'a Service,
    pub faults: &'a Faults<'a>,
    pub plot: Plot,
}

impl Stage<'_> {
    /// Sets the namespace up, and plays one game. Returns the time, before which nothing is lost.
    pub async fn begin(&self, random: &mut Rng) -> Millis {
        self.service.warm_up(random).await;
        if self.plot.has_chores {
            chores::turn_on(self.service).await;
        }
        let mut network = self.world.lock();
        network.synced_at = network.now();
        network.synced_at
    }

    /// Returns what the log has lost, if it has gone back.
    pub async fn play(&self, random: &mut Rng) -> LostLog {
        self.service.open_game(random).await;
        self.spell(random).await;
        if self.plot.forgets {
            chores::forget_some(self.world, self.service, random).await;
        }
        if self.plot.has_chores {
            // The next faults then find the chores at any stage.
            wait(random.u64(..3 * chores::ON_DISK_AFTER)).await;
            tokio::join!(
                chores::repeat_guesses(self.service, random.fork()),
                self.spell(random)
            );
        }
        let mut lost = LostLog::default();
        match self.plot.story {
            Story::LostLog | Story::Restore => lost = self.lose_log(random).await,
            Story::Expiry => self.outlast_a_horizon(random).await,
            _ if random.u8(..6) == 0 => wait(LULL).await,
            _ => {}
        }
        self.spell(random).await;
        lost
    }

    async fn spell(&self, random: &mut Rng) {
        let until = Instant::now() + Duration::from_millis(SPELL);
        let further: &[_] = match self.plot.story {
            Story::LostFiles => &[BrokerFault::PowerLoss; 6],
            // Nothing could mend the book of a game that has been erased from the log.
            Story::Repairs if !self.plot.forgets => &[BrokerFault::DamagedBook; 4],
            _ => &[],
        };
        tokio::join!(
            self.service.play(until, random.fork()),
            self.faults.inflict(until, further, random.fork()),
            self.repair(random.fork()),
        );
    }

    /// Does what `worker audit --repair` does to a game.
    async fn repair(&self, mut random: Rng) {
        if self.plot.story == Story::Repairs {
            wait(random.u64(..SPELL)).await;
            let game = self.service.recent_game(&mut random);
            self.faults.announce(format_args!("Repair of {game}"));
            let replay = Command::Replay(game.parse().unwrap());
            self.service.append(replay).await;
        }
    }

    async fn outlast_a_horizon(&self, random: &mut Rng) {
        self.faults.announce(format_args!("Expiry"));
        set_horizon(&self.service.js).await;
        self.service.sets_deadlines.set(false);
        self.faults.fleet.cut_off(true);
        self.publish_some(random).await;
        wait(random.u64(..2 * HORIZON)).await;
        self.faults.fleet.cut_off(false);
    }

    /// Needs no worker.
    pub async fn publish_some(&self, random: &mut Rng) {
        for _ in 0..random.u8(..20) {
            let burst = self.service.write_burst(random);
            join_all(burst.into_iter().map(|guess| self.service.publish(guess))).await;
        }
    }

    /// Puts all but the log back, to any time since `beginning`.
    pub async fn start_over(&self, beginning: Millis, random: &mut Rng) {
        let now = self.world.lock().now();
        let mut any_moment = || [beginning, random.u64(beginning..=now), now][random.usize(..3)];
        let mut earlier = DERIVED.map(|files| (files, any_moment()));
        // The chores remove what it takes to mend one stream from another, so all go back alike.
        if self.plot.has_chores || random.u8(..4) == 0 {
            let moment = [beginning, random.u64(beginning..=now)][random.usize(..2)];
            earlier = DERIVED.map(|files| (files, moment));
        }
        self.faults.announce(format_args!("StartOver"));
        self.faults.lose_power(&earlier);
        wait(OUTAGE).await;
        self.faults.fleet.cut_off(false);

        // Nobody asks for anything, so the workers must get there by themselves.
        let ids = Vec::from_iter(self.service.games.borrow().keys().cloned());
        let is_paid = |id: &String| stored::settlement(self.world, id).is_some();
        wait_until(|| ids.iter().all(is_paid)).await;
    }
}

/// Changes the streams in the order that `worker init` does, so that they are safe at every moment.
pub async fn set_horizon(js: &JetStream) {
    for (stream, millis) in [
        (Stream::Guesses, HORIZON),
        (Stream::Results, 2 * HORIZON),
        (Stream::Rejected, 2 * HORIZON),
    ] {
        let mut config = inspect::stream(js, stream).await.unwrap().config;
        config.max_age = Period::of(Duration::from_millis(millis));
        let subject = js.api_subject("STREAM.UPDATE", stream, "");
        js.call::<IgnoredAny>(subject, &config).await.unwrap();
    }
}

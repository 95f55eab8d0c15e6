//! Decides what `--chaos` does to each frame.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fastrand::Rng;
use scoring_testbed::proxy::{Delivery, Fate, Frame, Kind, Rule};
use tokio::sync::mpsc::UnboundedSender;
use tracing::warn;

use super::faults::{Fault, Schedule};

/// Shorter than the pause after which a batch goes to another worker.
const LONGEST_DELAY_MS: u64 = 1500;

/// These strike no frame. Any guess or request of a service gives each of them a chance.
const OUTAGES: [Fault; 3] = [
    Fault::KillWorkers,
    Fault::BreakConnections,
    Fault::RestartServer,
];

/// What was asked for.
#[derive(Clone)]
pub struct Wishes {
    pub seed: u64,
    pub faults: Vec<Fault>,
}

/// The faults that are switched on, and what each has done.
struct Dice(BTreeMap<Fault, Schedule>);

impl Dice {
    fn new(wishes: &Wishes) -> Self {
        let schedule = |&fault| (fault, Schedule::new(fault, wishes.seed));
        Self(wishes.faults.iter().map(schedule).collect())
    }

    fn strikes(&mut self, fault: Fault, frame: &Frame) -> bool {
        let strikes = self.0.get_mut(&fault).is_some_and(Schedule::strikes_now);
        if strikes {
            warn!("chaos: {fault}, at {:?}", frame.subject);
        }
        strikes
    }
}

/// The rule for the services' connections.
pub struct ForServices {
    dice: Dice,
    /// Tells whoever owns the processes and the proxies of an outage to bring about.
    outages: UnboundedSender<Fault>,
    /// The messages whose ack was struck, by stream, consumer and sequence.
    repeats: HashMap<(String, String, u64), Repeat>,
}

struct Repeat {
    fault: Fault,
    /// The delivery whose ack does not hold.
    refused_attempt: u64,
    /// Whether the service has acknowledged another.
    is_taken: bool,
}

impl ForServices {
    pub fn new(wishes: &Wishes, outages: UnboundedSender<Fault>) -> Self {
        Self {
            dice: Dice::new(wishes),
            outages,
            repeats: HashMap::new(),
        }
    }

    /// How often each fault has struck, on either side.
    pub fn tally(&self, workers: &ForWorkers) -> BTreeMap<Fault, u64> {
        let mut tally = BTreeMap::new();
        for (&fault, schedule) in self.dice.0.iter().chain(&workers.dice.0) {
            *tally.entry(fault).or_default() += schedule.strikes;
        }
        tally
    }

    /// Whether a settlement is due again, and no service has taken it.
    pub fn has_untaken_settlement(&self) -> bool {
        let is_untaken = |it: &Repeat| it.fault == Fault::RepeatSettlements && !it.is_taken;
        self.repeats.values().any(is_untaken)
    }

    /// A message is struck once. However often that delivery is acknowledged, only the ack of a
    /// later one holds.
    fn judge_ack(&mut self, fault: Fault, ack: &Frame) -> Fate {
        let Some(delivery) = Delivery::of(&ack.subject) else {
            return Fate::Pass;
        };
        let (stream, consumer) = (delivery.stream.to_owned(), delivery.consumer.to_owned());
        let message = (stream, consumer, delivery.sequence);
        match self.repeats.get_mut(&message) {
            Some(repeat) if repeat.refused_attempt == delivery.attempt => Fate::Refuse,
            Some(repeat) => {
                repeat.is_taken = true;
                Fate::Pass
            }
            None if self.dice.strikes(fault, ack) => {
                let repeat = Repeat {
                    fault,
                    refused_attempt: delivery.attempt,
                    is_taken: false,
                };
                self.repeats.insert(message, repeat);
                Fate::Refuse
            }
            None => Fate::Pass,
        }
    }
}

impl Rule for ForServices {
    fn judge(&mut self, kind: Kind, frame: &mut Frame) -> Fate {
        if matches!(kind, Kind::Guess | Kind::GuessCall | Kind::Request) {
            for outage in OUTAGES {
                if self.dice.strikes(outage, frame) {
                    // Nobody listens once everything is stopping.
                    let _ = self.outages.send(outage);
                }
            }
        }
        let (fault, fate) = match kind {
            // A batch is stored whole or not at all, so a part of it cannot be repeated.
            Kind::Guess if frame.header("Nats-Batch-Id").is_some() => return Fate::Pass,
            Kind::Guess | Kind::GuessCall => (Fault::RepeatGuesses, Fate::Twice),
            Kind::GuessConfirmation => (Fault::LoseConfirmations, Fate::Lose),
            Kind::Reply => (Fault::LoseReplies, Fate::Lose),
            Kind::LiveNews => (Fault::DropLive, Fate::Lose),
            Kind::SettlementAck => return self.judge_ack(Fault::RepeatSettlements, frame),
            Kind::ResultAck => return self.judge_ack(Fault::RepeatResults, frame),
            _ => return Fate::Pass,
        };
        if self.dice.strikes(fault, frame) {
            fate
        } else {
            Fate::Pass
        }
    }
}

/// The rule for the workers' connections.
pub struct ForWorkers {
    dice: Dice,
    random: Rng,
    /// Set at the end, so that the workers can finish.
    pub is_calm: bool,
}

impl ForWorkers {
    pub fn new(wishes: &Wishes) -> Self {
        Self {
            dice: Dice::new(wishes),
            random: Rng::with_seed(wishes.seed),
            is_calm: false,
        }
    }
}

impl Rule for ForWorkers {
    fn judge(&mut self, kind: Kind, frame: &mut Frame) -> Fate {
        let is_chance = kind == Kind::ResultWrite && !self.is_calm;
        if is_chance && self.dice.strikes(Fault::DelayScoring, frame) {
            Fate::Delay(Duration::from_millis(self.random.u64(..=LONGEST_DELAY_MS)))
        } else {
            Fate::Pass
        }
    }
}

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
struct Dice {
    schedules: BTreeMap<Fault, Schedule>,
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

impl Dice {
    fn new(wishes: &Wishes) -> Self {
        let schedule = |&fault| (fault, Schedule::new(fault, wishes.seed));
        Self {
            schedules: wishes.faults.iter().map(schedule).collect(),
            repeats: HashMap::new(),
        }
    }

    /// `place` is a subject or a path.
    fn strikes(&mut self, fault: Fault, place: &str) -> bool {
        let strikes = self
            .schedules
            .get_mut(&fault)
            .is_some_and(Schedule::strikes_now);
        if strikes {
            warn!("chaos: {fault}, at {place:?}");
        }
        strikes
    }

    /// A message is struck once. However often that delivery is acknowledged, only the ack of a
    /// later one holds.
    fn judge_ack(&mut self, fault: Fault, ack: &Frame) -> Fate {
        let Some(delivery) = Delivery::of(&ack.subject) else {
            return Fate::Pass;
        };
        let (stream, consumer) = (delivery.stream.to_owned(), delivery.consumer.to_owned());
        let message = (stream, consumer, delivery.sequence);
        if let Some(repeat) = self.repeats.get_mut(&message) {
            if repeat.refused_attempt == delivery.attempt {
                return Fate::Refuse;
            }
            repeat.is_taken = true;
            return Fate::Pass;
        }
        if !self.strikes(fault, &ack.subject) {
            return Fate::Pass;
        }
        let repeat = Repeat {
            fault,
            refused_attempt: delivery.attempt,
            is_taken: false,
        };
        self.repeats.insert(message, repeat);
        Fate::Refuse
    }
}

/// The rule for the services' connections.
pub struct ForServices {
    dice: Dice,
    /// Tells whoever owns the processes and the proxies of an outage to bring about.
    outages: UnboundedSender<Fault>,
    pub has_seen_http: bool,
}

impl ForServices {
    pub fn new(wishes: &Wishes, outages: UnboundedSender<Fault>) -> Self {
        Self {
            dice: Dice::new(wishes),
            outages,
            has_seen_http: false,
        }
    }

    /// How often each fault has struck, on either side.
    pub fn tally(&self, workers: &ForWorkers) -> BTreeMap<Fault, u64> {
        let mut tally = BTreeMap::new();
        for (&fault, schedule) in self.dice.schedules.iter().chain(&workers.dice.schedules) {
            *tally.entry(fault).or_default() += schedule.strikes;
        }
        tally
    }

    /// Whether a settlement is due again, and no service has taken it.
    pub fn has_untaken_settlement(&self) -> bool {
        let is_untaken = |it: &Repeat| it.fault == Fault::RepeatSettlements && !it.is_taken;
        self.dice.repeats.values().any(is_untaken)
    }

    /// Says what becomes of a request over HTTP.
    pub fn loses_reply_to(&mut self, path: &str) -> bool {
        self.has_seen_http = true;
        self.risk_outages(path);
        self.dice.strikes(Fault::LoseReplies, path)
    }

    fn risk_outages(&mut self, place: &str) {
        for outage in OUTAGES {
            if self.dice.strikes(outage, place) {
                // Nobody listens once everything is stopping.
                let _ = self.outages.send(outage);
            }
        }
    }
}

impl Rule for ForServices {
    fn judge(&mut self, kind: Kind, frame: &mut Frame) -> Fate {
        if matches!(kind, Kind::Guess | Kind::GuessCall | Kind::Request) {
            self.risk_outages(&frame.subject);
        }
        let (fault, fate) = match kind {
            // A batch is stored whole or not at all, so a part of it cannot be repeated.
            Kind::Guess if frame.header("Nats-Batch-Id").is_some() => return Fate::Pass,
            Kind::Guess | Kind::GuessCall => (Fault::RepeatGuesses, Fate::Twice),
            Kind::GuessConfirmation => (Fault::LoseConfirmations, Fate::Lose),
            Kind::Reply => (Fault::LoseReplies, Fate::Lose),
            Kind::LiveNews => (Fault::DropLive, Fate::Lose),
            Kind::SettlementAck => return self.dice.judge_ack(Fault::RepeatSettlements, frame),
            Kind::ResultAck => return self.dice.judge_ack(Fault::RepeatResults, frame),
            _ => return Fate::Pass,
        };
        if self.dice.strikes(fault, &frame.subject) {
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
        match kind {
            _ if self.is_calm => Fate::Pass,
            Kind::ResultWrite if self.dice.strikes(Fault::DelayScoring, &frame.subject) => {
                Fate::Delay(Duration::from_millis(self.random.u64(..=LONGEST_DELAY_MS)))
            }
            // A worker acknowledges a settlement once the webhook has accepted it.
            Kind::SettlementAck => self.dice.judge_ack(Fault::RepeatSettlements, frame),
            _ => Fate::Pass,
        }
    }
}

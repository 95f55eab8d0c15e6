//! Decides what `--chaos` does to each frame.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fastrand::Rng;
use scoring_testbed::proxy::{AckSubject, Frame, FrameAction, FrameKind, Rule};
use tokio::sync::mpsc::UnboundedSender;
use tracing::warn;

use super::faults::{ChaosFault, FaultSchedule};

/// Shorter than the ack wait under chaos, so that a delay does not send the batch to another
/// worker.
const LONGEST_DELAY_MS: u64 = 1500;

/// The faults that hit a process or all connections, and not one frame. Any guess or request from a
/// service may trigger each.
const OUTAGES: [ChaosFault; 3] = [
    ChaosFault::KillWorkers,
    ChaosFault::BreakConnections,
    ChaosFault::RestartServer,
];

/// The values of `--seed` and `--faults`.
#[derive(Clone)]
pub struct ChaosOptions {
    pub seed: u64,
    pub faults: Vec<ChaosFault>,
}

/// The faults that are switched on, and what each has done.
struct Injector {
    schedules: BTreeMap<ChaosFault, FaultSchedule>,
    /// The messages whose ack was refused to force a redelivery, by stream, consumer and sequence.
    repeats: HashMap<(String, String, u64), Redelivery>,
}

struct Redelivery {
    fault: ChaosFault,
    /// The delivery attempt whose acks are refused.
    refused_attempt: u64,
    /// Whether the service has acknowledged a later delivery.
    is_acknowledged: bool,
}

impl Injector {
    fn new(options: &ChaosOptions) -> Self {
        let schedule = |&fault| (fault, FaultSchedule::new(fault, options.seed));
        Self {
            schedules: options.faults.iter().map(schedule).collect(),
            repeats: HashMap::new(),
        }
    }

    /// Whether `fault` strikes now. `place` is the subject or the path to log if it does.
    fn strikes(&mut self, fault: ChaosFault, place: &str) -> bool {
        let strikes = self
            .schedules
            .get_mut(&fault)
            .is_some_and(FaultSchedule::strikes_now);
        if strikes {
            warn!("chaos: {fault}, at {place:?}");
        }
        strikes
    }

    /// Forces at most one redelivery of a message: every ack of the struck delivery is refused, and
    /// an ack of a later delivery passes.
    fn judge_ack(&mut self, fault: ChaosFault, ack: &Frame) -> FrameAction {
        let Some(delivery) = AckSubject::of(&ack.subject) else {
            return FrameAction::Pass;
        };
        let (stream, consumer) = (delivery.stream.to_owned(), delivery.consumer.to_owned());
        let message = (stream, consumer, delivery.sequence);
        if let Some(repeat) = self.repeats.get_mut(&message) {
            if repeat.refused_attempt == delivery.attempt {
                return FrameAction::Refuse;
            }
            repeat.is_acknowledged = true;
            return FrameAction::Pass;
        }
        if !self.strikes(fault, &ack.subject) {
            return FrameAction::Pass;
        }
        let repeat = Redelivery {
            fault,
            refused_attempt: delivery.attempt,
            is_acknowledged: false,
        };
        self.repeats.insert(message, repeat);
        FrameAction::Refuse
    }
}

/// The rule for the services' connections.
pub struct ServiceRule {
    injector: Injector,
    /// Sends each outage to `Deployment::supervise`, which carries it out.
    outages: UnboundedSender<ChaosFault>,
    pub has_seen_http: bool,
}

impl ServiceRule {
    pub fn new(options: &ChaosOptions, outages: UnboundedSender<ChaosFault>) -> Self {
        Self {
            injector: Injector::new(options),
            outages,
            has_seen_http: false,
        }
    }

    /// How often each fault has struck, on either side.
    pub fn tally(&self, workers: &WorkerRule) -> BTreeMap<ChaosFault, u64> {
        let mut tally = BTreeMap::new();
        for (&fault, schedule) in self
            .injector
            .schedules
            .iter()
            .chain(&workers.injector.schedules)
        {
            *tally.entry(fault).or_default() += schedule.strikes;
        }
        tally
    }

    /// Whether a settlement was made to repeat, and no service has acknowledged the repeat.
    pub fn has_unacknowledged_repeat(&self) -> bool {
        let is_unacknowledged =
            |it: &Redelivery| it.fault == ChaosFault::RepeatSettlements && !it.is_acknowledged;
        self.injector.repeats.values().any(is_unacknowledged)
    }

    /// Whether to lose the reply to an HTTP request. The request may also trigger an outage.
    pub fn loses_reply_to(&mut self, path: &str) -> bool {
        self.has_seen_http = true;
        self.risk_outages(path);
        self.injector.strikes(ChaosFault::LoseReplies, path)
    }

    fn risk_outages(&mut self, place: &str) {
        for outage in OUTAGES {
            if self.injector.strikes(outage, place) {
                // Nobody listens once everything is stopping.
                let _ = self.outages.send(outage);
            }
        }
    }
}

impl Rule for ServiceRule {
    fn judge(&mut self, kind: FrameKind, frame: &mut Frame) -> FrameAction {
        if matches!(
            kind,
            FrameKind::Guess | FrameKind::GuessCall | FrameKind::Request
        ) {
            self.risk_outages(&frame.subject);
        }
        let (fault, fate) = match kind {
            // A batch is stored whole or not at all, so a part of it cannot be repeated.
            FrameKind::Guess if frame.header("Nats-Batch-Id").is_some() => {
                return FrameAction::Pass;
            }
            FrameKind::Guess | FrameKind::GuessCall => {
                (ChaosFault::RepeatGuesses, FrameAction::Twice)
            }
            FrameKind::GuessConfirmation => (ChaosFault::LoseConfirmations, FrameAction::Lose),
            FrameKind::Reply => (ChaosFault::LoseReplies, FrameAction::Lose),
            FrameKind::LiveNews => (ChaosFault::DropLive, FrameAction::Lose),
            FrameKind::SettlementAck => {
                return self
                    .injector
                    .judge_ack(ChaosFault::RepeatSettlements, frame);
            }
            FrameKind::ResultAck => {
                return self.injector.judge_ack(ChaosFault::RepeatResults, frame);
            }
            _ => return FrameAction::Pass,
        };
        if self.injector.strikes(fault, &frame.subject) {
            fate
        } else {
            FrameAction::Pass
        }
    }
}

/// The rule for the workers' connections.
pub struct WorkerRule {
    injector: Injector,
    random: Rng,
    /// Set at the end to stop the faults, so that the workers can finish.
    pub is_disabled: bool,
}

impl WorkerRule {
    pub fn new(options: &ChaosOptions) -> Self {
        Self {
            injector: Injector::new(options),
            random: Rng::with_seed(options.seed),
            is_disabled: false,
        }
    }
}

impl Rule for WorkerRule {
    fn judge(&mut self, kind: FrameKind, frame: &mut Frame) -> FrameAction {
        match kind {
            _ if self.is_disabled => FrameAction::Pass,
            FrameKind::ResultWrite
                if self
                    .injector
                    .strikes(ChaosFault::DelayScoring, &frame.subject) =>
            {
                FrameAction::Delay(Duration::from_millis(self.random.u64(..=LONGEST_DELAY_MS)))
            }
            // A worker acknowledges a settlement once the webhook has accepted it.
            FrameKind::SettlementAck => self
                .injector
                .judge_ack(ChaosFault::RepeatSettlements, frame),
            _ => FrameAction::Pass,
        }
    }
}

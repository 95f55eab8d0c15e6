//! The faults that `--chaos` inflicts, and when each strikes.

use fastrand::Rng;
use serde::Serialize;

/// Each is something that the guarantees allow, and so that a service must cope with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// A guess is stored, and its confirmation is lost
    LoseConfirmations,
    /// A request is carried out, and its reply is lost, over NATS or HTTP
    LoseReplies,
    /// A guess is stored twice
    RepeatGuesses,
    /// A live result, a live rejection or an event is lost
    DropLive,
    /// A worker stalls for up to 1.5 s before it stores a result
    DelayScoring,
    /// A settlement is delivered again after its first ack, and the webhook is posted again after its 2xx
    RepeatSettlements,
    /// A consumer, such as `reader`, delivers a result again after its ack
    RepeatResults,
    /// A worker is killed, and started again
    KillWorkers,
    /// Every connection is closed
    BreakConnections,
    /// The server is killed, and started again
    RestartServer,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Fault {
    /// It first strikes within the first of these many chances. Each later gap may be twice as
    /// wide as the one before, up to the second. So a short test meets every fault, and a long
    /// one still gets on.
    fn gaps(self) -> (u32, u32) {
        match self {
            Self::RepeatSettlements => (1, 1),
            Self::RepeatGuesses | Self::RepeatResults | Self::DropLive => (3, 10),
            Self::LoseConfirmations => (3, 100),
            Self::LoseReplies => (4, 100),
            Self::DelayScoring => (4, 200),
            Self::KillWorkers => (6, 1000),
            Self::BreakConnections => (12, 2000),
            Self::RestartServer => (20, 5000),
        }
    }
}

/// Says which of a fault's chances it takes. It goes by the traffic and not by the clock, so a
/// seed does the same on a slow machine as on a fast one.
pub struct Schedule {
    random: Rng,
    gap_limit: u32,
    widest_gap: u32,
    chances_to_go: u32,
    pub strikes: u64,
}

impl Schedule {
    pub fn new(fault: Fault, seed: u64) -> Self {
        // A generator of its own, so that leaving one fault out does not move the others.
        let mut random = Rng::with_seed(seed.rotate_left(8) ^ fault as u64).fork();
        let (gap_limit, widest_gap) = fault.gaps();
        Self {
            chances_to_go: random.u32(1..=gap_limit),
            random,
            gap_limit,
            widest_gap,
            strikes: 0,
        }
    }

    /// Offers one chance.
    pub fn strikes_now(&mut self) -> bool {
        self.chances_to_go -= 1;
        if self.chances_to_go > 0 {
            return false;
        }
        self.gap_limit = self.widest_gap.min(2 * self.gap_limit);
        self.chances_to_go = self.random.u32(1..=self.gap_limit);
        self.strikes += 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn strikes(fault: Fault, seed: u64, chances: u32) -> Vec<u32> {
        let mut schedule = Schedule::new(fault, seed);
        (1..=chances).filter(|_| schedule.strikes_now()).collect()
    }

    #[test]
    fn every_fault_strikes_early_and_never_stops() {
        for &fault in Fault::value_variants() {
            let (first, widest) = fault.gaps();
            for seed in 0..20 {
                let strikes = strikes(fault, seed, 20 * widest);
                assert!(strikes[0] <= first, "{fault}, seed {seed}");
                assert!(strikes.len() >= 20, "{fault}, seed {seed}");
            }
        }
    }

    #[test]
    fn the_seed_decides_which_chances_are_taken() {
        let with_seed = |seed| strikes(Fault::LoseReplies, seed, 1000);
        assert_eq!(with_seed(1), with_seed(1));
        assert_ne!(with_seed(1), with_seed(2));
    }
}

//! The faults that `--chaos` inflicts, and when each strikes.

use fastrand::Rng;
use serde::Serialize;

/// Each is something that the guarantees allow, and so that a service must cope with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ChaosFault {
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

impl std::fmt::Display for ChaosFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl ChaosFault {
    /// The first and the widest limit on the gap between strikes, counted in chances to strike. The
    /// limit doubles after each strike, so a short test meets every fault and a long one still
    /// makes progress.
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

/// Decides at which of its chances a fault strikes. It counts traffic and not time, so a seed does
/// the same on a slow machine as on a fast one.
pub struct FaultSchedule {
    random: Rng,
    gap_limit: u32,
    widest_gap: u32,
    chances_to_go: u32,
    pub strikes: u64,
}

impl FaultSchedule {
    pub fn new(fault: ChaosFault, seed: u64) -> Self {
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

    /// Counts one chance, and says whether the fault strikes at it.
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

    fn strikes(fault: ChaosFault, seed: u64, chances: u32) -> Vec<u32> {
        let mut schedule = FaultSchedule::new(fault, seed);
        (1..=chances).filter(|_| schedule.strikes_now()).collect()
    }

    #[test]
    fn every_fault_strikes_early_and_never_stops() {
        for &fault in ChaosFault::value_variants() {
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
        let with_seed = |seed| strikes(ChaosFault::LoseReplies, seed, 1000);
        assert_eq!(with_seed(1), with_seed(1));
        assert_ne!(with_seed(1), with_seed(2));
    }
}

//! For how long a worker leaves the proof to another that is seeing to it.
//!
//! It takes over if the ledger stops changing. But it must wait for longer than a step takes, or under
//! load every worker would repeat every step.

use std::time::Duration;

use tokio::time::Instant;

/// After a step that another worker has beaten it to, it waits this many times as long as that took.
const STEPS: u32 = 4;
const LONGEST: Duration = Duration::from_secs(15);

/// The default does not wait at all, and is for a worker whose own step has counted.
#[derive(Default)]
pub struct Standby {
    length: Duration,
    ends: Option<Instant>,
}

impl Standby {
    /// Notes that another worker was first with a step, which took this one so long.
    pub fn note_wasted_step(&mut self, took: Duration) {
        self.length = LONGEST.min(took * STEPS);
    }

    /// Starts the wait again, as another worker has just been seen at the proof.
    pub fn renew(&mut self) {
        self.ends = Some(Instant::now() + self.length);
    }

    pub fn is_on(&self) -> bool {
        self.ends.is_some_and(|ends| Instant::now() < ends)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_waits_for_a_few_wasted_steps_but_not_for_ever() {
        for (took, seconds) in [(0, 0), (2, 8), (60, 15)] {
            let mut standby = Standby::default();
            standby.note_wasted_step(Duration::from_secs(took));
            assert!(!standby.is_on(), "nobody else has been seen yet");
            standby.renew();
            let began = Instant::now();
            while standby.is_on() {
                sleep(Duration::from_secs(1)).await;
            }
            assert_eq!(began.elapsed().as_secs(), seconds);
        }
    }
}

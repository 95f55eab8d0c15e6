//! How long to wait before trying again.

use std::time::Duration;

const INITIAL_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// Pauses that double up to a limit, with jitter so that a fleet does not retry in step.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn pause(&mut self) -> Duration {
        let ceiling = MAX_PAUSE.min(INITIAL_PAUSE * 2_u32.pow(self.failures.min(16)));
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_the_limit_and_differ() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.pause()).collect();
        assert!(pauses[0] <= INITIAL_PAUSE);
        assert!(
            pauses[8..]
                .iter()
                .all(|pause| (MAX_PAUSE / 2..=MAX_PAUSE).contains(pause))
        );
        assert!(pauses[8..].iter().any(|pause| *pause != pauses[8]));
    }
}

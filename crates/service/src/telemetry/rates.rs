//! Keeps the last 15 minutes of a worker's counters, for the page's charts.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_secs(15 * 60);

/// An awake worker takes a reading every second. After a longer gap it has dozed, as nothing happened.
const LONGEST_GAP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Rates(watch::Sender<VecDeque<CounterSnapshot>>);

pub struct CounterSnapshot {
    pub at: Instant,
    /// How many messages of the log have their outcomes, and how many have none.
    pub handled: u64,
    pub backlog: u64,
    /// How many results this worker has stored, and the sum of their latencies.
    pub scored: u64,
    pub latency_seconds: f64,
}

/// What happened between two readings. Its fields are named as those of the status are.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    pub seconds_ago: f64,
    pub handled_per_second: f64,
    pub backlog: u64,
    pub mean_latency_seconds: Option<f64>,
}

impl Rates {
    pub fn add(&self, reading: CounterSnapshot) {
        self.0.send_modify(|readings| {
            while readings
                .pop_front_if(|it| it.at.elapsed() > KEPT_FOR)
                .is_some()
            {}
            readings.push_back(reading);
        });
    }

    /// Oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (before, now) in self.0.borrow().iter().tuple_windows() {
            let seconds_ago = now.at.elapsed().as_secs_f64();
            let gap = now.at - before.at;
            let seconds = gap.min(LONGEST_GAP).as_secs_f64();
            if gap > LONGEST_GAP {
                samples.push(Sample {
                    seconds_ago: seconds_ago + seconds,
                    backlog: before.backlog,
                    ..Sample::default()
                });
            }
            let scored = now.scored - before.scored;
            let waited = now.latency_seconds - before.latency_seconds;
            samples.push(Sample {
                seconds_ago,
                handled_per_second: now.handled.saturating_sub(before.handled) as f64 / seconds,
                backlog: now.backlog,
                mean_latency_seconds: (scored > 0).then(|| waited / scored as f64),
            });
        }
        samples.retain(|sample| sample.seconds_ago <= KEPT_FOR.as_secs_f64());
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_doze_shows_as_nothing_happening_and_old_readings_go() {
        let rates = Rates::default();
        for (seconds, handled) in [(0, 0), (1, 50), (1000, 80), (1, 100), (60, 130)] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            rates.add(CounterSnapshot {
                at: Instant::now(),
                handled,
                backlog: 0,
                scored: handled,
                latency_seconds: handled as f64 / 2.0,
            });
        }
        let brief = |it: &Sample| {
            (
                it.seconds_ago,
                it.handled_per_second,
                it.mean_latency_seconds,
            )
        };
        let expected = [
            (60.0, 20.0, Some(0.5)),
            (3.0, 0.0, None),
            (0.0, 10.0, Some(0.5)),
        ];
        assert_eq!(Vec::from_iter(rates.samples().iter().map(brief)), expected);
    }
}

//! Finds out whether writes go faster one by one or in batches.
//!
//! Where the server syncs every write, a batch is several times as fast. Elsewhere it is half as
//! fast. Nothing tells a client which server it has, so a worker measures: it keeps to the better
//! way, and now and then tries the other for a few writes.

use std::time::Duration;

/// How many writes a trial takes.
const TRIAL: u32 = 512;

/// Batches must be this much better to be chosen, as a write that goes alone waits for no other.
const MARGIN: f64 = 1.1;

/// A way that wins by this much has not won by chance.
const CLEAR_WIN: f64 = 2.0;

/// Between two trials, a worker writes for so many times as long as the last trial took. That
/// grows with each trial that changes nothing.
const LEAST_PATIENCE: u32 = 4;
const PATIENCE_AFTER_CLEAR_WIN: u32 = 64;
const MOST_PATIENCE: u32 = 256;

/// A trial that met an outage took long, and must not put the next off for hours.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

const LARGEST_BATCH: f64 = 256.0;

/// A batch that is any smaller saves too little.
const SMALLEST_BATCH: usize = 4;

/// One repeat fails a whole batch. So batches are kept so small that they have this many on average.
const REPEATS_PER_BATCH: f64 = 0.3;

/// The share of repeats is an average over about so many writes.
const REPEAT_MEMORY: f64 = 1024.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Alone,
    Together,
}

pub struct Pace {
    chosen: Way,
    /// By [`Way`], since the last choice.
    costs: [Cost; 2],
    /// How many writes a trial has yet to send, if one is under way.
    trial: Option<u32>,
    /// How long the chosen way is kept before the next trial.
    hold: Duration,
    patience: u32,
    last_answer: Duration,
    repeat_share: f64,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    time: Duration,
    tried: u32,
    done: u32,
}

/// The broker's answer to one write or one batch. Times are from any one moment.
pub struct Answer {
    /// `None` for a write that had no company, and so shows nothing about either way.
    pub way: Option<Way>,
    pub sent_at: Duration,
    pub answered_at: Duration,
    pub tried: u32,
    /// How many of those need no further attempt.
    pub done: u32,
}

impl Default for Pace {
    /// It begins with batches. Among many workers that write alone, one that tries batches waits
    /// behind all of their writes, and would see no gain.
    fn default() -> Self {
        Self {
            chosen: Way::Together,
            costs: Default::default(),
            trial: None,
            hold: Duration::ZERO,
            patience: 1,
            last_answer: Duration::ZERO,
            repeat_share: 0.0,
        }
    }
}

impl Pace {
    /// The way for the next write that has company. `None` while most batches would fail.
    pub fn next_way(&mut self) -> Option<Way> {
        if self.batch_size() < SMALLEST_BATCH {
            return None;
        }
        Some(match &mut self.trial {
            Some(left @ 1..) => {
                *left -= 1;
                self.chosen.other()
            }
            _ => self.chosen,
        })
    }

    pub fn batch_size(&self) -> usize {
        (REPEATS_PER_BATCH / self.repeat_share).clamp(1.0, LARGEST_BATCH) as usize
    }

    /// Notes whether a write found its subject taken.
    pub fn note_write(&mut self, is_repeat: bool) {
        self.repeat_share += (f64::from(is_repeat) - self.repeat_share) / REPEAT_MEMORY;
    }

    pub fn note_answer(&mut self, answer: Answer) {
        // The broker takes writes in turn, so it began on these when it had answered the last.
        let began = answer.sent_at.max(self.last_answer);
        self.last_answer = answer.answered_at;
        let Some(way) = answer.way else {
            return;
        };
        let cost = &mut self.costs[way as usize];
        cost.time += answer.answered_at.saturating_sub(began);
        cost.tried += answer.tried;
        cost.done += answer.done;

        let [chosen, other] = [self.chosen, self.chosen.other()].map(|it| self.costs[it as usize]);
        match self.trial {
            None if chosen.tried >= TRIAL && chosen.time >= self.hold => {
                self.trial = Some(TRIAL);
                self.costs[self.chosen.other() as usize] = Cost::default();
            }
            Some(0) if other.tried >= TRIAL => self.choose(other.time),
            _ => {}
        }
    }

    fn choose(&mut self, trial_time: Duration) {
        let [alone, together] = self.costs.map(Cost::per_write);
        let gain = alone / together;
        let better = if gain > MARGIN {
            Way::Together
        } else {
            Way::Alone
        };
        self.patience = if better != self.chosen {
            LEAST_PATIENCE
        } else if gain.max(1.0 / gain) > CLEAR_WIN {
            (self.patience * 4).clamp(PATIENCE_AFTER_CLEAR_WIN, MOST_PATIENCE)
        } else {
            (self.patience * 4).min(MOST_PATIENCE)
        };
        self.chosen = better;
        self.hold = (trial_time * self.patience).min(LONGEST_HOLD);
        self.trial = None;
        self.costs = Default::default();
    }
}

impl Way {
    fn other(self) -> Self {
        match self {
            Self::Alone => Self::Together,
            Self::Together => Self::Alone,
        }
    }
}

impl Cost {
    fn per_write(self) -> f64 {
        self.time.as_secs_f64() / f64::from(self.done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes writes that take so many microseconds each, and returns the share that went together.
    fn share_together(pace: &mut Pace, alone: u64, together: u64, writes: u32) -> f64 {
        let mut in_batches = 0;
        for _ in 0..writes {
            let way = pace.next_way();
            let is_together = way == Some(Way::Together);
            in_batches += u32::from(is_together);
            let took = Duration::from_micros(if is_together { together } else { alone });
            pace.note_answer(Answer {
                way,
                sent_at: Duration::ZERO,
                answered_at: pace.last_answer + took,
                tried: 1,
                done: 1,
            });
        }
        f64::from(in_batches) / f64::from(writes)
    }

    #[test]
    fn it_batches_where_that_pays_and_only_there() {
        let share =
            |alone, together| share_together(&mut Pace::default(), alone, together, 200_000);
        assert!(share(200, 45) > 0.99);
        assert!(share(60, 45) > 0.98);
        assert!(share(20, 36) < 0.02);
        assert!(share(20, 19) < 0.02, "the gain is within the noise");
    }

    #[test]
    fn it_follows_a_server_that_changes() {
        let mut pace = Pace::default();
        share_together(&mut pace, 20, 36, 1_000_000);
        share_together(&mut pace, 200, 45, 50_000);
        assert!(share_together(&mut pace, 200, 45, 100_000) > 0.95);
    }

    #[test]
    fn repeats_make_batches_smaller_and_then_end_them_for_a_while() {
        let mut pace = Pace::default();
        let mut size_with = |one_in: u32| {
            for write in 0..20_000_u32 {
                pace.note_write(write.is_multiple_of(one_in));
            }
            (pace.batch_size(), pace.next_way().is_some())
        };
        assert!(matches!(size_with(100), (28..=32, true)));
        assert_eq!(size_with(2), (1, false));
        assert_eq!(size_with(u32::MAX), (256, true));
    }
}

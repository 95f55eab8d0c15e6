//! Finds out whether writes go faster one by one or in batches.
//!
//! Where the server syncs every write, a batch is several times as fast. Elsewhere it is half as
//! fast. Nothing tells a client which server it has, so a worker measures: it keeps to the better
//! way, and now and then tries the other. All times here count only while writes are under way.

use std::time::Duration;

/// Batches are considered only while writes have, on average, so many others under way with them.
/// With fewer, the broker is keeping up.
const CROWD: f64 = 16.0;

/// That average, and the share of repeats, are over about so many writes.
const CROWD_MEMORY: f64 = 16.0;
const REPEAT_MEMORY: f64 = 1024.0;

/// Answers come in bursts, so a shorter trial would be mostly noise.
const TRIAL: Duration = Duration::from_millis(100);

/// How long a choice is kept. That doubles with each trial that changes nothing.
const SHORTEST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// Batches must be this much better to be chosen, as a write that goes alone waits for no other.
const MARGIN: f64 = 1.1;

/// A way that wins by this much has not won by chance, and is kept for longest.
const CLEAR_WIN: f64 = 1.5;

/// One repeat fails a whole batch. Beyond this share of them, it pays to look for each result first.
const SOME_REPEATS: f64 = 0.0005;

/// A repeat that goes alone takes a write and a read. Beyond this share, the read comes first.
const MOSTLY_REPEATS: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Alone,
    Together,
}

pub struct Pace {
    chosen: Way,
    is_trying_the_other: bool,
    hold: Duration,
    /// These are by [`Way`]. The costs are since the last choice.
    costs: [Cost; 2],
    under_way: [usize; 2],
    last_answer: Duration,
    crowd: f64,
    repeat_share: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Cost {
    time: Duration,
    done: u32,
}

/// One write that has begun.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub way: Way,
    /// If not, it shows nothing about either way.
    is_in_a_crowd: bool,
    began: Duration,
}

/// How an attempt has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Stored,
    /// Its subject had a message.
    Repeat,
    /// It has to be made again.
    None,
}

impl Default for Pace {
    /// It begins with batches. Among many workers that write alone, one that tries batches waits
    /// behind all of their writes, and would see no gain.
    fn default() -> Self {
        Self {
            chosen: Way::Together,
            is_trying_the_other: false,
            hold: TRIAL,
            costs: Default::default(),
            under_way: [0; 2],
            last_answer: Duration::ZERO,
            crowd: 0.0,
            repeat_share: 0.0,
        }
    }
}

impl Pace {
    /// Chooses a write's way. `now` is the time since any one moment.
    pub fn begin(&mut self, may_batch: bool, now: Duration) -> Attempt {
        let others: usize = self.under_way.iter().sum();
        self.crowd += (others as f64 - self.crowd) / CROWD_MEMORY;
        let is_in_a_crowd =
            may_batch && others > 0 && self.crowd >= CROWD && !self.has_mostly_repeats();
        let way = if is_in_a_crowd {
            self.current()
        } else {
            Way::Alone
        };
        self.under_way[way as usize] += 1;
        Attempt {
            way,
            is_in_a_crowd,
            began: now,
        }
    }

    /// Whether an attempt should look for its result before it writes.
    pub fn should_look_first(&self, attempt: Attempt) -> bool {
        match attempt.way {
            Way::Alone => self.has_mostly_repeats(),
            Way::Together => self.repeat_share > SOME_REPEATS,
        }
    }

    pub fn end(&mut self, attempt: Attempt, answer: Answer, now: Duration) {
        let Attempt { way, began, .. } = attempt;
        self.under_way[way as usize] -= 1;
        let is_repeat = f64::from(answer == Answer::Repeat);
        self.repeat_share += (is_repeat - self.repeat_share) / REPEAT_MEMORY;
        // The broker takes writes in turn, so it began on this one when it had answered the last.
        let took = now.saturating_sub(began.max(self.last_answer));
        self.last_answer = now;

        // While both ways are under way, the time cannot be put down to either.
        let is_mixed = self.under_way[way.other() as usize] > 0;
        if !attempt.is_in_a_crowd || way != self.current() || is_mixed {
            return;
        }
        let cost = &mut self.costs[way as usize];
        cost.time += took;
        cost.done += u32::from(answer != Answer::None);
        if !self.is_trying_the_other {
            self.is_trying_the_other = cost.time >= self.hold;
        } else if cost.time >= TRIAL {
            self.choose();
        }
    }

    fn has_mostly_repeats(&self) -> bool {
        self.repeat_share > MOSTLY_REPEATS
    }

    fn current(&self) -> Way {
        if self.is_trying_the_other {
            return self.chosen.other();
        }
        self.chosen
    }

    fn choose(&mut self) {
        let [alone, together] = self.costs.map(Cost::per_write);
        let gain = alone / together;
        let better = if gain > MARGIN {
            Way::Together
        } else {
            Way::Alone
        };
        self.hold = if gain.max(1.0 / gain) > CLEAR_WIN {
            LONGEST_HOLD
        } else if better == self.chosen {
            (self.hold * 2).clamp(SHORTEST_HOLD, LONGEST_HOLD)
        } else {
            SHORTEST_HOLD
        };
        self.chosen = better;
        self.is_trying_the_other = false;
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
    use std::collections::VecDeque;

    use super::*;

    /// A broker that answers writes in turn, and a worker that keeps so many under way.
    #[derive(Default)]
    struct Run {
        pace: Pace,
        under_way: VecDeque<Attempt>,
        now: Duration,
    }

    impl Run {
        /// A write takes so many microseconds in each way. Returns the share that went together.
        fn write(&mut self, writes: u32, window: usize, micros: [u64; 2], answer: Answer) -> f64 {
            let mut together = 0;
            for _ in 0..writes {
                self.under_way.push_back(self.pace.begin(true, self.now));
                while self.under_way.len() >= window {
                    let attempt = self.under_way.pop_front().unwrap();
                    self.now += Duration::from_micros(micros[attempt.way as usize]);
                    self.pace.end(attempt, answer, self.now);
                    together += u32::from(attempt.way == Way::Together);
                }
            }
            f64::from(together) / f64::from(writes)
        }
    }

    const SYNCED: [u64; 2] = [160, 40];
    const UNSYNCED: [u64; 2] = [18, 38];

    #[test]
    fn it_batches_where_that_pays_and_only_there() {
        let share = |micros| Run::default().write(300_000, 1024, micros, Answer::Stored);
        assert!(share(SYNCED) > 0.98);
        assert!(share([60, 45]) > 0.95);
        assert!(share(UNSYNCED) < 0.02);
        assert!(share([40, 38]) < 0.1, "the gain is within the noise");
    }

    #[test]
    fn a_write_with_little_company_goes_alone_even_just_after_a_flood() {
        let mut run = Run::default();
        assert_eq!(run.write(1000, 8, SYNCED, Answer::Stored), 0.0);
        run.write(10_000, 1024, SYNCED, Answer::Stored);
        run.write(1, 1, SYNCED, Answer::Stored);
        assert_eq!(run.write(1, 1, SYNCED, Answer::Stored), 0.0);
    }

    #[test]
    fn it_follows_a_server_that_changes() {
        let mut run = Run::default();
        run.write(100_000, 1024, UNSYNCED, Answer::Stored);
        run.write(70_000, 1024, SYNCED, Answer::Stored);
        assert!(run.write(50_000, 1024, SYNCED, Answer::Stored) > 0.95);
    }

    #[test]
    fn results_are_looked_for_only_while_there_are_repeats() {
        let mut run = Run::default();
        let mut looks_after = |writes, answer| {
            run.write(writes, 100, SYNCED, answer);
            let look = |way| {
                run.pace.should_look_first(Attempt {
                    way,
                    ..run.under_way[0]
                })
            };
            [Way::Alone, Way::Together].map(look)
        };
        assert_eq!(looks_after(200, Answer::Stored), [false, false]);
        assert_eq!(looks_after(2, Answer::Repeat), [false, true]);
        assert_eq!(looks_after(2000, Answer::Repeat), [true, true]);
        assert_eq!(looks_after(20_000, Answer::Stored), [false, false]);
    }
}

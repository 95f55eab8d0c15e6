//! Tracks what share of recent results were stored already, which decides how to write the next.

use std::cell::Cell;

/// The share is a moving average over about this many writes.
const MEMORY: f64 = 1024.0;

#[derive(Default)]
pub struct RepeatRate {
    share: Cell<f64>,
}

impl RepeatRate {
    pub fn note(&self, is_repeat: bool) {
        let step = |share| share + (f64::from(is_repeat) - share) / MEMORY;
        self.share.update(step);
    }

    /// One repeat fails a whole atomic batch. So even with few, it pays to look each result up
    /// first.
    pub fn would_spoil_batches(&self) -> bool {
        self.share.get() > 0.0005
    }

    /// A repeat costs a refused write and then a read. If most results are repeats, reading first
    /// is cheaper.
    pub fn are_most(&self) -> bool {
        self.share.get() > 0.5
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_looked_for_only_while_there_are_repeats() {
        let repeat_rate = RepeatRate::default();
        let after = |writes, is_repeat| {
            (0..writes).for_each(|_| repeat_rate.note(is_repeat));
            [repeat_rate.would_spoil_batches(), repeat_rate.are_most()]
        };
        assert_eq!(after(200, false), [false, false]);
        assert_eq!(after(2, true), [true, false]);
        assert_eq!(after(2000, true), [true, true]);
        assert_eq!(after(20_000, false), [false, false]);
    }
}

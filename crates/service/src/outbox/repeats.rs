//! Keeps the share of the latest results that were stored already, which decides how to write the next.

use std::cell::Cell;

/// The share is over about so many writes.
const MEMORY: f64 = 1024.0;

#[derive(Default)]
pub struct Repeats {
    share: Cell<f64>,
}

impl Repeats {
    pub fn note(&self, is_repeat: bool) {
        let step = |share| share + (f64::from(is_repeat) - share) / MEMORY;
        self.share.update(step);
    }

    /// One repeat fails a whole batch. So even with few, it pays to look for each result first.
    pub fn would_spoil_batches(&self) -> bool {
        self.share.get() > 0.0005
    }

    /// A repeat that goes alone takes a write and a read. If most are, the read comes first.
    pub fn are_most(&self) -> bool {
        self.share.get() > 0.5
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_looked_for_only_while_there_are_repeats() {
        let repeats = Repeats::default();
        let after = |writes, is_repeat| {
            (0..writes).for_each(|_| repeats.note(is_repeat));
            [repeats.would_spoil_batches(), repeats.are_most()]
        };
        assert_eq!(after(200, false), [false, false]);
        assert_eq!(after(2, true), [true, false]);
        assert_eq!(after(2000, true), [true, true]);
        assert_eq!(after(20_000, false), [false, false]);
    }
}

//! A machine that runs one process, which can be killed or frozen between any two of its steps.
//!
//! A step is a message that the process sends or is given. Nothing else that a worker does can be
//! seen from outside, so those are all the moments at which it can matter that it dies.

use std::task::Waker;

use async_nats::Message;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Machine {
    /// What the trace calls it.
    pub name: String,
    /// How many milliseconds its clock is fast.
    pub clock_skew: i64,
    /// Cancelled when the process is killed.
    pub killed: CancellationToken,
    pub trap: Option<Trap>,
    pub frozen: Option<Frozen>,
    /// Whether every connection that it makes breaks at once.
    pub is_cut_off: bool,
}

/// Stops the process after so many more steps.
#[derive(Clone, Copy)]
pub struct Trap {
    /// The steps are counted from when it next sends to a subject that starts like this.
    pub cue: Option<&'static str>,
    /// So many cues are let pass first.
    pub cues_left: u32,
    pub steps_left: u32,
    pub fate: Fate,
}

#[derive(Debug, Clone, Copy)]
pub enum Fate {
    Killed,
    Frozen,
}

#[derive(Default)]
pub struct Frozen {
    /// What it had decided to send, and on which connection. It goes out when the process wakes.
    pub unsent: Vec<(usize, Message)>,
    /// Its tasks that have something to do.
    pub tasks: Vec<Waker>,
}

impl Machine {
    /// Counts a step, and says if the process is stopped before it.
    pub fn step(&mut self, sends_to: Option<&str>) -> Option<Fate> {
        let trap = self.trap.as_mut()?;
        if let Some(cue) = trap.cue {
            sends_to.filter(|subject| subject.starts_with(cue))?;
            if trap.cues_left > 0 {
                trap.cues_left -= 1;
                return None;
            }
            trap.cue = None;
        }
        if trap.steps_left > 0 {
            trap.steps_left -= 1;
            return None;
        }
        self.trap.take().map(|trap| trap.fate)
    }
}

//! Holds a process to a share of one core, as a container's CPU limit does, but with no privileges.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::process::cpu_time;

const POLL: Duration = Duration::from_millis(4);

/// Unused CPU time accumulates for at most this long, which is the kernel's default quota period.
const PERIOD: Duration = Duration::from_millis(100);

/// Dropping it lets the process run at full speed again.
pub struct Throttle {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Throttle {
    /// Do not reap the process while the throttle lives, or its id could be reused and another
    /// process signalled.
    pub fn start(pid: u32, share: f64) -> Self {
        let (stop, stopped) = mpsc::channel();
        let signal = move |signal| {
            let _has_ended = kill(Pid::from_raw(pid as i32), signal);
        };
        let hold = move || {
            let (mut credit, mut used, mut looked) = (0.0, Duration::ZERO, Instant::now());
            while stopped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                let (now_used, now) = (cpu_time(pid).unwrap_or(used), Instant::now());
                credit += (now - looked).as_secs_f64() * share;
                credit -= now_used.saturating_sub(used).as_secs_f64();
                credit = credit.min(PERIOD.as_secs_f64() * share);
                (used, looked) = (now_used, now);
                signal(if credit < 0.0 {
                    Signal::SIGSTOP
                } else {
                    Signal::SIGCONT
                });
            }
            signal(Signal::SIGCONT);
        };
        let thread = Some(thread::spawn(hold));
        Self { stop, thread }
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        let _has_ended = self.stop.send(());
        let _has_panicked = self.thread.take().map(JoinHandle::join);
    }
}

//! Isolates child processes from this program's settings, and ends them when this program ends.

use std::process::Command;

/// Removes `SCORING_*` and `OTEL_*` from a child's environment. They may be production's settings,
/// which would change what a worker does or send its traces to production's collector.
pub fn forget_settings(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if let Some(name) = name.to_str()
            && (name.starts_with("SCORING_") || name.starts_with("OTEL_"))
        {
            command.env_remove(name);
        }
    }
}

/// Has the system kill the child when the calling thread ends. A test harness may well end this
/// program with `kill -9`, which leaves it no time to clean up.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "only the child can ask for this")]
pub fn tie_to_this_thread(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    use nix::sys::{prctl, signal::Signal};

    // SAFETY: the closure makes one system call, and takes no lock and no memory.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

/// Does nothing, as only Linux has a parent-death signal.
#[cfg(not(target_os = "linux"))]
pub fn tie_to_this_thread(_command: &mut Command) {}

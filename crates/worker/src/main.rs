//! The `worker` command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// The prefixes of the environment variables that the worker reads.
const OUR_PREFIXES: [&[u8]; 3] = [b"NATS_", b"SCORING_", b"OTEL_"];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tidy_variables();
    #[cfg(target_env = "gnu")]
    if cfg!(target_feature = "crt-static") {
        use_built_in_lookups();
    }
    scoring_worker::main()
}

/// Unsets empty variables, and trims trailing line breaks from the worker's own. Compose passes an
/// unset variable as an empty one. A Kubernetes Secret made with `echo` or from a file ends in a
/// line break, which nats-server drops. Fixing both here covers every reader at once: the flags,
/// the libraries and any child process.
#[allow(unsafe_code, reason = "the environment cannot be changed without it")]
fn tidy_variables() {
    for (name, value) in std::env::vars_os() {
        let mut tidy = value.as_bytes();
        if OUR_PREFIXES
            .iter()
            .any(|prefix| name.as_bytes().starts_with(prefix))
        {
            while let [rest @ .., b'\r' | b'\n'] = tidy {
                tidy = rest;
            }
        }
        // A name with `=` in it cannot be changed, and is none of ours.
        if name.as_bytes().contains(&b'=') {
            continue;
        }
        if tidy.is_empty() {
            // SAFETY: `main` does this first, so there is no other thread to read the environment.
            unsafe { std::env::remove_var(name) };
        } else if tidy.len() < value.len() {
            // SAFETY: as above.
            unsafe { std::env::set_var(name, OsStr::from_bytes(tidy)) };
        }
    }
}

/// A static glibc still loads the plug-ins that the host's `nsswitch.conf` names. Those are built
/// for the host's own glibc, and can crash this one.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "only glibc's own function can choose this")]
fn use_built_in_lookups() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a zero, and no other thread is there to look a name up.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

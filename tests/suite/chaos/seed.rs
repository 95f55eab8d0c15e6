//! A run's seed, which has the last word when the run fails.

use std::collections::BTreeMap;
use std::sync::{Mutex, Once};
use std::{panic, thread};

/// Each test's first panic. Any later one follows from it.
static CAUSES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Says why a run has failed, and how to repeat it. The seed fixes the guesses and the faults,
/// though not the threads' timing.
pub struct Seed(pub u64);

impl Seed {
    pub fn choose() -> Self {
        remember_causes();
        Self(
            std::env::var("CHAOS_SEED")
                .map_or(1, |seed| seed.parse().expect("CHAOS_SEED is a number")),
        )
    }
}

/// A test's threads are named after it.
pub fn test_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

/// The servers' and workers' logs are printed after the panic, and a CI system may keep only the
/// end of the output. So the cause has to be said again.
fn remember_causes() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let cause = panic.to_string();
            CAUSES.lock().unwrap().entry(test_name()).or_insert(cause);
            usual_hook(panic);
        }));
    });
}

impl Drop for Seed {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        let profile = if cfg!(debug_assertions) {
            ""
        } else {
            " --release"
        };
        let test = test_name();
        let cause = CAUSES.lock().unwrap().remove(&test);
        eprintln!("the run {}", cause.unwrap_or_default());
        eprintln!(
            "repeat with: CHAOS_SEED={} cargo test{profile} --test suite -- \
             --include-ignored --exact {test}",
            self.0
        );
    }
}

//! Holds acks back while the worker cannot be sure which stream they would go to.
//!
//! An ack names only a sequence. If a stream has been deleted and created again, an old ack
//! acknowledges a new batch, or a settlement that nobody has paid. So an ack is sent only shortly
//! after a [check](super::watch) has found the same streams as before. A frozen process that wakes
//! has to wait for the next check.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::alarm::Alarm;
use super::watch::CHECK_EVERY;

/// Long enough that acks never wait while checks pass on time.
const FRESH_FOR: Duration = CHECK_EVERY.saturating_mul(2);

pub struct AckGuard {
    checked_at: Cell<Instant>,
    renewed: Notify,
    alarm: Arc<Alarm>,
}

impl AckGuard {
    /// The streams must have been read just now.
    pub fn new(alarm: Arc<Alarm>) -> Self {
        Self {
            checked_at: Cell::new(Instant::now()),
            renewed: Notify::new(),
            alarm,
        }
    }

    /// Records that a check has passed, and when it `began`.
    pub fn renew(&self, began: Instant) {
        self.checked_at.set(began);
        self.renewed.notify_waiters();
    }

    /// Asks for checks, as a dozing worker makes none.
    pub fn expect_ack(&self) {
        self.alarm.ring();
    }

    pub async fn wait_until_fresh(&self) {
        while self.checked_at.get().elapsed() >= FRESH_FOR {
            self.expect_ack();
            self.renewed.notified().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_ack_waits_for_a_check_that_began_lately() {
        let alarm = Arc::new(Alarm::default());
        let guard = AckGuard::new(alarm.clone());
        let before_the_freeze = Instant::now();
        assert!(guard.wait_until_fresh().now_or_never().is_some());

        tokio::time::advance(FRESH_FOR).await;
        let mut ack = Box::pin(guard.wait_until_fresh());
        assert!((&mut ack).now_or_never().is_none());
        assert!(alarm.doze(Duration::ZERO).await, "it asks for a check");
        guard.renew(before_the_freeze);
        assert!((&mut ack).now_or_never().is_none());
        guard.renew(Instant::now());
        assert!(ack.now_or_never().is_some());
    }
}

//! Lets a worker doze while nothing happens, and wakes it when something does.
//!
//! Each call to the JetStream API costs the servers an advisory, so an idle worker must not poll.
//! An alarm only makes a worker check sooner. Correctness never depends on one: a dozing worker
//! still checks one stream every few seconds, and so finds any change that it was not told of.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::try_join_all;
use scoring_client::{CONSUMER, Stream};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::layout::{PAYMENTS, WEBHOOK};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// How long a ring keeps the worker awake. A worker hears of a decision before its outcomes are
/// stored, so a single check would miss them.
const AWAKE_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Alarm {
    rung_at: Mutex<Option<Instant>>,
    ringing: Notify,
}

impl Alarm {
    /// Keeps the worker awake for a while from now.
    pub fn ring(&self) {
        *self.rung_at() = Some(Instant::now());
        self.ringing.notify_waiters();
    }

    /// Waits until the worker is awake, but no longer than `longest`. Says whether it is awake.
    pub async fn doze(&self, longest: Duration) -> bool {
        let is_awake = self.rung_at().is_some_and(|at| at.elapsed() < AWAKE_FOR);
        is_awake || timeout(longest, self.ringing.notified()).await.is_ok()
    }

    /// Rings whenever the server announces a change to a stream or a consumer, such as a new setting or
    /// a new leader.
    pub async fn ring_on_news(&self, js: &JetStream) -> Result<Infallible, BrokerFault> {
        let listen = async |subject: String| -> Result<Infallible, BrokerFault> {
            let mut advisories = js.nats().subscribe(subject.into()).await?;
            loop {
                advisories.next().await?;
                self.ring();
            }
        };
        let ended = try_join_all(advisory_subjects(js).into_iter().map(listen)).await?;
        match ended[0] {}
    }

    fn rung_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.rung_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Leaves out temporary consumers, or each worker's reads would keep the other workers awake.
fn advisory_subjects(js: &JetStream) -> Vec<String> {
    let name = |stream| js.names().stream(stream);
    let mut subjects = Vec::new();
    for &stream in Stream::ALL {
        subjects.push(format!("$JS.EVENT.ADVISORY.STREAM.*.{}", name(stream)));
    }
    for (stream, consumer) in [
        (Stream::Journal, CONSUMER),
        (Stream::Settlements, PAYMENTS),
        (Stream::Settlements, WEBHOOK),
    ] {
        let stream = name(stream);
        subjects.push(format!("$JS.EVENT.ADVISORY.CONSUMER.*.{stream}.{consumer}"));
    }
    subjects
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ring_ends_a_doze_and_lasts_for_a_while() {
        const LONG: Duration = Duration::from_secs(60);
        let alarm = Alarm::default();
        assert!(!alarm.doze(LONG).await);

        let began = Instant::now();
        let (is_awake, ()) = tokio::join!(biased; alarm.doze(LONG), async { alarm.ring() });
        assert!(is_awake && alarm.doze(LONG).await);
        assert_eq!(began.elapsed(), Duration::ZERO);

        sleep(AWAKE_FOR).await;
        assert!(!alarm.doze(LONG).await);
    }
}

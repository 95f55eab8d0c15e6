//! Lets one worker at a time create the streams on nats-server 2.9.
//!
//! That server can carry out two requests to create one stream at once, and be left with a stream
//! or a consumer that delivers nothing. There is no stream yet to hold a lock, so the lock is a
//! subscription. A worker sends a request and subscribes to the same subject, in one write. If the
//! request finds no responders, that worker was the first to subscribe.

use std::time::Duration;

use async_nats::{Request, RequestErrorKind, Subject};
use scoring_client::jetstream::Requester;

use crate::broker::inspect;
use crate::broker::link::{JetStream, Subscription};
use crate::broker::version::Version;

const FIRST_SAFE_SERVER: Version = Version(2, 10, 0);
const PAUSE: Duration = Duration::from_millis(100);

/// The wait is bounded, as any wildcard subscriber looks like a holder that never releases the
/// lock.
const TRIES: u32 = 30;

/// The lock is held until the subscription is dropped. `None` means go ahead without it.
/// `server` is the version of the server that the streams will be on.
pub async fn take(js: &JetStream, server: &str) -> Option<Subscription> {
    if Version::read(server) >= FIRST_SAFE_SERVER {
        return None;
    }
    let subject = Subject::from(format!("{}.setup", js.names()));
    for _ in 0..TRIES {
        let probe = js
            .nats()
            .round_trip(subject.clone(), Request::new().timeout(Some(PAUSE)));
        let (answer, lock) = tokio::join!(biased; probe, js.nats().subscribe(subject.clone()));
        if matches!(answer, Err(RequestErrorKind::NoResponders)) {
            return lock.ok();
        }
        drop(lock);
        tokio::time::sleep(PAUSE.mul_f64(2.0 * fastrand::f64())).await;
        let holder_is_done = inspect::installed(js).await.is_ok();
        if holder_is_done {
            break;
        }
    }
    None
}

//! Lets one worker at a time create the streams on nats-server 2.9.
//!
//! That server can carry out two requests to create one stream at once, and be left with a stream
//! or a consumer that delivers nothing. There is no stream yet to hold a lock, so the lock is a
//! subscription: whoever finds nobody listening starts to listen, in the same write.

use std::time::Duration;

use async_nats::{Request, RequestErrorKind, Subscriber};
use scoring_client::jetstream::JetStream;

use crate::model::layout;
use crate::setup::provision::Installed;

const PAUSE: Duration = Duration::from_millis(100);

/// A wildcard subscriber looks like a holder that never leaves, so the wait has an end.
const TRIES: u32 = 30;

/// The turn lasts until the subscription is dropped. `None` means go ahead without one.
pub async fn take(js: &JetStream) -> Option<Subscriber> {
    if layout::version(&js.nats().server_info().version) >= (2, 10, 0) {
        return None;
    }
    let subject = format!("{}.setup", js.names());
    for _ in 0..TRIES {
        let knock = js
            .nats()
            .send_request(subject.clone(), Request::new().timeout(Some(PAUSE)));
        let (answer, turn) = tokio::join!(biased; knock, js.nats().subscribe(subject.clone()));
        if answer.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders) {
            return turn.ok();
        }
        drop(turn);
        tokio::time::sleep(PAUSE.mul_f64(2.0 * fastrand::f64())).await;
        if Installed::read(js).await.is_ok() {
            break;
        }
    }
    None
}

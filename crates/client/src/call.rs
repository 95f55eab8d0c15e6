//! Sends a request to the workers' API.

use std::time::Duration;

use async_nats::{RequestErrorKind, Subject};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::jetstream::{Fault, JetStream};
use crate::{ApiError, Error, ErrorReply};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How long one worker gets before another is asked. Rebuilding a very large board takes several
/// seconds.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long to go on when no worker listens at all. One that is restarting is back within this.
const NO_WORKER_TIMEOUT: Duration = Duration::from_secs(3);

/// Every request is safe to repeat, so trouble that may pass is retried until `timeout`.
pub(crate) async fn with_retries<T: DeserializeOwned>(
    js: &JetStream,
    endpoint: &str,
    body: Bytes,
    timeout: Duration,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        let time_left = timeout.saturating_sub(started.elapsed());
        let answer = once(js, endpoint, body.clone(), ATTEMPT_TIMEOUT.min(time_left)).await;
        let patience = match &answer {
            Err(Error::NoWorker) => NO_WORKER_TIMEOUT.min(timeout),
            Err(Error::Broker(fault @ Fault::Request { .. })) if !fault.is_final() => timeout,
            Err(Error::Api(error)) if error.code == ApiError::UNAVAILABLE => timeout,
            _ => return answer,
        };
        // Another attempt needs time for the pause, and as much again for its answer.
        if started.elapsed() + 2 * RETRY_PAUSE > patience {
            return answer;
        }
        sleep(RETRY_PAUSE).await;
    }
}

pub(crate) async fn once<T: DeserializeOwned>(
    js: &JetStream,
    endpoint: &str,
    body: Bytes,
    timeout: Duration,
) -> Result<T, Error> {
    let subject = Subject::from(js.names().api(endpoint));
    let request = async_nats::Request::new()
        .payload(body)
        .timeout(Some(timeout));
    let sent = js.nats().send_request(subject.clone(), request).await;
    let reply = match sent.map_err(|error| error.kind()) {
        Ok(reply) => reply.payload,
        Err(RequestErrorKind::NoResponders) => return Err(Error::NoWorker),
        Err(kind) => return Err(Fault::Request { subject, kind }.into()),
    };
    if let Ok(ErrorReply { error }) = serde_json::from_slice(&reply) {
        return Err(Error::Api(error));
    }
    serde_json::from_slice(&reply).map_err(|_| Fault::UnexpectedAnswer { subject }.into())
}

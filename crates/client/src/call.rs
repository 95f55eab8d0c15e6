//! Sends a request to the workers' API.

use std::time::Duration;

use async_nats::{RequestErrorKind, Subject};
use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::jetstream::{Fault, JetStream};
use crate::{ApiError, Error, ErrorReply};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How long a call waits, and for what.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CallTimeouts {
    /// For the whole call.
    pub total: Duration,
    /// For one worker's answer, before another is asked.
    pub attempt: Duration,
    /// While no worker listens at all.
    pub no_worker: Duration,
}

impl Default for CallTimeouts {
    fn default() -> Self {
        Self {
            total: Duration::from_secs(30),
            // Rebuilding a very large board takes several seconds.
            attempt: Duration::from_secs(10),
            // A worker that is restarting is back within this time.
            no_worker: Duration::from_secs(3),
        }
    }
}

/// Every request is safe to repeat, so transient failures are retried until `timeouts` run out.
pub(crate) async fn with_retries<T: DeserializeOwned>(
    js: &JetStream,
    endpoint: &str,
    body: Bytes,
    timeouts: CallTimeouts,
) -> Result<T, Error> {
    let started = Instant::now();
    let time_left = || timeouts.total.saturating_sub(started.elapsed());
    let mut no_worker_since = None;
    loop {
        let answer = once(
            js,
            endpoint,
            body.clone(),
            timeouts.attempt.min(time_left()),
        )
        .await;
        if !matches!(answer, Err(Error::NoWorker)) {
            no_worker_since = None;
        }
        let retry_budget = match &answer {
            Err(Error::NoWorker) => {
                let since = no_worker_since.get_or_insert_with(Instant::now);
                time_left().min(timeouts.no_worker.saturating_sub(since.elapsed()))
            }
            Err(Error::Broker(fault @ Fault::Request { .. })) if !fault.is_final() => time_left(),
            Err(Error::Api(error)) if error.code == ApiError::UNAVAILABLE => time_left(),
            _ => return answer,
        };
        // Another attempt needs time for the pause, and as much again for its answer.
        if retry_budget < 2 * RETRY_PAUSE {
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
    // Looking at its start first saves parsing an ordinary reply twice.
    if reply.starts_with(br#"{"error""#)
        && let Ok(ErrorReply { error }) = serde_json::from_slice(&reply)
    {
        return Err(Error::Api(error));
    }
    serde_json::from_slice(&reply).map_err(|_| unexpected(subject, &reply).into())
}

/// The fault for a reply that is not a worker's. If a stream sent the reply, the fault names it.
fn unexpected(subject: Subject, reply: &[u8]) -> Fault {
    /// A stream names itself when it confirms a message, and also when it refuses one.
    #[derive(Deserialize)]
    struct StreamReply {
        stream: String,
    }
    match serde_json::from_slice(reply) {
        Ok(StreamReply { stream }) => Fault::AnsweredByStream { subject, stream },
        Err(_) => Fault::UnexpectedAnswer { subject },
    }
}

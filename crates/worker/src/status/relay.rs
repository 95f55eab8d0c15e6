//! Lets a user who may not read the streams get the status from a worker.
//!
//! Computing the status reads the guesses and the games, which hold secrets. The status holds none.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_nats::{Request, RequestErrorKind, Subject};
use bytes::Bytes;
use scoring_client::jetstream::Requester;
use scoring_client::{ApiError, ErrorReply, to_json};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::monitor::{Monitor, UNPAID_AFTER};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::replica::Replica;

/// A status is reused for this long, so that many requests for it cannot slow the API down.
pub const FRESH_FOR: Duration = Duration::from_secs(1);

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct StatusRequest {
    unpaid_after: Duration,
}

struct CachedStatus {
    question: StatusRequest,
    monitor: Monitor,
    reply: Bytes,
    finished_at: Instant,
}

/// Answers until the connection fails. It costs nothing until somebody asks.
pub async fn answer(replica: &Rc<Replica>) -> Result<Infallible, BrokerFault> {
    let js = &replica.js;
    let mut requests = js.nats().subscribe_in_queue(subject(js)).await?;
    let mut last = None;
    loop {
        let request = requests.next().await?.message;
        let Some(asker) = request.reply else {
            continue;
        };
        let question = serde_json::from_slice(&request.payload).unwrap_or(StatusRequest {
            unpaid_after: UNPAID_AFTER,
        });
        // Boxed, so that a session need not carry so large a future while nobody asks.
        let reading = Box::pin(read(replica, question, last.take())).await;
        let reply = last.insert(reading).reply.clone();
        // A failed publish, such as of a reply that is too large, must not end the session.
        if let Err(fault) = js.nats().publish(asker, None, reply).await {
            tracing::warn!("cannot send the status: {fault}");
        }
    }
}

async fn read(
    replica: &Rc<Replica>,
    question: StatusRequest,
    last: Option<CachedStatus>,
) -> CachedStatus {
    let mut monitor = match last.filter(|last| last.question == question) {
        Some(last) if last.finished_at.elapsed() < FRESH_FOR => return last,
        Some(last) => last.monitor,
        None => Monitor::with_replica(replica, question.unpaid_after),
    };
    let reply = match monitor.next().await {
        Ok(status) => to_json(&status),
        Err(fault) => to_json(&ErrorReply {
            error: ApiError::new(ApiError::UNAVAILABLE, fault),
        }),
    };
    CachedStatus {
        question,
        monitor,
        reply,
        finished_at: Instant::now(),
    }
}

/// The status as JSON, from any one worker. `None` if the user may not publish the request.
pub async fn ask(js: &JetStream, unpaid_after: Duration) -> Result<Option<Bytes>> {
    let subject = subject(js);
    let request = Request::new()
        .payload(to_json(&StatusRequest { unpaid_after }))
        .timeout(Some(TIMEOUT));
    let reply = match js.nats().round_trip(subject.clone(), request).await {
        Ok(reply) => reply.payload,
        Err(RequestErrorKind::NoResponders) => bail!("no worker answers on {subject}"),
        Err(kind) => bail!("no answer on {subject}: {kind}"),
    };
    if let Ok(ErrorReply { error }) = serde_json::from_slice(&reply) {
        bail!("a worker cannot take the status: {}", error.message);
    }
    // An error that is no `ErrorReply` is the link's own answer to a request that the server
    // denied.
    let answer: serde_json::Value = serde_json::from_slice(&reply)?;
    Ok(answer["error"].is_null().then_some(reply))
}

fn subject(js: &JetStream) -> Subject {
    format!("{}.status", js.names()).into()
}

//! Serves the API's requests, with the settler and the archiver beside them.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use async_nats::Message;
use async_nats::service::error::Error as MicroError;
use bytes::Bytes;
use futures_util::StreamExt;
use scoring_client::{ApiError, ErrorReply, RejectionCode, Request, to_json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::api::Api;
use super::queue::{Queue, Ticket};
use super::settler::Settler;
use crate::archiver::Archiver;
use crate::broker::link::JetStream;
use crate::broker::micro::{Call, Endpoints};
use crate::setup::alarm::Alarm;
use crate::telemetry::api::Answered;
use crate::telemetry::metrics::Metrics;

/// Thousands of requests may be turned away at once, and one warning does for this long.
const WARN_EVERY: Duration = Duration::from_secs(1);

/// How long a stopping worker goes on with the requests that it has.
const DRAIN: Duration = Duration::from_secs(2);

/// Returns after `stop`, once the requests in hand are answered. `activity` changes whenever
/// the streams do.
pub async fn serve(
    js: &JetStream,
    mut endpoints: Endpoints,
    stop: &CancellationToken,
    metrics: &Metrics,
    activity: &RefCell<Vec<u64>>,
    alarm: &Alarm,
) {
    let desk = Desk {
        js,
        api: Api::new(js, metrics),
        queue: Queue::default(),
        alarm,
        metrics,
        warned_at: Cell::new(None),
    };
    // At `stop` this drops the subscriptions, so that new requests go to the other workers.
    let calls = std::mem::take(&mut endpoints.calls).take_until(stop.cancelled());
    // Each is taken as it comes. The queue bounds them, and can say no at once.
    let answering = calls.for_each_concurrent(None, |call| desk.respond(call));
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(DRAIN).await;
    };
    let background = async {
        let settler = Settler::new(js, metrics, activity).run(alarm);
        // Boxed, as it is large and mostly asleep.
        let archiver = Box::pin(Archiver::new(js, metrics).run(alarm));
        tokio::join!(settler, archiver).0
    };
    tokio::select! {
        biased;
        () = out_of_time => {}
        () = take_turns(answering, background) => {}
    }
    // The last replies are only queued so far. If they cannot be sent, their askers try another
    // worker.
    let _ = tokio::time::timeout(DRAIN, js.nats().flush()).await;
}

/// Runs `background` for as long as `main` runs.
///
/// Either can be busy for seconds, and tokio gives the two one budget between them. So whichever is
/// polled first can starve the other. `join!` takes turns at that, where a biased `select!` would
/// not.
async fn take_turns(main: impl Future<Output = ()>, background: impl Future<Output = Infallible>) {
    let is_over = CancellationToken::new();
    let main = async {
        main.await;
        is_over.cancel();
    };
    tokio::join!(main, is_over.run_until_cancelled(background));
}

/// Where requests come in, and replies go out.
struct Desk<'a> {
    js: &'a JetStream,
    api: Api<'a>,
    queue: Queue,
    alarm: &'a Alarm,
    metrics: &'a Metrics,
    warned_at: Cell<Option<Instant>>,
}

impl Desk<'_> {
    async fn respond(&self, call: Call) {
        let began = Instant::now();
        let request = call.message();
        let endpoint = request
            .subject
            .strip_prefix(&self.js.names().api(""))
            .unwrap_or_default()
            .to_owned();
        let answer = self.answer(&endpoint, request).await;
        let outcome = Answered::of(answer.as_ref().err());
        self.metrics.api.count(outcome, began.elapsed());
        let sent = match answer {
            Ok(body) => call.reply(body).await,
            Err(error) => {
                if outcome == Answered::Unavailable {
                    self.warn(&endpoint, &error);
                }
                call.refuse(micro_error(&error), to_json(&ErrorReply { error }))
                    .await
            }
        };
        if let Err(fault) = sent {
            debug!("no reply was sent on {endpoint}: {fault}");
        }
    }

    async fn answer(&self, endpoint: &str, message: &Message) -> Result<Bytes, ApiError> {
        let request = Request::parse(endpoint, &message.payload)?;
        let ticket = self.queue.admit(endpoint, &request)?;
        let body = if let Request::Guess(guess) = &request {
            // Its stamp decides whether it was in time, so it is stored before it waits.
            let lane = self.api.lane();
            let sequence = lane.store(&guess.payload, message.headers.as_ref()).await?;
            let play = async || lane.play(sequence, &guess.payload).await;
            to_json(&self.in_turn(ticket, play).await?)
        } else {
            let answer = async || self.api.answer(&request).await;
            self.in_turn(ticket, answer).await?
        };
        let size = body.len();
        if size > self.js.nats().max_payload() {
            let message = format!("the answer has {size} bytes; ask for a smaller limit");
            return Err(ApiError::new(RejectionCode::TooLarge, message));
        }
        Ok(body)
    }

    async fn in_turn<T>(&self, ticket: Ticket<'_>, answer: impl AsyncFnOnce() -> T) -> T {
        let answer = async || {
            // A request may end a game, and is answered from caches that the watch vouches for.
            self.alarm.ring();
            answer().await
        };
        ticket.in_turn(answer).await
    }

    fn warn(&self, endpoint: &str, error: &ApiError) {
        if self
            .warned_at
            .get()
            .is_none_or(|then| then.elapsed() >= WARN_EVERY)
        {
            self.warned_at.set(Some(Instant::now()));
            warn!("cannot answer {endpoint}: {}", error.message);
        }
    }
}

/// The error as a micro service gives it in its headers.
fn micro_error(error: &ApiError) -> MicroError {
    let code = match error.code.as_str() {
        ApiError::UNAVAILABLE => 503,
        ApiError::NOT_FOUND | "unknown_game" => 404,
        ApiError::GAME_EXISTS
        | ApiError::GAME_OPEN
        | ApiError::GAME_HELD
        | ApiError::GAME_ENDED
        | ApiError::GAME_SETTLED
        | "id_conflict" => 409,
        ApiError::GAME_UNREADABLE => 500,
        _ => 400,
    };
    // A line break would end the header.
    let status = error.to_string().replace(char::is_control, " ");
    MicroError { status, code }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::task::coop::consume_budget;

    use super::*;

    #[tokio::test]
    async fn neither_a_busy_settler_nor_a_busy_api_starves_the_other() {
        const STEPS: u32 = 10_000;
        let work = async |done: &Cell<u32>| {
            while done.get() < STEPS {
                consume_budget().await;
                done.update(|done| done + 1);
            }
        };
        let (answered, settled) = (Cell::new(0), Cell::new(0));
        let settler = async {
            work(&settled).await;
            assert!(answered.get() > STEPS / 2, "the API was starved");
            std::future::pending().await
        };
        take_turns(work(&answered), settler).await;
        assert!(settled.get() > STEPS / 2, "the settler was starved");
    }
}

//! Takes the API's requests from the bus, and sends the replies.

use std::cell::Cell;
use std::time::Duration;

use async_nats::Message;
use async_nats::service::error::Error as MicroError;
use bytes::Bytes;
use futures_util::StreamExt;
use scoring_client::{ApiError, ErrorReply, RejectionCode, Request, to_json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::Api;
use crate::broker::fault::Fault;
use crate::broker::micro::{Call, Endpoints};
use crate::broker::side::{Dialer, Side};
use crate::setup::alarm::Alarm;
use crate::telemetry::api::Answered;

/// How much memory one endpoint's requests may take while they wait. A burst on one endpoint thus
/// turns away only its like.
const BYTES_PER_ENDPOINT: usize = 48 << 20;

/// About what a request takes besides its message.
const BYTES_PER_REQUEST: usize = 2 << 10;

/// Thousands of requests may be turned away at once, and one warning does for this long.
const WARN_EVERY: Duration = Duration::from_secs(1);

/// How long a stopping worker goes on with the requests that it has.
const DRAIN: Duration = Duration::from_secs(2);

/// The endpoints, on a connection of their own. Anybody who may call them can break it, with a
/// header that async-nats cannot parse.
pub struct Door {
    side: Side,
    endpoints: Endpoints,
}

impl Door {
    pub async fn open(dialer: &Dialer) -> Result<Self, Fault> {
        let side = dialer.open().await?;
        let endpoints = Endpoints::subscribe(&side.js).await?;
        Ok(Self { side, endpoints })
    }
}

/// Returns after `stop`, once the requests in hand are answered.
pub async fn serve(
    api: &Api<'_>,
    mut door: Door,
    dialer: &Dialer,
    stop: &CancellationToken,
    alarm: &Alarm,
) -> Result<(), Fault> {
    let _serving = api.metrics.health.serving();
    let room = |_| Semaphore::new(BYTES_PER_ENDPOINT);
    let counter = Counter {
        api,
        alarm,
        prefix: api.js.names().api(""),
        rooms: Request::ENDPOINTS.iter().map(room).collect(),
        warned_at: Cell::new(None),
    };
    loop {
        // At `stop` this drops the subscriptions, so that new requests go to the other workers.
        let calls = std::mem::take(&mut door.endpoints.calls).take_until(stop.cancelled());
        let answering = calls.for_each_concurrent(None, |call| counter.respond(call));
        let out_of_time = async {
            stop.cancelled().await;
            sleep(DRAIN).await;
        };
        tokio::select! {
            biased;
            () = out_of_time => {}
            () = door.side.lost.cancelled() => {}
            () = answering => {}
        }
        if stop.is_cancelled() {
            // The last replies are only queued so far. If they cannot be sent, their askers try
            // another worker.
            let _ = timeout(DRAIN, door.side.js.nats().flush()).await;
            return Ok(());
        }
        warn!("lost the API's connection, as happens when a request's header is not UTF-8");
        api.metrics.reconnects.inc();
        drop(door);
        door = Door::open(dialer).await?;
    }
}

/// Where requests come in, and replies go out.
struct Counter<'a> {
    api: &'a Api<'a>,
    alarm: &'a Alarm,
    /// What the endpoints' subjects start with.
    prefix: String,
    /// In the order of [`Request::ENDPOINTS`].
    rooms: Vec<Semaphore>,
    warned_at: Cell<Option<Instant>>,
}

impl Counter<'_> {
    async fn respond(&self, call: Call) {
        let began = Instant::now();
        let subject = call.message().subject.clone();
        let endpoint = subject.strip_prefix(&self.prefix).unwrap_or_default();
        let answer = self.answer(endpoint, call.message()).await;
        let outcome = Answered::of(answer.as_ref().err());
        self.api.metrics.api.count(outcome, began.elapsed());
        let sent = match answer {
            Ok(body) => call.reply(body).await,
            Err(error) => {
                if outcome == Answered::Unavailable {
                    self.warn(endpoint, &error);
                }
                // Boxed, to keep the future of an ordinary call small.
                Box::pin(call.refuse(micro_error(&error), to_json(&ErrorReply { error }))).await
            }
        };
        if let Err(fault) = sent {
            debug!("no reply was sent on {endpoint}: {fault}");
        }
    }

    async fn answer(&self, endpoint: &str, message: &Message) -> Result<Bytes, ApiError> {
        let request = Request::parse(endpoint, &message.payload)?;
        let mut rooms = Request::ENDPOINTS.iter().zip(&self.rooms);
        let (_, room) = rooms
            .find(|&(&name, _)| name == endpoint)
            .expect("it has been parsed");
        let bytes = (BYTES_PER_REQUEST + message.length) as u32;
        let Ok(_place) = room.try_acquire_many(bytes) else {
            let message = "too many such requests are waiting on this worker; try again";
            return Err(ApiError::new(ApiError::UNAVAILABLE, message));
        };
        // The answer comes from memory, which the checks of an awake worker vouch for.
        self.alarm.ring();
        let body = self.api.answer(request, message.headers.as_ref()).await?;
        let size = body.len();
        if size > self.api.js.nats().max_payload() {
            let message =
                format!("the answer has {size} bytes, which is more than the server takes");
            return Err(ApiError::new(RejectionCode::TooLarge, message));
        }
        Ok(body)
    }

    fn warn(&self, endpoint: &str, error: &ApiError) {
        let is_time = |then: Instant| then.elapsed() >= WARN_EVERY;
        if self.warned_at.get().is_none_or(is_time) {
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

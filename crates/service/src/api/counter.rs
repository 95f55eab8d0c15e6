//! What every request goes through, however it has come: it is read, given room, answered and counted.

use std::cell::Cell;
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use scoring_client::{ApiError, RejectionCode, Request};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::warn;

use super::Api;
use crate::setup::alarm::Alarm;
use crate::telemetry::api::Answered;

/// How much memory one endpoint's requests may take while they wait. A burst on one endpoint thus
/// turns away only its like.
const BYTES_PER_ENDPOINT: usize = 48 << 20;

/// About what a request takes besides its message.
const BYTES_PER_REQUEST: usize = 2 << 10;

/// Thousands of requests may be turned away at once, and one warning does for this long.
const WARN_EVERY: Duration = Duration::from_secs(1);

pub struct Counter<'a> {
    pub api: &'a Api<'a>,
    alarm: &'a Alarm,
    /// In the order of [`Request::ENDPOINTS`].
    rooms: Vec<Semaphore>,
    warned_at: Cell<Option<Instant>>,
}

/// A request as it has come.
pub struct Asked<'a> {
    pub endpoint: &'a str,
    pub body: &'a [u8],
    pub headers: Option<&'a HeaderMap>,
    /// The size of its whole message.
    pub bytes: usize,
    /// Who is known to make it.
    pub caller: Option<&'a str>,
}

impl<'a> Counter<'a> {
    pub fn new(api: &'a Api<'a>, alarm: &'a Alarm) -> Self {
        let room = |_| Semaphore::new(BYTES_PER_ENDPOINT);
        Self {
            api,
            alarm,
            rooms: Request::ENDPOINTS.iter().map(room).collect(),
            warned_at: Cell::new(None),
        }
    }

    pub async fn answer(&self, asked: &Asked<'_>) -> Result<Bytes, ApiError> {
        let began = Instant::now();
        let answer = self.find_answer(asked).await;
        let outcome = Answered::of(answer.as_ref().err());
        self.api.metrics.api.count(outcome, began.elapsed());
        if let (Answered::Unavailable, Err(error)) = (outcome, &answer) {
            self.warn(asked.endpoint, error);
        }
        answer
    }

    async fn find_answer(&self, asked: &Asked<'_>) -> Result<Bytes, ApiError> {
        let mut request = Request::parse(asked.endpoint, asked.body)?;
        if let Some(caller) = asked.caller {
            request.sign(caller);
        }
        let mut rooms = Request::ENDPOINTS.iter().zip(&self.rooms);
        let (_, room) = rooms
            .find(|&(&name, _)| name == asked.endpoint)
            .expect("it has been parsed");
        let Ok(_place) = room.try_acquire_many((BYTES_PER_REQUEST + asked.bytes) as u32) else {
            let message = "too many such requests are waiting on this worker; try again";
            return Err(ApiError::new(ApiError::UNAVAILABLE, message));
        };
        // The answer comes from memory, which the checks of an awake worker vouch for.
        self.alarm.ring();
        let body = self.api.answer(request, asked.headers).await?;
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

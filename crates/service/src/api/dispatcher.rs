//! Parses, admits, answers and counts every request, whether it came over NATS or from this
//! process.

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
use crate::telemetry::api::ApiOutcome;

/// How much memory one endpoint's waiting requests may take. Each endpoint has its own budget, so a
/// burst on one does not get the others' requests refused.
const BYTES_PER_ENDPOINT: usize = 48 << 20;

/// Roughly the memory that a request takes besides its message.
const BYTES_PER_REQUEST: usize = 2 << 10;

/// Thousands of requests may be refused at once, so warnings are limited to one in this period.
const WARN_EVERY: Duration = Duration::from_secs(1);

pub struct Dispatcher<'a> {
    pub api: &'a Api<'a>,
    alarm: &'a Alarm,
    /// Each endpoint's free bytes, in the order of [`Request::ENDPOINTS`].
    budgets: Vec<Semaphore>,
    warned_at: Cell<Option<Instant>>,
}

/// A request before it is parsed.
pub struct RawRequest<'a> {
    pub endpoint: &'a str,
    pub body: &'a [u8],
    pub headers: Option<&'a HeaderMap>,
    /// The size of its whole message.
    pub bytes: usize,
    /// The authenticated caller, if there is one.
    pub caller: Option<&'a str>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(api: &'a Api<'a>, alarm: &'a Alarm) -> Self {
        let budget = |_| Semaphore::new(BYTES_PER_ENDPOINT);
        Self {
            api,
            alarm,
            budgets: Request::ENDPOINTS.iter().map(budget).collect(),
            warned_at: Cell::new(None),
        }
    }

    pub async fn answer(&self, raw: &RawRequest<'_>) -> Result<Bytes, ApiError> {
        let began = Instant::now();
        let answer = self.find_answer(raw).await;
        let outcome = ApiOutcome::of(answer.as_ref().err());
        self.api.metrics.api.count(outcome, began.elapsed());
        if let (ApiOutcome::Unavailable, Err(error)) = (outcome, &answer) {
            self.warn(raw.endpoint, error);
        }
        answer
    }

    async fn find_answer(&self, raw: &RawRequest<'_>) -> Result<Bytes, ApiError> {
        let mut request = Request::parse(raw.endpoint, raw.body)?;
        if let Some(caller) = raw.caller {
            request.sign(caller);
        }
        let mut budgets = Request::ENDPOINTS.iter().zip(&self.budgets);
        let (_, budget) = budgets
            .find(|&(&name, _)| name == raw.endpoint)
            .expect("it has been parsed");
        let Ok(_permit) = budget.try_acquire_many((BYTES_PER_REQUEST + raw.bytes) as u32) else {
            let message = "too many such requests are waiting on this worker; try again";
            return Err(ApiError::new(ApiError::UNAVAILABLE, message));
        };
        // Answers come from memory, so wake the worker's checks that the streams are unchanged.
        self.alarm.ring();
        let body = self.api.answer(request, raw.headers).await?;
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

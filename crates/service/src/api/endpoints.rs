//! Takes the API's requests from the bus and from this process, and sends the replies.

use std::time::Duration;

use async_nats::service::error::Error as MicroError;
use futures_util::{StreamExt, stream};
use scoring_client::{ApiError, ErrorReply, to_json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::Api;
use super::dispatcher::{Dispatcher, RawRequest};
use super::local::{LocalApi, LocalRequest};
use crate::broker::fault::BrokerFault;
use crate::broker::micro::{Call, Endpoints};
use crate::broker::side::{Dialer, SideConnection};
use crate::setup::alarm::Alarm;

/// How long a stopping worker goes on with the requests that it has.
const DRAIN: Duration = Duration::from_secs(2);

/// The endpoints' subscriptions. They have a connection of their own, as any caller can break it
/// with a header that async-nats cannot parse.
pub struct ApiListener {
    side: SideConnection,
    endpoints: Endpoints,
}

impl ApiListener {
    pub async fn open(dialer: &Dialer) -> Result<Self, BrokerFault> {
        let side = dialer.open().await?;
        let endpoints = Endpoints::subscribe(&side.js).await?;
        Ok(Self { side, endpoints })
    }
}

/// Returns after `stop`, once the requests in hand are answered.
pub async fn serve(
    api: &Api<'_>,
    listener: ApiListener,
    local: &LocalApi,
    dialer: &Dialer,
    stop: &CancellationToken,
    alarm: &Alarm,
) -> Result<(), BrokerFault> {
    let mut requests = local.open();
    let _serving = api.metrics.health.serving();
    let dispatcher = Dispatcher::new(api, alarm);
    let requests = stream::poll_fn(move |context| requests.poll_recv(context));
    let serve_locally = async {
        until_drained(stop, requests, |request| {
            respond_locally(&dispatcher, request)
        })
        .await;
        Ok(())
    };
    tokio::try_join!(biased; serve_the_bus(&dispatcher, listener, dialer, stop), serve_locally)
        .map(drop)
}

async fn serve_the_bus(
    dispatcher: &Dispatcher<'_>,
    mut listener: ApiListener,
    dialer: &Dialer,
    stop: &CancellationToken,
) -> Result<(), BrokerFault> {
    let prefix = dispatcher.api.js.names().api("");
    loop {
        let calls = std::mem::take(&mut listener.endpoints.calls);
        let answering = until_drained(stop, calls, |call| respond(dispatcher, &prefix, call));
        listener.side.lost.run_until_cancelled(answering).await;
        if stop.is_cancelled() {
            // The last replies are only queued so far. If they cannot be sent, their callers try
            // another worker.
            let _ = timeout(DRAIN, listener.side.js.nats().flush()).await;
            return Ok(());
        }
        warn!("lost the API's connection, as happens when a request's header is not UTF-8");
        dispatcher.api.metrics.reconnects.inc();
        drop(listener);
        listener = ApiListener::open(dialer).await?;
    }
}

/// Answers requests concurrently. At `stop` it drops the stream of requests, so that new ones go to
/// the other workers, and gives those in hand [`DRAIN`] to finish.
async fn until_drained<T, F: Future<Output = ()>>(
    stop: &CancellationToken,
    requests: impl futures_util::Stream<Item = T>,
    answer: impl FnMut(T) -> F,
) {
    let out_of_time = async {
        stop.cancelled().await;
        sleep(DRAIN).await;
    };
    tokio::select! {
        biased;
        () = out_of_time => {}
        () = requests.take_until(stop.cancelled()).for_each_concurrent(None, answer) => {}
    }
}

/// `prefix` is what the endpoints' subjects start with.
async fn respond(dispatcher: &Dispatcher<'_>, prefix: &str, call: Call) {
    let message = call.message();
    let raw = RawRequest {
        endpoint: message.subject.strip_prefix(prefix).unwrap_or_default(),
        body: &message.payload,
        headers: message.headers.as_ref(),
        bytes: message.length,
        caller: None,
    };
    let sent = match dispatcher.answer(&raw).await {
        Ok(body) => call.reply(body).await,
        // Boxed, to keep the future of an ordinary call small.
        Err(error) => {
            Box::pin(call.refuse(micro_error(&error), to_json(&ErrorReply { error }))).await
        }
    };
    if let Err(fault) = sent {
        debug!("a reply was not sent: {fault}");
    }
}

async fn respond_locally(dispatcher: &Dispatcher<'_>, request: LocalRequest) {
    match request {
        LocalRequest::Call(call, reply) => {
            let raw = RawRequest {
                endpoint: call.endpoint,
                body: &call.body,
                headers: call.headers.as_ref(),
                bytes: call.body.len(),
                caller: call.caller.as_deref(),
            };
            let _has_given_up = reply.send(dispatcher.answer(&raw).await);
        }
        LocalRequest::Snapshot(game, known, reply) => {
            let _has_given_up = reply.send(Box::pin(dispatcher.api.snapshot(&game, known)).await);
        }
    }
}

/// The error as a micro service gives it in its headers.
fn micro_error(error: &ApiError) -> MicroError {
    MicroError {
        // A line break would end the header.
        status: error.to_string().replace(char::is_control, " "),
        code: error.status().into(),
    }
}

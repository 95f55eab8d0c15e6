//! Takes the API's requests from the bus and from this process, and sends the replies.

use std::time::Duration;

use async_nats::service::error::Error as MicroError;
use futures_util::{StreamExt, stream};
use scoring_client::{ApiError, ErrorReply, to_json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::Api;
use super::counter::{Asked, Counter};
use super::local::{Errand, LocalApi};
use crate::broker::fault::Fault;
use crate::broker::micro::{Call, Endpoints};
use crate::broker::side::{Dialer, Side};
use crate::setup::alarm::Alarm;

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
    door: Door,
    local: &LocalApi,
    dialer: &Dialer,
    stop: &CancellationToken,
    alarm: &Alarm,
) -> Result<(), Fault> {
    let mut errands = local.open();
    let _serving = api.metrics.health.serving();
    let counter = Counter::new(api, alarm);
    let errands = stream::poll_fn(move |context| errands.poll_recv(context));
    let serve_locally = async {
        until_drained(stop, errands, |errand| run_errand(&counter, errand)).await;
        Ok(())
    };
    tokio::try_join!(biased; serve_the_bus(&counter, door, dialer, stop), serve_locally).map(drop)
}

async fn serve_the_bus(
    counter: &Counter<'_>,
    mut door: Door,
    dialer: &Dialer,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    let prefix = counter.api.js.names().api("");
    loop {
        let calls = std::mem::take(&mut door.endpoints.calls);
        let answering = until_drained(stop, calls, |call| respond(counter, &prefix, call));
        door.side.lost.run_until_cancelled(answering).await;
        if stop.is_cancelled() {
            // The last replies are only queued so far. If they cannot be sent, their askers try
            // another worker.
            let _ = timeout(DRAIN, door.side.js.nats().flush()).await;
            return Ok(());
        }
        warn!("lost the API's connection, as happens when a request's header is not UTF-8");
        counter.api.metrics.reconnects.inc();
        drop(door);
        door = Door::open(dialer).await?;
    }
}

/// Answers requests side by side. At `stop` it drops their source, so that new ones go to the other
/// workers.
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
async fn respond(counter: &Counter<'_>, prefix: &str, call: Call) {
    let message = call.message();
    let asked = Asked {
        endpoint: message.subject.strip_prefix(prefix).unwrap_or_default(),
        body: &message.payload,
        headers: message.headers.as_ref(),
        bytes: message.length,
        caller: None,
    };
    let sent = match counter.answer(&asked).await {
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

async fn run_errand(counter: &Counter<'_>, errand: Errand) {
    match errand {
        Errand::Call(call, reply) => {
            let asked = Asked {
                endpoint: call.endpoint,
                body: &call.body,
                headers: call.headers.as_ref(),
                bytes: call.body.len(),
                caller: call.caller.as_deref(),
            };
            let _has_given_up = reply.send(counter.answer(&asked).await);
        }
        Errand::Snapshot(game, known, reply) => {
            let _has_given_up = reply.send(Box::pin(counter.api.snapshot(&game, known)).await);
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

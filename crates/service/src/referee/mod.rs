//! The worker that decides, and how one comes to be it.
//!
//! The journal's fence is what keeps a second referee from doing harm. The pings here only save it
//! from trying.

mod bookkeeping;
mod deciding;
mod losses;
mod news;
mod redo;
mod term;
mod ticks;

use std::convert::Infallible;
use std::time::Duration;

use async_nats::{Request, RequestErrorKind};
use futures_util::FutureExt;
use scoring_client::jetstream::Requester;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use self::deciding::entry;
pub use self::term::{Desk, Term};
use crate::broker::backoff::Backoff;
use crate::broker::fault::Fault;
use crate::broker::link::Subscription;
use crate::replica::Replica;
use crate::worker::first_to_end;
use crate::{chores, journal, replay};

/// A referee that has gone is noticed within this, as the server says that nobody listens.
const PING_EVERY: Duration = Duration::from_millis(100);

/// One that is frozen is replaced once so many pings in a row have waited this long.
const PING_TIMEOUT: Duration = Duration::from_millis(1500);
const MISSED_PINGS: u32 = 2;

/// The replies to a ping, before and after the referee has stored any lost outputs again.
const REDOING: &str = "redoing";
const READY: &str = "ready";

/// A term that has lasted this long was no failure.
const GOOD_TERM: Duration = Duration::from_secs(5);

/// Stands by, and is the referee whenever there is no other. Returns after `stop`.
pub async fn stand_by(desk: &Desk, stop: &CancellationToken) -> Result<(), Fault> {
    let mut backoff = Backoff::default();
    let serve_terms = async {
        loop {
            let began = until_vacant(desk).await?;
            let Err(fault) = serve_term(desk).await;
            desk.metrics.is_referee.set(0);
            match fault {
                Fault::Deposed => info!("another worker is the referee"),
                Fault::NewerFormat(_) | Fault::LostMessages { .. } => return Err(fault),
                _ => warn!("stepping down as the referee: {fault}"),
            }
            if began.elapsed() > GOOD_TERM {
                backoff = Backoff::default();
            }
            sleep(backoff.next()).await;
        }
    };
    let ended: Option<Result<Infallible, _>> = stop.run_until_cancelled(serve_terms).await;
    ended.transpose().map(drop)
}

/// Returns once there seems to be no referee, with the time.
async fn until_vacant(desk: &Desk) -> Result<Instant, Fault> {
    let (replica, js) = (&desk.replica, &desk.replica.js);
    let mut missed = 0;
    loop {
        let end_before = replica.state().await?.end;
        let ping = Request::new().timeout(Some(PING_TIMEOUT));
        let subject = journal::ping_subject(js.names());
        missed = match js.nats().round_trip(subject.into(), ping).await {
            Ok(reply) if reply.payload == REDOING => 0,
            Ok(reply) if reply.payload == READY => {
                replica.outputs_redone.cancel();
                0
            }
            Err(RequestErrorKind::NoResponders) => MISSED_PINGS,
            _ => missed + 1,
        };
        if missed >= MISSED_PINGS {
            replica.catch_up().await?;
            // If the journal has grown, somebody is at work.
            if replica.state().await?.end == end_before {
                return Ok(Instant::now());
            }
            missed = MISSED_PINGS - 1;
        }
        sleep(PING_EVERY).await;
    }
}

async fn serve_term(desk: &Desk) -> Result<Infallible, Fault> {
    let js = &desk.replica.js;
    let subject = journal::ping_subject(js.names());
    let pings = js.nats().subscribe(subject.into()).await?;
    let work = async {
        let (term, queued_news) = Term::claim(desk).await?;
        info!("this worker is the referee");
        desk.metrics.is_referee.set(1);
        desk.metrics.takeovers.inc();

        let resumption = losses::find(&term).await?;
        let keep_books = async {
            let redone = redo::outputs_since(&term, resumption.mark);
            bookkeeping::run(&term, resumption.mark, redone).await
        };
        first_to_end([
            deciding::run(&term, resumption.after).boxed_local(),
            term.until_deposed().boxed_local(),
            news::announce(&term, queued_news).boxed_local(),
            ticks::run(&term).boxed_local(),
            keep_books.boxed_local(),
            replay::mend_set_aside_games(&term).boxed_local(),
            chores::run(&term).boxed_local(),
        ])
        .await
    };
    first_to_end([
        answer(&desk.replica, pings).boxed_local(),
        work.boxed_local(),
    ])
    .await
}

async fn answer(replica: &Replica, mut pings: Subscription) -> Result<Infallible, Fault> {
    loop {
        if let Some(asker) = pings.next().await?.message.reply {
            let is_ready = replica.outputs_redone.is_cancelled();
            let reply = if is_ready { READY } else { REDOING };
            replica.js.nats().publish(asker, None, reply.into()).await?;
        }
    }
}

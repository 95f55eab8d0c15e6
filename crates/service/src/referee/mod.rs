//! The worker that decides, and how one comes to be it.
//!
//! The journal's fence is what keeps a second referee from doing harm. The pings here only keep
//! standbys from trying to take over while the referee is alive.

mod announcing;
mod bookkeeping;
mod deciding;
mod game_events;
mod losses;
mod redo;
mod term;
mod ticks;

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use async_nats::{Request, RequestErrorKind};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use scoring_client::jetstream::Requester;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

pub use self::deciding::entry;
pub use self::term::{Term, TermContext};
use crate::broker::backoff::Backoff;
use crate::broker::fault::BrokerFault;
use crate::broker::link::Subscription;
use crate::replica::Replica;
use crate::worker::first_to_fail;
use crate::{chores, journal, replay};

/// A referee that has disconnected is noticed within this time, as a ping gets "no responders".
const PING_EVERY: Duration = Duration::from_millis(100);

/// A frozen referee is replaced after this many unanswered pings. Pings are counted rather than
/// timed, so that a standby which was itself frozen deposes nobody.
const MISSED_PINGS: u32 = 30;

/// The replies to a ping, before and after the referee has stored any lost outputs again.
const REDOING: &str = "redoing";
const READY: &str = "ready";

/// A term that has lasted this long resets the backoff between attempts to become the referee.
const GOOD_TERM: Duration = Duration::from_secs(5);

/// How long a stopping worker tries to write its last checkpoint.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Stands by, and is the referee whenever there is no other, until `stop`. The referee's worker then
/// writes a last checkpoint, once its outbox `is_drained`.
pub async fn stand_by(
    context: &TermContext,
    stop: &CancellationToken,
    is_drained: &CancellationToken,
) -> Result<(), BrokerFault> {
    let mut backoff = Backoff::default();
    let mut current = None;
    let serve_terms = async {
        loop {
            let began = until_vacant(context).await?;
            let Err(fault) = serve_term(context, &mut current).await;
            current = None;
            context.metrics.is_referee.set(0);
            match fault {
                BrokerFault::Deposed => info!("another worker is the referee"),
                BrokerFault::NewerFormat(_) | BrokerFault::LostMessages { .. } => {
                    return Err(fault);
                }
                _ => warn!("stepping down as the referee: {fault}"),
            }
            if began.elapsed() > GOOD_TERM {
                backoff = Backoff::default();
            }
            sleep(backoff.pause()).await;
        }
    };
    let ended: Option<Result<Infallible, _>> = stop.run_until_cancelled(serve_terms).await;
    ended.transpose()?;

    context.metrics.is_referee.set(0);
    if let Some(term) = current {
        is_drained.cancelled().await;
        if let Ok(Err(fault)) = timeout(CLOSING_TIME, bookkeeping::close_books(&term)).await {
            debug!("stopping without a last checkpoint: {fault}");
        }
    }
    Ok(())
}

/// Waits until there seems to be no referee, and returns that moment.
async fn until_vacant(context: &TermContext) -> Result<Instant, BrokerFault> {
    let (replica, js) = (&context.replica, &context.replica.js);
    let ping = async |journal_end: u64| {
        let subject = journal::ping_subject(js.names()).into();
        let request = Request::new().timeout(Some(PING_EVERY * MISSED_PINGS));
        (js.nats().round_trip(subject, request).await, journal_end)
    };
    // Pings overlap, so that one which a dying referee never answers does not delay the next.
    let mut pings = FuturesUnordered::from_iter([ping(replica.state().await?.end)]);
    let mut beat = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut missed = 0;
    loop {
        let end_before = tokio::select! {
            biased;
            Some((reply, journal_end)) = pings.next() => match reply {
                Err(RequestErrorKind::NoResponders) => journal_end,
                Ok(reply) if reply.payload == READY || reply.payload == REDOING => {
                    if reply.payload == READY {
                        replica.outputs_redone.cancel();
                    }
                    missed = 0;
                    continue;
                }
                _ => continue,
            },
            _ = beat.tick() => {
                let journal_end = replica.state().await?.end;
                pings.push(ping(journal_end));
                missed += 1;
                if missed <= MISSED_PINGS {
                    continue;
                }
                journal_end
            }
        };
        replica.catch_up().await?;
        // If the journal has grown since the ping was sent, there is a referee after all.
        if replica.state().await?.end == end_before {
            return Ok(Instant::now());
        }
        missed = 0;
    }
}

/// Claims a term, and does the referee's jobs until one fails. The term is put in `current`, so
/// that a stopping worker can still write its last checkpoint.
async fn serve_term(
    context: &TermContext,
    current: &mut Option<Term>,
) -> Result<Infallible, BrokerFault> {
    let js = &context.replica.js;
    let subject = journal::ping_subject(js.names());
    let pings = js.nats().subscribe(subject.into()).await?;
    let pinged_at = Cell::new(None);
    let work = async {
        let (term, queued_events) = Term::claim(context).await?;
        let term = &*current.insert(term);
        info!("this worker is the referee");
        context.metrics.is_referee.set(1);
        context.metrics.takeovers.inc();

        let (resumption, new_settings) =
            tokio::try_join!(biased; losses::find(term), announcing::read_setting(term))?;
        let keep_books = async {
            let redone = redo::outputs_since(term, resumption.mark);
            bookkeeping::run(term, resumption.mark, redone).await
        };
        first_to_fail([
            deciding::run(term, resumption.after, &pinged_at).boxed_local(),
            term.until_deposed().boxed_local(),
            game_events::announce(term, queued_events).boxed_local(),
            announcing::heed_new_settings(term, new_settings).boxed_local(),
            ticks::run(term).boxed_local(),
            keep_books.boxed_local(),
            replay::mend_set_aside_games(term).boxed_local(),
            chores::run(term).boxed_local(),
        ])
        .await
    };
    first_to_fail([
        answer(&context.replica, pings, &pinged_at).boxed_local(),
        work.boxed_local(),
    ])
    .await
}

async fn answer(
    replica: &Replica,
    mut pings: Subscription,
    pinged_at: &Cell<Option<Instant>>,
) -> Result<Infallible, BrokerFault> {
    loop {
        if let Some(asker) = pings.next().await?.message.reply {
            pinged_at.set(Some(Instant::now()));
            let is_ready = replica.outputs_redone.is_cancelled();
            let reply = if is_ready { READY } else { REDOING };
            replica.js.nats().publish(asker, None, reply.into()).await?;
        }
    }
}

//! Posts each settled game's transfers to the operator's webhook, at least once.
//!
//! The workers share a durable consumer on the settlements. One is acknowledged once the receiver has
//! accepted all of its posts. Otherwise the broker is asked to offer it again later, and meanwhile
//! the other games go on.
//!
//! A settlement is stored by [`OutputStore::settle`](crate::outbox::OutputStore::settle). It does
//! not hold the transfers, so `posts.rs` works them out from this worker's copy of the game.

mod posts;
mod receiver;

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::consumer::pull::BatchConfig;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::StreamPosition;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::posts::Posts;
pub use self::receiver::{SECRET_VARIABLE, Webhook};
use crate::broker::consumer::CreateConsumer;
use crate::broker::fault::BrokerFault;
use crate::broker::info::ConsumerInfo;
use crate::broker::link::JetStream;
use crate::broker::pulls::{self, Arrival, Pulls};
use crate::broker::{inspect, mark, pull};
use crate::replica::Replica;
use crate::setup::ack_guard::AckGuard;
use crate::setup::layout::{self, PAYMENTS, WEBHOOK};
use crate::telemetry::fleet::WebhookFailure;
use crate::telemetry::metrics::Metrics;

/// How soon a dead worker's settlements go to another. A live worker extends this every
/// `REPORT_EVERY`.
pub const ACK_WAIT: Duration = Duration::from_secs(10);
const REPORT_EVERY: Duration = Duration::from_millis(500);

/// How many games one worker posts at once.
const AT_ONCE: usize = 64;

/// The pause before a game is posted again doubles with each failure, from the first of these.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The pause after trouble with the consumer itself.
const RESTART_AFTER: Duration = Duration::from_secs(2);

/// How long a stopping worker goes on with the games that it has.
const DRAIN: Duration = Duration::from_secs(2);

/// Creates the consumer if it is missing. It starts after what has been acknowledged on `payments`,
/// the consumer that game services pull from. A service may have paid those games without recording
/// the transfers' keys, and would then pay them again.
pub async fn ensure_consumer(
    js: &JetStream,
    ack_wait: Duration,
) -> Result<ConsumerInfo, BrokerFault> {
    let find = |name| inspect::consumer_if_any(js, Stream::Settlements, name);
    if let Some(existing) = find(WEBHOOK).await? {
        return Ok(existing);
    }
    let paid_through = find(PAYMENTS).await?.map_or(0, |it| it.done_through());
    let config = layout::webhook_config(ack_wait, paid_through);
    let mut request =
        CreateConsumer::named(js, Stream::Settlements, WEBHOOK, config).only_if_missing();
    // Another worker may have been quicker.
    let created = request.send(js).await;
    match (find(WEBHOOK).await?, created) {
        (Some(consumer), _) => Ok(consumer),
        (None, created) => Err(created.err().unwrap_or(BrokerFault::ConsumerSilent)),
    }
}

/// Returns after `stop`. No trouble here ends the session, as play must go on.
pub async fn run(
    webhook: &Webhook,
    replica: &Replica,
    ack_guard: &AckGuard,
    metrics: &Metrics,
    stop: &CancellationToken,
) {
    let poster = SettlementPoster {
        webhook,
        replica,
        ack_guard,
        metrics,
        progress: RefCell::default(),
    };
    info!("posting transfers to {webhook}");
    while let Err(fault) = poster.work_until(stop).await {
        warn!("cannot take settlements for the webhook: {fault}");
        if stop
            .run_until_cancelled(sleep(RESTART_AFTER))
            .await
            .is_none()
        {
            return;
        }
    }
}

struct SettlementPoster<'a> {
    webhook: &'a Webhook,
    replica: &'a Replica,
    ack_guard: &'a AckGuard,
    metrics: &'a Metrics,
    /// For each partly posted game, by its settlement's position, how many transfers have been
    /// accepted. A game of a thousand posts might never get through if each failure restarted it.
    progress: RefCell<HashMap<StreamPosition, usize>>,
}

impl SettlementPoster<'_> {
    async fn work_until(&self, stop: &CancellationToken) -> Result<(), BrokerFault> {
        let mut working = FuturesUnordered::new();
        let take_settlements = async {
            let js = &self.replica.js;
            let wanted = BatchConfig {
                batch: AT_ONCE,
                expires: Some(pulls::EXPIRY),
                ..BatchConfig::default()
            };
            let largest = pull::within_limits(&ensure_consumer(js, ACK_WAIT).await?.config, wanted);
            let mut pulls = Pulls::open(js, Stream::Settlements, WEBHOOK, largest).await?;
            loop {
                pulls.top_up(AT_ONCE.saturating_sub(working.len())).await?;
                let arrival = tokio::select! {
                    biased;
                    Some(handled) = working.next() => {
                        handled?;
                        continue;
                    }
                    arrival = pulls.next() => arrival?,
                };
                match arrival {
                    Arrival::Delivery(message, receipt) => {
                        let stored = pull::as_stored(&message, receipt);
                        let ack = message
                            .reply
                            .expect("the receipt was read from this subject");
                        working.push(self.handle(stored, receipt.deliveries, ack));
                    }
                    // Some servers do not answer the pulls of a consumer that has been deleted.
                    Arrival::Silence { unanswered_for } if !unanswered_for.is_zero() => {
                        return Err::<Infallible, _>(BrokerFault::ConsumerSilent);
                    }
                    _ => {}
                }
            }
        };
        let ended = stop.run_until_cancelled(take_settlements).await;
        let _the_rest_comes_again = timeout(DRAIN, working.count()).await;
        // The last acks are only queued so far, and the process may be about to end.
        let _their_games_come_again = timeout(DRAIN, self.replica.js.nats().flush()).await;
        ended.transpose().map(drop)
    }

    /// Posts one settlement's transfers, and then acknowledges it or asks for it again later.
    async fn handle(
        &self,
        stored: Stored,
        deliveries: u64,
        ack: Subject,
    ) -> Result<(), BrokerFault> {
        let reply_to_broker = async |word: String| {
            self.replica
                .js
                .nats()
                .publish(ack.clone(), None, word.into())
                .await
        };
        let keep_reporting = async {
            loop {
                sleep(REPORT_EVERY).await;
                // JetStream's "in progress", which starts `ack_wait` afresh.
                reply_to_broker("+WPI".to_owned()).await?;
            }
        };
        let posted = tokio::select! {
            biased;
            posted = self.post_all(&stored) => posted,
            failed = keep_reporting => return failed,
        };
        let Err(cause) = posted else {
            let is_its_own = |it: &mut WebhookFailure| it.sequence == stored.sequence;
            self.metrics
                .webhook_failure
                .send_modify(|last| drop(last.take_if(is_its_own)));
            self.ack_guard.wait_until_fresh().await;
            return reply_to_broker("+ACK".to_owned()).await;
        };
        let pause = pause_after(deliveries);
        let game = stored.subject.rsplit('.').next().unwrap_or_default();
        let cause = format!("game {game}: {cause}");
        warn!(
            "the webhook has failed for {cause}; trying again in {}s",
            pause.as_secs()
        );
        self.metrics.webhook_failures.inc();
        let sequence = stored.sequence;
        self.metrics
            .webhook_failure
            .send_replace(Some(WebhookFailure { sequence, cause }));
        reply_to_broker(pull::redeliver_after(pause)).await
    }

    async fn post_all(&self, stored: &Stored) -> Result<(), String> {
        let (posts, place) = (Posts::of(self.replica, stored)?, mark::position_of(stored));
        loop {
            let offset = self.progress.borrow().get(&place).copied().unwrap_or(0);
            let post = posts.at(offset).await?;
            self.webhook.post(post.id, post.body).await?;
            self.metrics.webhook_posts.inc();
            let Some(next) = post.next_offset else {
                self.progress.borrow_mut().remove(&place);
                return Ok(());
            };
            self.progress.borrow_mut().insert(place, next);
        }
    }
}

fn pause_after(deliveries: u64) -> Duration {
    let doublings = deliveries.saturating_sub(1).min(16) as u32;
    (SHORTEST_PAUSE * 2_u32.pow(doublings)).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_five_minutes() {
        let pauses = [1, 2, 3, 9, 10, u64::MAX].map(|it| pause_after(it).as_secs());
        assert_eq!(pauses, [1, 2, 4, 256, 300, 300]);
    }
}

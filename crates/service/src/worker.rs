//! What a worker does in one session, all on one thread.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use scoring_client::Stream;
use tokio::task::unconstrained;
use tokio_util::sync::CancellationToken;

use crate::api::{self, Api, LocalApi};
use crate::broker::batching::Batching;
use crate::broker::fault::{BrokerFault, SessionError};
use crate::broker::link::JetStream;
use crate::broker::side::Dialer;
use crate::outbox::Outbox;
use crate::referee::{self, TermContext};
use crate::replica::Replica;
use crate::setup::ack_guard::AckGuard;
use crate::setup::alarm::Alarm;
use crate::setup::installed::Installed;
use crate::setup::provision::{self, CreateOptions};
use crate::setup::{duplicate_window, readers, watch};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::{fleet, vitals};
use crate::webhook::{self, Webhook};
use crate::{books, journal};

/// Hooks through which the `worker` command adds its own work to each session.
pub trait SessionHooks: Send + Sync {
    /// Runs before the streams are set up.
    fn prepare<'a>(
        &'a self,
        js: &'a JetStream,
        dialer: &'a Dialer,
    ) -> LocalBoxFuture<'a, Result<(), SessionError>>;

    /// Runs alongside the worker's own jobs, for as long as the session does.
    fn beside<'a>(
        &'a self,
        replica: &'a Rc<Replica>,
    ) -> LocalBoxFuture<'a, Result<Infallible, BrokerFault>>;
}

impl SessionHooks for () {
    fn prepare<'a>(
        &'a self,
        _: &'a JetStream,
        _: &'a Dialer,
    ) -> LocalBoxFuture<'a, Result<(), SessionError>> {
        std::future::ready(Ok(())).boxed_local()
    }

    fn beside<'a>(
        &'a self,
        _: &'a Rc<Replica>,
    ) -> LocalBoxFuture<'a, Result<Infallible, BrokerFault>> {
        std::future::pending().boxed_local()
    }
}

/// The little that a worker keeps from one session to the next.
pub struct Worker {
    pub stop: CancellationToken,
    pub metrics: Arc<Metrics>,
    pub local_api: LocalApi,
    /// Where the transfers are posted, if anywhere.
    pub webhook: Option<Webhook>,
    alarm: Arc<Alarm>,
    wanted: CreateOptions,
    hooks: Box<dyn SessionHooks>,
    name: String,
    has_worked_before: AtomicBool,
}

impl Worker {
    pub fn new(
        wanted: CreateOptions,
        stop: CancellationToken,
        hooks: Box<dyn SessionHooks>,
    ) -> Self {
        Self {
            stop,
            metrics: Arc::default(),
            local_api: LocalApi::default(),
            webhook: None,
            alarm: Arc::default(),
            wanted,
            hooks,
            name: fleet::own_name(),
            has_worked_before: AtomicBool::new(false),
        }
    }

    /// Runs one session. Returns `Ok` only once the worker has been stopped. `on_working` is called
    /// whenever the outbox's consumer answers, which shows that the session works.
    pub async fn work(
        &self,
        js: JetStream,
        dialer: Dialer,
        on_working: impl Fn(),
    ) -> Result<(), SessionError> {
        let session = async {
            let start = async {
                // Subscribe first, so that a request waits rather than finds no responders.
                let listener = api::ApiListener::open(&dialer).await?;
                Ok::<_, SessionError>((listener, self.set_up(&js, &dialer).await?))
            };
            let Some(started) = self.stop.run_until_cancelled(Box::pin(start)).await else {
                return Ok(());
            };
            let (listener, installed) = started?;
            Ok(Box::pin(self.run(&js, &dialer, listener, &installed, on_working)).await?)
        };
        let ended = tokio::select! {
            biased;
            never = self.metrics.health.keep_pulsing() => match never {},
            // Tokio would pause this task every few dozen messages, to be fair to the connections'
            // tasks. That would cut pages of the log short, and let one group of appends overtake
            // another. Nothing starves, as all of this task's work comes from the connections, so
            // it soon waits for them anyway.
            ended = unconstrained(session) => ended,
        };
        self.metrics.is_referee.set(0);
        ended
    }

    /// Creates what is missing, and checks the rest.
    async fn set_up(&self, js: &JetStream, dialer: &Dialer) -> Result<Installed, SessionError> {
        self.hooks.prepare(js, dialer).await?;
        provision::ensure(js, self.wanted).await?;
        readers::restart_those_ahead(js).await?;
        // Restarting may have recreated the consumer, so read the setup again.
        let installed = provision::ensure(js, self.wanted).await?;
        duplicate_window::shorten(js, &installed).await?;
        if self.webhook.is_some() {
            // Create the consumer early, so that no check reports `payments` as missing. On
            // failure, `webhook::run` tries again and logs the cause.
            let _tried_again = webhook::ensure_consumer(js, webhook::ACK_WAIT).await;
        }
        if !self.has_worked_before.swap(true, Ordering::Relaxed) {
            self.wanted.warn_of_differences(&installed);
        }
        self.metrics.survey(js, &installed).await?;
        Ok(installed)
    }

    /// Starts every loop of a session, and returns when one fails or the worker has stopped.
    async fn run(
        &self,
        js: &JetStream,
        dialer: &Dialer,
        listener: api::ApiListener,
        installed: &Installed,
        on_working: impl Fn(),
    ) -> Result<(), BrokerFault> {
        let (stop, metrics, alarm) = (&self.stop, &self.metrics, &self.alarm);
        let ack_guard = Rc::new(AckGuard::new(alarm.clone()));
        let live = journal::live_subject(js.names());
        let live = js.nats().subscribe(live.into()).await?;
        let outbox_side = dialer.open().await?;
        let batching = Batching::default();
        let open = async {
            let replica = Replica::open(js).await?;
            let outbox = Outbox::open(
                &outbox_side.js,
                dialer,
                &replica,
                installed,
                &batching,
                &ack_guard,
                metrics,
            );
            let outbox = Rc::new(outbox.await?);
            Ok::<_, BrokerFault>((replica, outbox))
        };
        let Some((replica, outbox)) = stop.run_until_cancelled(open).await.transpose()? else {
            return Ok(());
        };
        let api = Api::new(&replica, installed, &batching, metrics);
        let context = TermContext {
            replica: replica.clone(),
            outbox: outbox.clone(),
            dialer: dialer.clone(),
            metrics: metrics.clone(),
        };

        let check_passed = async |began, now: &Installed| {
            ack_guard.renew(began);
            outbox.allow_atomic_batches(now);
            api.log.note_check(now);
            let log_end = now.stream(Stream::Guesses).state.last_seq;
            replica.log_end.update(|end| end.max(log_end));
            // Catch up, in case the live announcement of a batch was lost.
            replica
                .follow_to(now.stream(Stream::Journal).state.last_seq)
                .await?;
            self.survey(&replica, now).await
        };
        let outbox_is_cut_off = async {
            outbox_side.lost.cancelled().await;
            Err(BrokerFault::Disconnected)
        };
        let replicas = installed.stream(Stream::Results).config.num_replicas;
        let probe = books::subject(js.names(), books::PROBES);
        let background = first_to_fail([
            outbox_is_cut_off.boxed_local(),
            batching.find_out(js, &probe).map(Ok).boxed_local(),
            replica.follow(live, || alarm.ring()).boxed_local(),
            api.log
                .run(
                    |token| replica.awaits(token),
                    |outcome| replica.note_appended(outcome),
                )
                .map(Ok)
                .boxed_local(),
            replica.bound_memory().boxed_local(),
            watch::until_changed(js, installed, alarm, check_passed).boxed_local(),
            alarm.ring_on_news(js).boxed_local(),
            fleet::answer(js, &self.name, metrics).boxed_local(),
            vitals::keep_looking(js, replicas, metrics, alarm)
                .map(Ok)
                .boxed_local(),
            self.hooks.beside(&replica),
        ]);

        // A stopping worker takes no more requests. It stays the referee until it has answered
        // those in hand, as there may be no other worker to decide them.
        let has_answered = CancellationToken::new();
        let serve = async {
            let served = api::serve(&api, listener, &self.local_api, dialer, stop, alarm).await;
            has_answered.cancel();
            served
        };
        let is_drained = CancellationToken::new();
        let store = async {
            let stored = outbox.run(stop, on_working).await;
            is_drained.cancel();
            stored
        };
        let post = async {
            if let Some(webhook) = &self.webhook {
                webhook::run(webhook, &replica, &ack_guard, metrics, stop).await;
            }
            Ok(())
        };
        let jobs = FuturesUnordered::from_iter([
            post.boxed_local(),
            serve.boxed_local(),
            referee::stand_by(&context, &has_answered, &is_drained).boxed_local(),
            store.boxed_local(),
            background.map(|Err(fault)| Err(fault)).boxed_local(),
        ]);
        // All but the background end once the worker is stopped.
        let foreground = jobs.len() - 1;
        let mut endings = jobs.take(foreground);
        while let Some(ended) = endings.next().await {
            ended?;
        }
        Ok(())
    }

    async fn survey(&self, replica: &Replica, installed: &Installed) -> Result<(), BrokerFault> {
        let state = replica.state().await?;
        let now = replica.js.nats().now().into();
        self.metrics.show_roster(state.games.roster(), now);
        self.metrics.show_losses(&state.base.checkpoint.losses);
        drop(state);
        self.metrics.survey(&replica.js, installed).await
    }
}

/// Runs jobs concurrently until one of them fails, and returns its fault.
pub(crate) async fn first_to_fail<const N: usize>(
    jobs: [LocalBoxFuture<'_, Result<Infallible, BrokerFault>>; N],
) -> Result<Infallible, BrokerFault> {
    let first = FuturesUnordered::from_iter(jobs).next().await;
    first.expect("there is at least one job")
}

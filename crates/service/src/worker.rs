//! What a worker does on each of its two connections, for as long as that connection lasts.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use scoring_client::Stream;
use tokio_util::sync::CancellationToken;

use crate::broker::fault::SessionError;
use crate::broker::link::JetStream;
use crate::broker::micro::Endpoints;
use crate::setup::installed::Installed;
use crate::pipeline::Pipeline;
use crate::proof::{losses, rejections};
use crate::service::endpoints;
use crate::setup::alarm::Alarm;
use crate::setup::provision::{self, Wanted};
use crate::setup::{duplicate_window, watch};
use crate::status::{relay, vitals};
use crate::telemetry::fleet;
use crate::telemetry::health::Role;
use crate::telemetry::metrics::Metrics;

/// The little that a worker keeps from one session to the next.
pub struct Roles {
    pub stop: CancellationToken,
    pub metrics: Arc<Metrics>,
    alarm: Arc<Alarm>,
    wanted: Wanted,
    name: String,
    has_scored_before: AtomicBool,
}

impl Roles {
    pub fn new(wanted: Wanted, stop: CancellationToken) -> Self {
        Self {
            stop,
            metrics: Arc::default(),
            alarm: Arc::default(),
            wanted,
            name: fleet::own_name(),
            has_scored_before: AtomicBool::new(false),
        }
    }

    /// One session of a role. It returns `Ok` only once the worker has been stopped. `on_working`
    /// is called when the session has got as far as doing its job.
    pub async fn work(
        &self,
        role: Role,
        js: JetStream,
        on_working: impl Fn(),
    ) -> Result<(), SessionError> {
        match role {
            Role::Pipeline => self.score(js, on_working).await,
            Role::Games => self.serve(js, on_working).await,
        }
    }

    async fn score(&self, js: JetStream, on_working: impl Fn()) -> Result<(), SessionError> {
        let Some(installed) = self.set_up_unless_stopped(&js).await? else {
            return Ok(());
        };
        duplicate_window::shorten(&js, &installed).await?;
        let is_resumed = self.has_scored_before.swap(true, Ordering::Relaxed);
        if !is_resumed {
            self.wanted.warn_of_differences(&installed);
        }
        self.metrics.survey(&js, &installed).await?;
        let reading = self.stop.run_until_cancelled(rejections::so_far(&js));
        let Some(maybe_rejected) = reading.await.transpose()? else {
            return Ok(());
        };
        let (alarm, metrics) = (self.alarm.clone(), self.metrics.clone());
        let pipeline = Pipeline::new(js, installed, is_resumed, maybe_rejected, alarm, metrics);
        Ok(pipeline.run(&self.stop, on_working).await?)
    }

    async fn serve(&self, js: JetStream, on_working: impl Fn()) -> Result<(), SessionError> {
        // This comes first, so that a request waits for the set-up rather than finds no responders.
        let endpoints = Endpoints::subscribe(&js).await?;
        let Some(installed) = self.set_up_unless_stopped(&js).await? else {
            return Ok(());
        };
        on_working();
        let (metrics, alarm) = (&*self.metrics, &*self.alarm);
        let _serving = metrics.health.serving();
        let activity = RefCell::new(installed.activity());
        let streams_changed = watch::until_changed(&js, &installed, alarm, async |_, now| {
            activity.replace(now.activity());
            Ok(())
        });
        let replicas = installed.stream(Stream::Results).config.num_replicas;
        tokio::select! {
            biased;
            Err(fault) = streams_changed => Err(fault.into()),
            Err(fault) = fleet::answer(&js, &self.name, metrics) => Err(fault.into()),
            Err(fault) = relay::answer(&js) => Err(fault.into()),
            Err(fault) = alarm.ring_on_news(&js) => Err(fault.into()),
            never = metrics.health.keep_pulsing(Role::Games) => match never {},
            never = vitals::keep_looking(&js, replicas, metrics, alarm) => match never {},
            () = endpoints::serve(&js, endpoints, &self.stop, metrics, &activity, alarm) => Ok(()),
        }
    }

    /// Creates what is missing, and deals with any power loss since the last session.
    async fn set_up_unless_stopped(
        &self,
        js: &JetStream,
    ) -> Result<Option<Installed>, SessionError> {
        let set_up = async {
            let installed = provision::ensure(js, self.wanted).await?;
            losses::before_session(js).await?;
            Ok(installed)
        };
        self.stop.run_until_cancelled(set_up).await.transpose()
    }
}

//! One step of `worker init`: what is to happen to one stream, to one consumer, or to archiving.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Context;
use scoring_client::Stream;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::{provision, replicas};
use crate::broker::config::{ConsumerConfig, Period, StreamConfig};
use crate::broker::consumer::CreateConsumer;
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::link::JetStream;
use crate::chores::settings::{self, ArchiveAfter};

#[derive(Serialize)]
pub struct InitStep {
    pub name: String,
    pub action: Action,
    /// Each setting's name, its old value and its new one.
    pub changes: Vec<(String, Value, Value)>,
    /// Whether it creates a stream that may have fewer replicas, if the cluster is too small.
    #[serde(skip)]
    pub has_default_replicas: bool,
    #[serde(skip)]
    request: StepRequest,
}

enum StepRequest {
    Stream(Stream, StreamConfig),
    Consumer(Box<CreateConsumer>, Before<ConsumerConfig>),
    Archiving(ArchiveAfter),
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Keep,
}

/// The settings that a step starts from.
#[derive(Clone)]
pub enum Before<C> {
    Existing(C),
    /// What it would be created with if no flag were given.
    Missing(C),
}

impl<C: Serialize> Before<C> {
    pub fn config(&self) -> &C {
        match self {
            Self::Existing(config) | Self::Missing(config) => config,
        }
    }

    fn compare_with(&self, after: &C) -> (Action, Vec<(String, Value, Value)>) {
        let (old, new) = (json!(self.config()), json!(after));
        let mut changes = Vec::new();
        // Go through the keys of both, as a removed setting is only in the old config.
        let both = [&old, &new].into_iter().filter_map(Value::as_object);
        for setting in BTreeSet::from_iter(both.flat_map(Map::keys)) {
            if old[setting] != new[setting] {
                changes.push((setting.clone(), old[setting].clone(), new[setting].clone()));
            }
        }
        let action = match self {
            Self::Missing(_) => Action::Create,
            Self::Existing(_) if changes.is_empty() => Action::Keep,
            Self::Existing(_) => Action::Update,
        };
        (action, changes)
    }
}

impl InitStep {
    pub fn stream(stream: Stream, before: &Before<StreamConfig>, after: &StreamConfig) -> Self {
        let (action, changes) = before.compare_with(after);
        Self {
            name: after.name.clone(),
            action,
            changes,
            has_default_replicas: false,
            request: StepRequest::Stream(stream, after.clone()),
        }
    }

    pub fn consumer(
        js: &JetStream,
        stream: Stream,
        name: &str,
        before: Before<ConsumerConfig>,
        after: &ConsumerConfig,
    ) -> Self {
        let (action, changes) = before.compare_with(after);
        let request = CreateConsumer::named(js, stream, name, after.clone());
        Self {
            name: name.to_owned(),
            action,
            changes,
            has_default_replicas: false,
            request: StepRequest::Consumer(Box::new(request), before),
        }
    }

    pub fn archiving(before: ArchiveAfter, after: ArchiveAfter) -> Self {
        let setting = |ArchiveAfter(after)| json!({"archive_after": after.map(Period::of)});
        let (action, changes) = Before::Existing(setting(before)).compare_with(&setting(after));
        Self {
            name: "archiving".to_owned(),
            action,
            changes,
            has_default_replicas: false,
            request: StepRequest::Archiving(after),
        }
    }

    /// How many replicas a stream is created with, where the operator has not said.
    pub fn default_replicas(&self) -> Option<u8> {
        match &self.request {
            StepRequest::Stream(_, config) if self.has_default_replicas => {
                Some(config.num_replicas)
            }
            _ => None,
        }
    }

    fn stream_with_default_replicas(&mut self) -> Option<(Stream, &mut StreamConfig)> {
        match &mut self.request {
            StepRequest::Stream(stream, config) if self.has_default_replicas => {
                Some((*stream, config))
            }
            _ => None,
        }
    }

    async fn take(&mut self, js: &JetStream) -> Result<(), BrokerFault> {
        match &mut self.request {
            _ if self.action == Action::Keep => {}
            StepRequest::Stream(stream, config) => {
                let operation = match self.action {
                    Action::Create => "STREAM.CREATE",
                    Action::Update | Action::Keep => "STREAM.UPDATE",
                };
                let subject = js.api_subject(operation, *stream, "");
                js.call::<IgnoredAny>(subject, config).await?;
            }
            StepRequest::Consumer(request, before) => {
                request.send(js).await?;
                // The server may have allowed less than was planned.
                (self.action, self.changes) = before.compare_with(&request.config);
            }
            StepRequest::Archiving(after) => settings::save(js, *after).await?,
        }
        Ok(())
    }
}

/// Takes the steps in order, and fails unless workers would accept what is then installed. Steps
/// are not undone, so an error says which of them were taken before it.
pub async fn take_all(js: &JetStream, steps: &mut [InitStep]) -> anyhow::Result<()> {
    let mut streams: Vec<_> = (steps.iter_mut())
        .filter_map(InitStep::stream_with_default_replicas)
        .collect();
    // This finds out how many replicas the cluster accepts. The first stream's own step then
    // repeats the creation, which changes nothing.
    let create_first = async || {
        let created = replicas::create_first(js, &mut streams).await;
        created.map_err(provision::classify)
    };
    let created = provision::patiently(create_first).await;
    created.context("cannot create the streams")?;

    let mut changed = Vec::new();
    for step in steps {
        let take = async || step.take(js).await.map_err(provision::classify);
        let taken = provision::patiently(take).await;
        let InitStep { name, action, .. } = &*step;
        taken.with_context(|| match changed[..] {
            [] => format!("cannot {action} {name}"),
            _ => format!("changed {changed:?}, but cannot {action} {name}"),
        })?;
        if *action != Action::Keep {
            changed.push(name);
        }
    }
    let check = async || {
        let installed = inspect::installed(js).await?;
        Ok(installed.check(js.names(), &js.nats().server_version())?)
    };
    provision::patiently(check).await
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

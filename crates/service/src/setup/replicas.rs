//! Chooses how many replicas a new namespace gets, where the operator has not said.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::fit::{self, Planned};
use super::safety;
use crate::broker::allowance::Account;
use crate::broker::config::StreamConfig;
use crate::broker::fault::BrokerFault;
use crate::broker::info::StreamInfo;
use crate::broker::link::JetStream;
use crate::broker::{account, host, inspect};

/// The fewest with which a stream goes on working when one server is lost.
const CLUSTER_REPLICAS: u8 = 3;

/// A cluster of two looks the same as a cluster of three whose last server is still starting.
const WAIT_FOR_THIRD_SERVER: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(500);

/// Three on a cluster that can keep them safely, if the account has room. Otherwise one, or the
/// least that the account has a tier for. This changes nothing on the servers.
///
/// `planned` has every stream. The replicas that it gives them do not matter.
pub async fn default(
    js: &JetStream,
    account: &Account,
    planned: &[Planned],
) -> Result<u8, BrokerFault> {
    let fewest = account.fewest_replicas();
    let is_behind_leaf = host::is_behind_leaf(js);
    let may_be_cluster = is_behind_leaf || account::is_clustered(js);
    // Behind a leaf node, only the account's info tells the hub's version.
    let knows_version = !is_behind_leaf || account.is_known();
    if fewest >= CLUSTER_REPLICAS || !may_be_cluster || !knows_version {
        return Ok(fewest);
    }
    let version = host::expected_version(js, account);
    if let Err(too_old) = safety::check_server(&version, CLUSTER_REPLICAS) {
        warn!("not taking {CLUSTER_REPLICAS} replicas: {too_old}");
        return Ok(fewest);
    }

    let mut replicated = planned.to_vec();
    for each in &mut replicated {
        each.config.num_replicas = CLUSTER_REPLICAS;
    }
    if let Err(refusal) = fit::streams(account, &mut replicated) {
        warn!("not taking {CLUSTER_REPLICAS} replicas, which would be {refusal}");
        return Ok(fewest);
    }
    let is_cluster = is_jetstream_clustered(js, &replicated[Stream::Books as usize]).await?;
    Ok(if is_cluster { CLUSTER_REPLICAS } else { fewest })
}

/// Whether JetStream itself is clustered. The connection does not tell: a leaf node says nothing of
/// its hub, and calls itself a cluster when it is alone.
///
/// So this asks for a stream on servers that do not exist. A single server refuses the replicas,
/// and a cluster refuses the placement.
async fn is_jetstream_clustered(js: &JetStream, planned: &Planned) -> Result<bool, BrokerFault> {
    let mut config = planned.config.clone();
    let nowhere = json!({"tags": ["no-server-has-this-tag"]});
    config.other.insert("placement".to_owned(), nowhere);
    match create(js, planned.stream, &config).await {
        Ok(()) => Ok(true),
        Err(fault) if fault.is(ErrorCode::CLUSTER_NO_PEERS) => Ok(true),
        Err(fault) if fault.is(ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED) => Ok(false),
        // The account has no tier for them, which a user who may not ask learns only now.
        Err(fault) if fault.is(ErrorCode::NO_LIMITS) => Ok(false),
        Err(fault) => Ok(created_meanwhile(js, planned.stream, fault)
            .await?
            .is_on_a_cluster()),
    }
}

/// Creates the first of a namespace's `streams`, which were planned with the [`default`] replicas.
/// If the cluster is too small for those, every config is lowered to the replicas that it accepted.
pub async fn create_first(
    js: &JetStream,
    streams: &mut [(Stream, &mut StreamConfig)],
) -> Result<(), BrokerFault> {
    let Some((stream, first)) = streams.first() else {
        return Ok(());
    };
    if first.num_replicas != CLUSTER_REPLICAS {
        return Ok(());
    }
    let replicas = create_with_most_replicas(js, *stream, (**first).clone()).await?;
    if replicas < CLUSTER_REPLICAS {
        warn!(
            "the cluster has no place for {CLUSTER_REPLICAS} replicas, so the streams get {replicas}; \
             once it has three servers, run `worker init --replicas {CLUSTER_REPLICAS}`"
        );
    }
    for (_, config) in streams {
        config.num_replicas = replicas;
    }
    Ok(())
}

/// Returns how many replicas the stream has.
async fn create_with_most_replicas(
    js: &JetStream,
    stream: Stream,
    mut config: StreamConfig,
) -> Result<u8, BrokerFault> {
    let deadline = Instant::now() + WAIT_FOR_THIRD_SERVER;
    loop {
        let Err(fault) = create(js, stream, &config).await else {
            return Ok(config.num_replicas);
        };
        let has_no_place = fault.is(ErrorCode::CLUSTER_NO_PEERS) || fault.is(ErrorCode::NO_LIMITS);
        if !has_no_place || config.num_replicas == 1 {
            return Ok(created_meanwhile(js, stream, fault)
                .await?
                .config
                .num_replicas);
        }
        if Instant::now() < deadline {
            sleep(PAUSE).await;
        } else {
            config.num_replicas -= 1;
        }
    }
}

/// The stream, if its creation met a `refusal` because another worker was first.
async fn created_meanwhile(
    js: &JetStream,
    stream: Stream,
    refusal: BrokerFault,
) -> Result<StreamInfo, BrokerFault> {
    match inspect::stream(js, stream).await {
        Err(fault) if fault.is_not_set_up() => Err(refusal),
        answer => answer,
    }
}

/// Sends one request to create a stream.
pub(super) async fn create(
    js: &JetStream,
    stream: Stream,
    config: &StreamConfig,
) -> Result<(), BrokerFault> {
    let subject = js.api_subject("STREAM.CREATE", stream, "");
    js.call::<IgnoredAny>(subject, config).await?;
    Ok(())
}

//! Asks about all of an account's streams at once.

use async_nats::Subject;
use scoring_client::Stream;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tracing::debug;

use super::allowance::Account;
use super::config::StreamConfig;
use super::fault::BrokerFault;
use super::link::{JetStream, Link};

pub async fn info(js: &JetStream) -> Result<Account, BrokerFault> {
    Ok(js.call(api_subject(js, "INFO"), &json!({})).await?)
}

/// Like [`info`], plus the storage that existing streams reserve, which decides whether new streams
/// fit. A user who may not ask gets an account with no limits.
pub async fn limits(js: &JetStream) -> Result<Account, BrokerFault> {
    let Some(mut account) = unless_denied(info(js).await)? else {
        return Ok(Account::default());
    };
    if account.limit_counts_every_replica()
        && let Some(streams) = unless_denied(stream_configs(js).await)?
    {
        account.count_reservations(&streams);
    }
    Ok(account)
}

fn unless_denied<T>(answer: Result<T, BrokerFault>) -> Result<Option<T>, BrokerFault> {
    match answer {
        Err(fault) if fault.is_denial() => {
            debug!("going on without all of the account's limits: {fault}");
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

/// The namespace's streams that exist, or only those that store `subject`. Unlike a stream's info,
/// this also knows of a stream that has no leader.
pub async fn streams(js: &JetStream, subject: Option<&str>) -> Result<Vec<Stream>, BrokerFault> {
    let names = stream_names(js, subject).await?;
    let exists = |stream: &Stream| names.iter().any(|name| name == js.names().stream(*stream));
    Ok(Stream::ALL.iter().copied().filter(exists).collect())
}

/// All of the account's streams, or only those with a subject that overlaps `subject`.
pub async fn stream_names(
    js: &JetStream,
    subject: Option<&str>,
) -> Result<Vec<String>, BrokerFault> {
    list_all(js, "STREAM.NAMES", subject).await
}

/// The part of a stream's info that has its settings.
#[derive(Deserialize)]
struct ConfigOnly {
    config: StreamConfig,
}

/// The settings of any of the account's streams.
pub async fn stream_config(js: &JetStream, name: &str) -> Result<StreamConfig, BrokerFault> {
    let subject = api_subject(js, &format!("STREAM.INFO.{name}"));
    Ok(js.call::<ConfigOnly>(subject, &json!({})).await?.config)
}

async fn stream_configs(js: &JetStream) -> Result<Vec<StreamConfig>, BrokerFault> {
    let streams: Vec<ConfigOnly> = list_all(js, "STREAM.LIST", None).await?;
    Ok(streams.into_iter().map(|stream| stream.config).collect())
}

async fn list_all<T: DeserializeOwned>(
    js: &JetStream,
    operation: &str,
    subject: Option<&str>,
) -> Result<Vec<T>, BrokerFault> {
    #[derive(Deserialize)]
    struct StreamPage<T> {
        total: usize,
        streams: Option<Vec<T>>,
    }

    let mut all = Vec::new();
    loop {
        let request = json!({"offset": all.len(), "subject": subject.unwrap_or_default()});
        let page: StreamPage<T> = js.call(api_subject(js, operation), &request).await?;
        let more = page.streams.unwrap_or_default();
        let was_empty = more.is_empty();
        all.extend(more);
        if was_empty || all.len() >= page.total {
            return Ok(all);
        }
    }
}

/// Whether the server at the other end of the connection is one of a cluster.
pub fn is_clustered(js: &JetStream) -> bool {
    match js.nats() {
        Link::Nats(nats) => nats.server_info().cluster.is_some(),
        #[cfg(test)]
        Link::Simulated(_) => false,
    }
}

/// The subject of an API operation that names no stream.
fn api_subject(js: &JetStream, operation: &str) -> Subject {
    let on_a_stream = js.api_subject(operation, Stream::Guesses, "");
    let (subject, _stream) = on_a_stream.rsplit_once('.').unwrap_or_default();
    subject.into()
}

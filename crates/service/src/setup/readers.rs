//! Keeps a durable consumer from passing over what is stored after a power loss.
//!
//! A consumer remembers a sequence. If its stream goes back to before that, the next messages get
//! sequences that the consumer takes for done, and a game is settled and never paid.

use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use tracing::warn;

use crate::broker::fault::{BrokerFault, absent_on};
use crate::broker::info::ConsumerInfo;
use crate::broker::link::JetStream;
use crate::broker::version::Version;
use crate::broker::{consumer, host, inspect};

/// From this version on, a server winds such a consumer back by itself when it starts.
const FIRST_TO_REWIND_CONSUMERS: Version = Version(2, 14, 0);

/// Restarts each durable consumer that is beyond the end of its stream. Call this before storing
/// anything: once the stream has grown again, such a consumer looks normal.
pub async fn restart_those_ahead(js: &JetStream) -> Result<(), BrokerFault> {
    // A worker may lack the rights for other people's consumers, and must still run.
    let check = async |stream| {
        if let Err(fault) = check_stream(js, stream).await {
            let name = js.names().stream(stream);
            warn!("after a power loss, a consumer of {name} may pass over messages: {fault}");
        }
    };
    tokio::join!(check(Stream::Settlements), check(Stream::Results));

    let workers = absent_on(ErrorCode::CONSUMER_NOT_FOUND, inspect::consumer(js).await)?;
    restart_if_ahead(js, Stream::Journal, Vec::from_iter(workers)).await
}

async fn check_stream(js: &JetStream, stream: Stream) -> Result<(), BrokerFault> {
    if Version::read(&host::version(js, stream).await?) >= FIRST_TO_REWIND_CONSUMERS {
        return Ok(());
    }
    let durables = inspect::durable_consumers(js, stream).await?;
    restart_if_ahead(js, stream, durables).await
}

async fn restart_if_ahead(
    js: &JetStream,
    stream: Stream,
    durables: Vec<ConsumerInfo>,
) -> Result<(), BrokerFault> {
    // Read the stream's end after the consumers, so that one that is merely up to date is not
    // beyond it.
    let position = inspect::position(js, stream).await?;
    for info in durables {
        if info.delivered.stream_seq > position {
            let name = &info.config.durable_name;
            warn!("consumer {name} is beyond the end of its stream, and will get all of it again");
            consumer::restart(js, stream, info.config).await?;
        }
    }
    Ok(())
}

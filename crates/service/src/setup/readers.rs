//! Keeps a consumer such as `payments` from passing over what is stored after a power loss.
//!
//! A consumer remembers a sequence. If its stream goes back to before that, the next messages get
//! sequences that the consumer takes for done, and a game is settled and never paid.

use scoring_client::Stream;
use tracing::warn;

use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::broker::{consumer, host, inspect};
use crate::broker::version::Version;

/// From this version on, a server winds such a consumer back by itself when it starts.
const WINDS_BACK_ITSELF: Version = Version(2, 14, 0);

/// Starts afresh each durable consumer that is beyond the end of its stream. That shows only until
/// the stream has grown again, so this must come before anything is stored.
///
/// A fault is only logged, as a worker may lack the rights for this and must still run.
pub async fn restart_those_ahead(js: &JetStream) {
    let check = async |stream| {
        if let Err(fault) = check_stream(js, stream).await {
            let name = js.names().stream(stream);
            warn!("after a power loss, a consumer of {name} may pass over messages: {fault}");
        }
    };
    tokio::join!(check(Stream::Settlements), check(Stream::Results));
}

async fn check_stream(js: &JetStream, stream: Stream) -> Result<(), Fault> {
    if Version::read(&host::version(js, stream).await?) >= WINDS_BACK_ITSELF {
        return Ok(());
    }
    let durables = inspect::durable_consumers(js, stream).await?;
    // This is read second, so a consumer that has merely kept up is not beyond it.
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

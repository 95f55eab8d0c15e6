//! Notices somebody else's stream on the API's subjects.
//!
//! A stream confirms each message that it stores. It does that sooner than a worker can answer, so
//! the caller takes the confirmation for the reply.

use crate::broker::account;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

/// What to tell an operator about each such stream.
pub async fn find(js: &JetStream) -> Result<Vec<String>, BrokerFault> {
    let api = js.names().api(">");
    let mut found = Vec::new();
    for name in account::stream_names(js, Some(&api)).await? {
        // A stream with `no_ack` never answers. If its settings cannot be read, assume that it does.
        let config = account::stream_config(js, &name).await;
        if !config.is_ok_and(|config| config.no_ack) {
            found.push(format!(
                "stream {name} has a subject that overlaps {api}, so it answers requests before \
                 the workers do, and stores their secrets; take that subject out with \
                 `nats stream edit {name} --subjects` and purge the stream, or delete it"
            ));
        }
    }
    Ok(found)
}

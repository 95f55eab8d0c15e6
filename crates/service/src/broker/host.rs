//! Distinguishes the server that hosts the streams from the one that the client is connected to.
//!
//! Behind a leaf node these differ, and the connection's version and `max_payload` are the leaf's.

use scoring_client::Stream;

use super::allowance::Account;
use super::fault::BrokerFault;
use super::inspect;
use super::link::{JetStream, Link};

/// Whether JetStream's answers may have to cross a leaf node's link. No server says so outright.
/// But one that has no JetStream, or has another domain's, is not the one that answers.
pub fn is_behind_leaf(js: &JetStream) -> bool {
    match js.nats() {
        Link::Nats(nats) => {
            let server = nats.server_info();
            let is_foreign = |domain| server.domain.as_deref() != Some(domain);
            !server.jetstream || js.domain().is_some_and(is_foreign)
        }
        #[cfg(test)]
        Link::Simulated(_) => false,
    }
}

/// The version of the server that leads a stream.
pub async fn version(js: &JetStream, of: Stream) -> Result<String, BrokerFault> {
    let info = inspect::stream(js, of).await?;
    Ok(info.host_version(&js.nats().server_version()))
}

/// The version of the server that a new stream would be on, as far as that can be known before.
pub fn expected_version(js: &JetStream, account: &Account) -> String {
    if is_behind_leaf(js) {
        account.host_series().to_owned()
    } else {
        js.nats().server_version()
    }
}

/// The largest message that can be stored so that a get can read it again. A get's answer is in
/// base64, and a leaf node breaks its link over one that is larger than its `max_payload`.
pub fn largest_readable(js: &JetStream) -> usize {
    let max_payload = js.nats().max_payload();
    if is_behind_leaf(js) {
        max_payload / 2
    } else {
        max_payload
    }
}

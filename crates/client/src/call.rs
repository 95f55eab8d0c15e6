//! One request to the workers' API.

use std::time::Duration;

use async_nats::{RequestErrorKind, Subject};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::jetstream::{Fault, JetStream};
use crate::{Error, ErrorReply, to_json};

pub(crate) async fn ask<T: DeserializeOwned>(
    js: &JetStream,
    endpoint: &str,
    body: &impl Serialize,
    timeout: Duration,
) -> Result<T, Error> {
    let subject = Subject::from(js.names().api(endpoint));
    let request = async_nats::Request::new()
        .payload(to_json(body))
        .timeout(Some(timeout));
    let reply = js
        .nats()
        .send_request(subject.clone(), request)
        .await
        .map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => Error::NoWorker,
            kind => Fault::Request {
                subject: subject.clone(),
                kind,
            }
            .into(),
        })?;
    if let Ok(ErrorReply { error }) = serde_json::from_slice(&reply.payload) {
        return Err(Error::Api(error));
    }
    Ok(serde_json::from_slice(&reply.payload).map_err(|_| Fault::UnexpectedAnswer { subject })?)
}

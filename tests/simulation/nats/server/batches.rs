//! Atomic batches: their messages wait here until the commit.

use std::collections::BTreeMap;

use async_nats::Message;
use async_nats::jetstream::ErrorCode;
use bytes::Bytes;

use crate::simulation::nats::messages::refusal;

const DISABLED: ErrorCode = ErrorCode(10174);
const INCOMPLETE: ErrorCode = ErrorCode(10176);

#[derive(Default)]
pub struct Batches(BTreeMap<String, Vec<Message>>);

impl Batches {
    /// Returns the writes that are to be stored together now, or else the answer to this one.
    pub fn take(&mut self, write: &Message, is_allowed: bool) -> Result<Vec<Message>, Bytes> {
        let Some(id) = header(write, "Nats-Batch-Id") else {
            return Ok(vec![write.clone()]);
        };
        if !is_allowed {
            return Err(refusal(DISABLED, "atomic publish is disabled"));
        }
        let mut batch = self.0.remove(id).unwrap_or_default();
        if header(write, "Nats-Batch-Sequence") != Some(&(batch.len() + 1).to_string()) {
            return Err(refusal(INCOMPLETE, "atomic publish batch is incomplete"));
        }
        if header(write, "Nats-Batch-Commit").is_some() {
            batch.push(write.clone());
            return Ok(batch);
        }
        batch.push(Message {
            reply: None,
            ..write.clone()
        });
        self.0.insert(id.to_owned(), batch);
        Err(Bytes::new())
    }
}

/// What the confirmation of a commit has more than that of any write.
pub fn confirmation_fields(write: &Message) -> Option<String> {
    header(write, "Nats-Batch-Commit")?;
    let id = header(write, "Nats-Batch-Id")?;
    let count = header(write, "Nats-Batch-Sequence")?;
    Some(format!(r#","batch":"{id}","count":{count}"#))
}

fn header<'a>(write: &'a Message, name: &str) -> Option<&'a str> {
    Some(write.headers.as_ref()?.get(name)?.as_str())
}

//! The settings of the chores, which `worker init` stores in the books.

use async_nats::HeaderMap;
use scoring_client::{Namespace, Stream, to_json};
use serde::{Deserialize, Serialize};

use crate::books;
use crate::broker::checked_read;
use crate::broker::config::Period;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// How long a settled game keeps its subjects by id. If it is not set, for ever.
    pub archive_after: Period,
}

pub(super) fn subject(names: &Namespace) -> String {
    books::subject(names, "settings")
}

/// Settings that cannot be parsed are the defaults, which remove nothing.
pub async fn load(js: &JetStream) -> Result<Settings, Fault> {
    let stored = checked_read::last(js, Stream::Books, &subject(js.names())).await?;
    Ok(stored.and_then(|it| it.json().ok()).unwrap_or_default())
}

/// The earlier settings are kept.
pub async fn save(js: &JetStream, settings: &Settings) -> Result<(), Fault> {
    let (subject, body) = (subject(js.names()).into(), to_json(settings));
    js.publish(Stream::Books, subject, HeaderMap::new(), body)
        .await?;
    Ok(())
}

pub(super) async fn has_ever_archived(js: &JetStream) -> Result<bool, Fault> {
    let subject = subject(js.names());
    let mut after = 0;
    while let Some(stored) = checked_read::next(js, Stream::Books, &subject, after).await? {
        if stored
            .json()
            .is_ok_and(|it: Settings| it.archive_after.is_set())
        {
            return Ok(true);
        }
        after = stored.sequence;
    }
    Ok(false)
}

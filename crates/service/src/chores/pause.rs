//! Lets a long backup keep the chores from removing what it has yet to copy.
//!
//! The backup stores a note in the books again and again, and each pauses the chores for a while. So
//! a backup that dies holds nothing up.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use scoring_client::{Namespace, Stream};
use time::OffsetDateTime;
use tokio::time::sleep;
use tracing::warn;

use super::on_disk_after;
use crate::books;
use crate::broker::checked_read;
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;

fn subject(names: &Namespace) -> String {
    books::subject(names, "backup")
}

/// For how long one note pauses the chores.
fn length() -> Duration {
    on_disk_after() / 2
}

/// Keeps the chores paused until this future is dropped. Meanwhile nothing is removed because of a
/// checkpoint that is written from now on.
pub async fn keep_up(js: &JetStream) -> Infallible {
    // A new checkpoint allows no removal until it is on disk, so a short backup writes no note.
    sleep(length()).await;
    loop {
        let subject = subject(js.names()).into();
        let stored = js.publish(Stream::Books, subject, HeaderMap::new(), Bytes::new());
        if let Err(fault) = stored.await {
            warn!("cannot ask the workers to remove nothing meanwhile: {fault}");
        }
        sleep(length() / 4).await;
    }
}

/// When the last pause ends, or ended.
pub(super) async fn until(js: &JetStream) -> Result<Option<OffsetDateTime>, BrokerFault> {
    let note = checked_read::last(js, Stream::Books, &subject(js.names())).await?;
    Ok(note.map(|note| note.time + length()))
}

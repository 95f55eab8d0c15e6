//! Notices a single server that was restarted as one of a cluster, with its streams still on disk.
//!
//! The cluster does not know those streams, and says that there are none. Creating them again gives
//! one replica the old messages and the others nothing, so what is read depends on who leads.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::sleep;

use crate::broker::account;
use crate::broker::link::JetStream;

/// Servers tell each other what they store every second or two, so streams that were just deleted
/// look like leftovers for a moment.
const CHECKS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(500);

/// Fails if the account uses storage but has no streams. Leftovers go unnoticed in an account that
/// has other streams.
pub async fn refuse_any(js: &JetStream) -> Result<()> {
    if !account::is_clustered(js) {
        return Ok(());
    }
    for _ in 0..CHECKS {
        match account::info(js).await.map(|account| account.whole) {
            Ok(usage) if usage.streams == 0 && usage.storage > 0 => sleep(PAUSE).await,
            // A user who may not ask can still set up.
            _ => return Ok(()),
        }
    }
    bail!(
        "refused: a server has streams from before it joined this cluster, which would split the \
         data; stop it now, as it will soon delete them, start it alone, and move with \
         `worker backup` and `worker restore --replicas 3 --resume` to servers with empty stores"
    )
}

//! A side connection: an extra one, for deliveries that may break it.
//!
//! async-nats drops a connection when it is delivered a message with an odd header or subject, and
//! anybody may have published a guess or a request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::fault::BrokerFault;
use super::link::JetStream;
use super::pull::{Pulled, Puller};

/// A consumer that says nothing for this long is given up.
const SILENCE: Duration = Duration::from_secs(3);

/// How to reach the same broker again, as the same user.
pub trait Dial: Send + Sync {
    fn open(&self) -> BoxFuture<'_, Result<SideConnection, BrokerFault>>;
}

pub type Dialer = Arc<dyn Dial>;

/// It never reconnects, and closes once its last clone and subscription are dropped.
#[derive(Clone)]
pub struct SideConnection {
    pub js: JetStream,
    /// Cancelled when the connection breaks.
    pub lost: CancellationToken,
}

impl SideConnection {
    pub fn is_lost(&self) -> bool {
        self.lost.is_cancelled()
    }

    /// What a puller on this connection gets next, unless the connection breaks or nothing comes.
    pub async fn next(&self, puller: &mut Puller<'_>) -> Result<Pulled, BrokerFault> {
        tokio::select! {
            biased;
            // What arrived before a break is good.
            pulled = puller.next() => match pulled {
                Err(_) if self.is_lost() => Err(BrokerFault::Disconnected),
                pulled => pulled,
            },
            () = self.lost.cancelled() => Err(BrokerFault::Disconnected),
            () = async { sleep(SILENCE).await } => Err(BrokerFault::ConsumerSilent),
        }
    }
}

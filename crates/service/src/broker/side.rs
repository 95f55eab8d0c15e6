//! A second connection, for deliveries that may break it.
//!
//! async-nats drops a connection when it is delivered a message with an odd header or subject, and
//! anybody may have published a guess.

use std::time::Duration;

use anyhow::Result;
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::denials::DENIALS;
use super::fault::Fault;
use super::link::JetStream;
use super::pull::{Pulled, Puller};

/// A consumer that says nothing for this long is given up.
const SILENCE: Duration = Duration::from_secs(3);

/// How to reach the same broker again, as the same user.
pub trait Dial: Send + Sync {
    fn settings(&self) -> Result<(ConnectOptions, Vec<ServerAddr>)>;
    fn streams_over(&self, nats: Client) -> JetStream;
}

#[derive(Clone)]
pub struct Side {
    pub js: JetStream,
    lost: CancellationToken,
}

impl Side {
    pub async fn connect(dial: &dyn Dial) -> Result<Self> {
        let lost = CancellationToken::new();
        let on_loss = lost.clone();
        let on_event = move |event| {
            DENIALS.hear(&event);
            if matches!(event, Event::Disconnected) {
                on_loss.cancel();
            }
            std::future::ready(())
        };
        let (options, servers) = dial.settings()?;
        let js = dial.streams_over(options.event_callback(on_event).connect(servers).await?);
        Ok(Self { js, lost })
    }

    pub fn is_lost(&self) -> bool {
        self.lost.is_cancelled()
    }

    /// What a puller on this connection gets next, unless the connection breaks or nothing comes.
    pub async fn next(&self, puller: &mut Puller<'_>) -> Result<Pulled, Fault> {
        tokio::select! {
            biased;
            pulled = puller.next() => pulled,
            () = self.lost.cancelled() => Err(Fault::Disconnected),
            () = async { sleep(SILENCE).await } => Err(Fault::ConsumerSilent),
        }
    }
}

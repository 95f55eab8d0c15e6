//! Appends the API's requests to the log, in the order in which they came.

use std::convert::Infallible;

use scoring_client::jetstream::batch::Outgoing;
use scoring_client::{MAX_MESSAGE_BYTES, Stream};
use tokio::sync::Semaphore;

use crate::broker::batcher::Batcher;
use crate::broker::fault::Fault;
use crate::broker::link::JetStream;
use crate::setup::installed::Installed;

/// The most appends that a worker has under way. A stream drops what overflows its queue of 10,000.
const WINDOW: usize = 512;

pub struct Appender {
    batcher: Batcher,
    window: Semaphore,
}

impl Appender {
    pub fn new(js: &JetStream) -> Self {
        Self {
            batcher: Batcher::new(js, Stream::Guesses, Default::default()),
            window: Semaphore::new(WINDOW),
        }
    }

    /// Goes by the log's settings, as they have just been read.
    pub fn note_check(&self, installed: &Installed) {
        let config = &installed.stream(Stream::Guesses).config;
        // Otherwise one message's refusal as too large would be taken for that of its whole batch.
        let takes_any_guess = config
            .max_msg_size
            .get()
            .is_none_or(|most| most >= MAX_MESSAGE_BYTES as u64);
        self.batcher
            .takes_batches
            .set(config.allow_atomic && takes_any_guess);
    }

    /// Makes one attempt, and returns a sequence that the log has reached since. Only the message's
    /// decision shows that it was stored.
    pub async fn append(&self, message: Outgoing) -> Result<u64, Fault> {
        let _place = self.window.acquire().await;
        self.batcher.append(message).await
    }

    /// Must be polled for as long as anything is appended.
    pub async fn run(&self) -> Infallible {
        self.batcher.run().await
    }
}

//! The client's error.

use crate::ApiError;
use crate::jetstream::Fault;

/// Why there is no answer. After any of these it is safe to make the same call again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The broker failed or refused.
    #[error(transparent)]
    Broker(#[from] Fault),
    /// The workers' API refused.
    #[error(transparent)]
    Api(ApiError),
    /// Nothing listens on the API's subjects.
    #[error("no worker is running in this namespace")]
    NoWorker,
    /// The message is larger than the server accepts, so it was not sent.
    #[error("message has {size} bytes, and the server takes at most {limit}")]
    TooLarge {
        /// The message's size.
        size: usize,
        /// The server's `max_payload`.
        limit: usize,
    },
    /// The guess is stored and will be scored, but its outcome did not come in time.
    #[error(
        "the guess is stored at sequence {sequence} but has no outcome yet; is a worker running?"
    )]
    Pending {
        /// Where the guess is in the guess stream.
        sequence: u64,
    },
}

//! What releases 0.1.0 (format 1) and 0.1.1 (formats 2 to 4) stored, as far as it has to be read.
//!
//! They shared today's guesses, results, rejections and settlements, and had three more streams:
//!
//! | Stream | Held |
//! |---|---|
//! | The bucket | A [`GameRecord`](record::GameRecord) for each game, and two keys of the workers' own |
//! | Sealed | The results of blind games |
//! | Boards | Final boards, corrections and [archives](archive) |

pub mod archive;
pub mod bucket;
pub mod output;
pub mod record;
pub mod rewind;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::{Dial, Dialer, SideConnection};

/// A stream that only those releases have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OldStream {
    Bucket,
    Sealed,
    Boards,
}

impl OldStream {
    pub const ALL: [Self; 3] = [Self::Bucket, Self::Sealed, Self::Boards];

    /// The same connection, on which this stream is `Stream::Other`.
    pub fn on(self, js: &JetStream) -> JetStream {
        let namespace = js.names().to_string();
        let upper = namespace.to_ascii_uppercase();
        let (name, root) = match self {
            Self::Bucket => (format!("KV_{upper}_GAMES"), format!("$KV.{upper}_GAMES")),
            Self::Sealed => (format!("{upper}_SEALED"), format!("{namespace}.sealed")),
            Self::Boards => (format!("{upper}_BOARDS"), format!("{namespace}.boards")),
        };
        js.clone().with_other(&name, &root)
    }

    /// A dialer on whose connections this stream is `Stream::Other`.
    pub fn through(self, dialer: &Dialer) -> Dialer {
        Arc::new(DialTo(self, dialer.clone()))
    }
}

struct DialTo(OldStream, Dialer);

impl Dial for DialTo {
    fn open(&self) -> BoxFuture<'_, Result<SideConnection, BrokerFault>> {
        let Self(stream, dialer) = self;
        Box::pin(async move {
            let mut side = dialer.open().await?;
            side.js = stream.on(&side.js);
            Ok(side)
        })
    }
}

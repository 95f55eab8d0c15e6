//! The flags that `game`, `board` and `history` share.

use anyhow::Result;
use scoring_client::{Client, Page};
use scoring_service::broker::connection::Connection;
use scoring_service::broker::link::JetStream;

use super::render::Output;

/// The flags that all of these commands have.
#[derive(clap::Args)]
pub struct CommonFlags {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl CommonFlags {
    pub async fn client(&self) -> Result<Client> {
        self.connection.client().await
    }

    /// Direct access to the streams, for what the API does not offer.
    pub async fn streams(&self) -> Result<JetStream> {
        self.connection.open().await
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Paging {
    /// How many to show; unless given, fewer if they do not fit in a reply [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// How many to pass over first
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
}

impl From<Paging> for Page {
    fn from(Paging { limit, offset }: Paging) -> Self {
        Self { limit, offset }
    }
}

impl Paging {
    /// Says on standard error that there is more than was shown, if there is.
    pub fn mention_rest(self, shown: usize, total: u64) {
        let next = self.offset.unwrap_or(0).saturating_add(shown as u64);
        if next < total {
            eprintln!("showing {shown} of {total}; for more, add --offset {next}");
        }
    }
}

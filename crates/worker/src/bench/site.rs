//! Where a benchmark runs: a namespace of its own, so that it touches nothing else on the server.

use anyhow::Result;
use async_nats::jetstream::ErrorCode;
use scoring_client::Stream;
use serde::de::IgnoredAny;
use serde_json::json;

use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::{Fault, absent_on};
use scoring_service::broker::link::JetStream;
use scoring_service::setup::provision::{self, Wanted};

pub struct Site {
    pub connection: Connection,
    pub js: JetStream,
    replicas: u8,
}

impl Site {
    /// Takes a random namespace in place of the one that `connection` names.
    pub async fn open(mut connection: Connection, replicas: u8) -> Result<Self> {
        connection.namespace = format!("bench-{:08x}", fastrand::u32(..)).parse()?;
        Ok(Self {
            js: connection.open().await?,
            connection,
            replicas,
        })
    }

    /// Leaves the namespace set up and empty.
    pub async fn reset(&self) -> Result<()> {
        let wanted = Wanted {
            ack_wait: None,
            replicas: Some(self.replicas),
        };
        provision::patiently(async || Ok(self.clear().await?)).await?;
        provision::patiently(async || provision::ensure(&self.js, wanted).await).await?;
        Ok(())
    }

    /// Deletes the namespace's streams.
    pub async fn clear(&self) -> Result<(), Fault> {
        for &stream in Stream::ALL {
            let subject = self.js.api_subject("STREAM.DELETE", stream, "");
            let deleted = self.js.call::<IgnoredAny>(subject, &json!({})).await;
            absent_on(ErrorCode::STREAM_NOT_FOUND, deleted.map_err(Fault::from))?;
        }
        Ok(())
    }
}

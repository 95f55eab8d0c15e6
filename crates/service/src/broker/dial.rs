//! Lets a [`Connection`]'s settings open a [`Side`](super::side::Side).

use anyhow::Result;
use async_nats::{Client, ConnectOptions, ServerAddr};

use super::connection::Connection;
use super::link::JetStream;
use super::side::Dial;

impl Dial for Connection {
    fn settings(&self) -> Result<(ConnectOptions, Vec<ServerAddr>)> {
        Ok((self.options()?, self.servers()?))
    }

    fn streams_over(&self, nats: Client) -> JetStream {
        self.jetstream(nats)
    }
}

//! The flags for HTTP that `run` and `dev` share.

use std::net::TcpListener;

use anyhow::Result;

use super::exit::usage;
use crate::http::HttpListener;
use crate::http::address::Address;
use crate::http::keys::KeySource;

#[derive(clap::Args)]
pub struct HttpFlags {
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    keys: KeySource,
}

impl HttpFlags {
    /// `None` if HTTP is off.
    pub fn bind(&self) -> Result<Option<HttpListener>> {
        let listener = self.address.bind()?;
        listener.map(|listener| self.on(listener)).transpose()
    }

    pub fn on(&self, listener: TcpListener) -> Result<HttpListener> {
        let keys = self.keys.load();
        let keys = keys.map_err(|error| usage(format!("{error:#}")))?;
        Ok(HttpListener { listener, keys })
    }
}

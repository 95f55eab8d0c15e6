//! The flags for HTTP that `run` and `dev` share.

use std::net::TcpListener;

use anyhow::Result;

use super::exit::usage;
use crate::http::Site;
use crate::http::address::Address;
use crate::http::keys::KeySource;

#[derive(clap::Args)]
pub struct SiteFlags {
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    keys: KeySource,
}

impl SiteFlags {
    /// `None` if HTTP is off.
    pub fn bind(&self) -> Result<Option<Site>> {
        let listener = self.address.bind()?;
        listener.map(|listener| self.on(listener)).transpose()
    }

    pub fn on(&self, listener: TcpListener) -> Result<Site> {
        let keys = self.keys.load();
        let keys = keys.map_err(|error| usage(format!("{error:#}")))?;
        Ok(Site { listener, keys })
    }
}

//! Uses every public item of release 5ff5f3d, as a program written against it might.
//!
//! Never edit this to make it build or pass: a failure here means that somebody's program breaks.
//!
//! The compiler does most of the checking. A `const _` line pins a signature, and the macros in
//! `pins` do the same for fields, variants and traits. Each module's `check` then tries what the
//! items do. Running it needs a worker on the server that `NATS_URL` names.

#![allow(deprecated, reason = "a deprecated item still keeps the promise")]
#![allow(clippy::type_complexity, reason = "signatures are spelled out")]

mod client;
mod pins;
mod rules;
mod worker;

use anyhow::{Context, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("NATS_URL").context("set NATS_URL")?;
    rules::check()?;
    client::check(&url).await?;
    worker::check().await?;
    println!("every check passed");
    Ok(())
}

//! The crate `scoring-client`.

mod calls;
mod definitions;
mod games;
mod guesses;
mod jetstream;
mod names;
mod outcomes;
mod requests;

use anyhow::Result;

pub async fn check(url: &str) -> Result<()> {
    names::check()?;
    guesses::check()?;
    outcomes::check()?;
    definitions::check()?;
    games::check()?;
    requests::check()?;

    let nats = async_nats::connect(url).await?;
    calls::check(nats.clone()).await?;
    jetstream::check(nats).await
}

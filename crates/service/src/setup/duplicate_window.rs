//! Shortens the duplicate window of a guess stream that was created with a long one.
//!
//! This is the one setting that a worker changes. Refusing to run would not help, as the broker
//! drops those guesses whether or not a worker is running.

use scoring_client::Stream;
use serde::de::IgnoredAny;
use tracing::{info, warn};

use super::installed::Installed;
use super::layout::GUESS_DUPLICATE_WINDOW;
use crate::broker::config::Period;
use crate::broker::fault::BrokerFault;
use crate::broker::inspect;
use crate::broker::link::JetStream;

/// If the user may not do it, or the server refuses, this logs what an operator has to do.
pub async fn shorten(js: &JetStream, installed: &Installed) -> Result<(), BrokerFault> {
    let Some(trouble) = installed.long_duplicate_window() else {
        return Ok(());
    };
    // An update replaces every setting, so read them as late as possible.
    let mut config = inspect::stream(js, Stream::Guesses).await?.config;
    config.duplicate_window = Period::of(GUESS_DUPLICATE_WINDOW);
    let subject = js.api_subject("STREAM.UPDATE", Stream::Guesses, "");
    match js.call::<IgnoredAny>(subject, &config).await {
        Ok(_) => info!("shortened the duplicate window of {}", config.name),
        Err(fault) => warn!("{trouble}, as this worker could not: {fault}"),
    }
    Ok(())
}

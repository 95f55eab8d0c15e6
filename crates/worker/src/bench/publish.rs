//! How fast guesses get from a publisher to their stored results, while publishing and scoring
//! overlap.

use anyhow::Result;
use futures_util::{StreamExt, stream};
use scoring_client::Stream;
use serde::Serialize;
use tokio::time::Instant;

use super::harness::Harness;
use super::options::BenchOptions;
use super::{load, progress};

/// Together these keep about as many guesses in flight as publishing one by one does.
const BATCH: u64 = 250;
const BATCHES_AT_ONCE: usize = 2;

#[derive(Serialize)]
pub struct PublishFigures {
    pub is_batched: bool,
    pub per_second: f64,
}

pub async fn measure(
    harness: &Harness,
    options: &BenchOptions,
    is_batched: bool,
) -> Result<PublishFigures> {
    let (js, guesses) = (&harness.js, options.guesses);
    harness.reset().await?;
    // Score one guess first, so that the workers' start is not timed.
    load::publish(js, [load::self_contained(guesses)].into_iter()).await?;
    let mut workers = options.start(harness).await?;
    progress::drained(js, 1, &mut workers).await?;

    let began = Instant::now();
    if is_batched {
        publish_in_batches(harness, guesses).await?;
    } else {
        load::publish(js, (0..guesses).map(load::self_contained)).await?;
    }
    progress::drained(js, guesses + 1, &mut workers).await?;
    let per_second = guesses as f64 / began.elapsed().as_secs_f64();
    progress::ensure_count(js, Stream::Results, guesses + 1).await?;
    Ok(PublishFigures {
        is_batched,
        per_second,
    })
}

async fn publish_in_batches(harness: &Harness, guesses: u64) -> Result<()> {
    let publish = async |first: u64| {
        let numbers = first..guesses.min(first + BATCH);
        let batch: Vec<_> = numbers.map(load::self_contained).collect();
        harness.client.publish_batch_bytes(&batch).await
    };
    let firsts = stream::iter((0..guesses).step_by(BATCH as usize));
    let mut answers = firsts.map(publish).buffered(BATCHES_AT_ONCE);
    while let Some(sequences) = answers.next().await {
        sequences
            .into_iter()
            .try_for_each(|sequence| sequence.map(drop))?;
    }
    Ok(())
}

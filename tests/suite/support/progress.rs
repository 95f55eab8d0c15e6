//! How far the workers have got: first the journal decides a message, and then a worker stores
//! that batch's outcomes and acknowledges it.

use serde_json::{Value, json};

use super::{Bus, Stored, eventually};

impl Bus {
    /// The info of the consumer that the workers share. It counts batches of the journal.
    pub async fn consumer(&self) -> Value {
        self.workers_on("JOURNAL").await
    }

    async fn workers_on(&self, stream: &str) -> Value {
        let operation = format!("CONSUMER.INFO.SCORING_{stream}.workers");
        self.api(&operation, Value::Null).await
    }

    /// Waits until every message that is in the log by now is decided, and has its outcome stored.
    pub async fn drained(&self) {
        let batch = self.decided().await;
        self.acknowledged("JOURNAL", batch).await;
    }

    /// Waits until every message that is in the log by now is decided. Returns the sequence of a
    /// batch that goes that far. Only a lack of progress uses up patience.
    pub async fn decided(&self) -> u64 {
        let last = self.position().await;
        let (mut batch, mut done) = (0, 0);
        while done < last {
            (batch, done) = eventually("more of the log is decided", async || {
                let batch = self.get("JOURNAL", json!({"last_by_subj": ">"})).await?;
                // A large batch is several messages, and only its last has this header.
                let through = batch.header("Scoring-Sequence")?.parse().unwrap();
                let is_news = through != done && self.was_in_log(through, &batch).await;
                is_news.then_some((batch.sequence, through))
            })
            .await;
            pause_unless(done >= last).await;
        }
        batch
    }

    /// Whether the log's message at `sequence` is older than the batch. A log that has gone back
    /// gives its sequences out again.
    async fn was_in_log(&self, sequence: u64, batch: &Stored) -> bool {
        match self.get("GUESSES", json!({"seq": sequence})).await {
            Some(message) => message.time <= batch.time,
            // It has expired or been erased, unless the log does not reach it.
            None => sequence <= self.position().await,
        }
    }

    /// Waits until the consumer `workers` on a stream has acknowledged all up to `last`. Earlier
    /// releases have it on `GUESSES`. Only a lack of progress uses up patience.
    pub async fn acknowledged(&self, stream: &str, last: u64) {
        let mut done = 0;
        while done < last {
            done = eventually("more work is acknowledged", async || {
                let consumer = self.workers_on(stream).await;
                // A cluster's new leader has nothing pending for a moment.
                let is_idle =
                    consumer["num_ack_pending"] == 0 && consumer["cluster"]["replicas"].is_null();
                let mark = if is_idle { "delivered" } else { "ack_floor" };
                let now = consumer[mark]["stream_seq"].as_u64();
                now.filter(|&now| now != done)
            })
            .await;
            pause_unless(done >= last).await;
        }
    }
}

async fn pause_unless(is_done: bool) {
    if !is_done {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

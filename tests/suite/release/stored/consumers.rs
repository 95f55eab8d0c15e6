//! What the consumers `payments` and `reader` deliver, before an upgrade and after it.

use std::collections::BTreeSet;

use async_nats::jetstream::consumer::PullConsumer;
use futures_util::TryStreamExt;

use super::script::Game;
use crate::support::{Bus, until};

/// The subject of each message that was delivered and acknowledged.
#[derive(Default)]
pub struct Deliveries {
    settlements: Vec<String>,
    results: Vec<String>,
}

impl Deliveries {
    /// Leaves some settlements paid, and some still to pay.
    pub async fn pay_half(&mut self, bus: &Bus) {
        let half = bus.count("SETTLEMENTS").await.div_ceil(2) as usize;
        self.settlements = take(bus, "SETTLEMENTS", "payments", half).await;
        assert!(half > 0 && self.settlements.len() == half);
    }

    pub async fn read_results(&mut self, bus: &Bus) {
        let results = take(bus, "RESULTS", "reader", usize::MAX).await;
        self.results.extend(results);
    }

    pub async fn assert_each_game_is_paid_once(&self, bus: &Bus, games: &[&Game]) {
        let rest = take(bus, "SETTLEMENTS", "payments", usize::MAX).await;
        let mut paid = [self.settlements.clone(), rest].concat();
        paid.sort();
        let subject = |game: &&Game| format!("scoring.settled.{}", game.id);
        let expected = BTreeSet::from_iter(games.iter().map(subject));
        assert_eq!(paid, Vec::from_iter(expected));
    }

    pub async fn assert_each_result_is_read_once(&self, bus: &Bus, games: &[&Game]) {
        let stored = bus.all("RESULTS").await;
        let rest = take(bus, "RESULTS", "reader", usize::MAX).await;
        let mut read = BTreeSet::new();
        for subject in self.results.iter().chain(&rest) {
            assert!(read.insert(subject), "{subject} came twice");
        }
        for result in stored {
            assert!(
                read.contains(&result.subject),
                "{} never came",
                result.subject
            );
        }

        for game in games
            .iter()
            .filter(|game| game.definition["type"] == "blind")
        {
            let prefix = format!("scoring.results.{}.", game.id);
            let leaked = read.iter().find(|subject| subject.starts_with(&prefix));
            assert_eq!(leaked, None, "a blind game's results are not for readers");
        }
    }
}

/// Acknowledges what a consumer has, up to `limit` messages, and returns their subjects.
async fn take(bus: &Bus, stream: &str, consumer: &str, limit: usize) -> Vec<String> {
    const BATCH: usize = 500;
    let jetstream = async_nats::jetstream::new(bus.nats.clone());
    let found = jetstream.get_consumer_from_stream(consumer, format!("SCORING_{stream}"));
    let consumer: PullConsumer = found.await.unwrap();
    let mut subjects = Vec::new();
    until("the consumer has no more", async || {
        let fetch = consumer
            .fetch()
            .max_messages(BATCH.min(limit - subjects.len()));
        let mut messages = fetch.messages().await.unwrap();
        while let Some(message) = messages.try_next().await.unwrap() {
            message.double_ack().await.unwrap();
            subjects.push(message.subject.to_string());
        }
        let info = consumer.get_info().await.unwrap();
        subjects.len() == limit || (info.num_pending == 0 && info.num_ack_pending == 0)
    })
    .await;
    subjects
}

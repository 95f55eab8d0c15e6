//! Standing in for a slow worker, to decide which guess is scored late.

use async_nats::{Request, Subject};
use serde_json::Value;

use super::Bus;

/// Publishes messages and takes their deliveries. Returns their ack subjects.
///
/// No worker may be running, and the consumer needs a long `--ack-wait`.
pub async fn hold(bus: &Bus, messages: &[Value]) -> Vec<Subject> {
    const NEXT: &str = "$JS.API.CONSUMER.MSG.NEXT.SCORING_GUESSES.workers";
    let mut held = Vec::new();
    for message in messages {
        bus.publish(message).await;
        let pull = Request::new().inbox(bus.nats.new_inbox());
        let delivery = bus.nats.send_request(NEXT, pull).await.unwrap();
        held.push(delivery.reply.expect("an ack subject"));
    }
    held
}

/// Gives held messages back, and waits until the workers have handled them.
pub async fn hand_back(bus: &Bus, held: Vec<Subject>) {
    for ack in held {
        bus.nats.publish(ack, "-NAK".into()).await.unwrap();
    }
    bus.drained().await;
}

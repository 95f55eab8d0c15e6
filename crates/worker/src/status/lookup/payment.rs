//! A game's settlement, and how far it has got on its way to the service that pays.

use scoring_client::{GameId, Payout, Settlement, Stream};
use serde::Serialize;
use time::OffsetDateTime;

use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::link::JetStream;
use scoring_service::telemetry::vitals;

/// The final board has the amounts of any further ranks.
const SHOWN_PAYOUTS: usize = 20;

/// A settlement as the page shows it. `Settlement` itself would reveal a blind game's secret.
#[derive(Serialize)]
pub struct Payment {
    #[serde(with = "time::serde::rfc3339")]
    settled_at: OffsetDateTime,
    pool: u64,
    unpaid: u64,
    payouts: Vec<Payout>,
    has_more_payouts: bool,
    #[serde(flatten)]
    progress: PaymentProgress,
}

/// What the webhook, or else the consumer `payments`, has done with a settlement.
#[derive(Serialize)]
#[serde(tag = "progress", rename_all = "snake_case")]
enum PaymentProgress {
    NoConsumer,
    Waiting,
    /// Delivered, but this settlement or an earlier one is unacknowledged. JetStream does not say
    /// which.
    Delivered,
    Taken,
    Unknown {
        problem: String,
    },
}

impl Payment {
    /// `None` if the game has no settlement.
    pub async fn of(js: &JetStream, game: &GameId) -> Result<Option<Self>, BrokerFault> {
        let subject = js.names().settled(game);
        let Some(stored) = js.last(Stream::Settlements, &subject).await? else {
            return Ok(None);
        };
        let mut settlement: Settlement = stored.json()?;
        let has_more_payouts = settlement.more || settlement.payouts.len() > SHOWN_PAYOUTS;
        settlement.payouts.truncate(SHOWN_PAYOUTS);
        Ok(Some(Self {
            settled_at: stored.time,
            pool: settlement.pool,
            unpaid: settlement.unpaid,
            payouts: settlement.payouts,
            has_more_payouts,
            progress: progress(js, stored.sequence).await,
        }))
    }
}

async fn progress(js: &JetStream, sequence: u64) -> PaymentProgress {
    match vitals::payer(js).await {
        Ok(None) => PaymentProgress::NoConsumer,
        Ok(Some(consumer)) if sequence <= consumer.done_through() => PaymentProgress::Taken,
        Ok(Some(consumer)) if sequence <= consumer.delivered.stream_seq => {
            PaymentProgress::Delivered
        }
        Ok(Some(_)) => PaymentProgress::Waiting,
        Err(fault) => PaymentProgress::Unknown {
            problem: fault.to_string(),
        },
    }
}

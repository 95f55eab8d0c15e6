//! Stores the outcomes and the settlements that the old workers had not got to.
//!
//! Nothing here announces a result, as the results stream still has its old `republish` setting.

use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::jetstream::Stored;
use scoring_client::{Guess, Reading, Scored, Settlement, Stream};
use scoring_referee::{Change, Event, StreamPosition, id_conflict, settlements};
use scoring_service::broker::backoff::Backoff;
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::host;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::origin::OutcomeSource;
use scoring_service::broker::write_once::{OutcomeWriter, Write, WriteResult};
use tokio::time::sleep;

const WRITES_AT_ONCE: usize = 256;

/// A cluster answers "not known yet" while another write to the subject is being stored.
const RETRIES: usize = 6;

/// An outcome that has been decided, and has yet to be stored.
pub struct PendingOutcome {
    pub guess: Stored,
    pub event: Event,
}

/// The outcomes go first, so whoever sees a settlement can read the results that it was made from.
pub async fn store(
    js: &JetStream,
    mut outcomes: Vec<PendingOutcome>,
    settlements: Vec<Settlement>,
    import_end: StreamPosition,
) -> Result<(), BrokerFault> {
    let store = PendingWriter {
        js,
        writer: OutcomeWriter::new(js),
    };
    // Of two self-contained guesses under one id, the one that is written first stands.
    outcomes.sort_by_key(|pending| pending.guess.sequence);
    let outcomes = stream::iter(outcomes).map(|pending| store.outcome(pending));
    let () = outcomes.buffered(WRITES_AT_ONCE).try_collect().await?;
    let settlements = stream::iter(settlements).map(|each| store.settlement(each, import_end));
    settlements.buffered(WRITES_AT_ONCE).try_collect().await
}

struct PendingWriter<'a> {
    js: &'a JetStream,
    writer: OutcomeWriter,
}

impl PendingWriter<'_> {
    async fn outcome(
        &self,
        PendingOutcome { guess, event }: PendingOutcome,
    ) -> Result<(), BrokerFault> {
        let (names, source) = (self.js.names(), OutcomeSource::of(&guess));
        let rejection = match &event {
            Event::Changed(game, Change::Guessed(turn)) => {
                let write = Write::result(names, &turn.result(game));
                return self.create(&write, &source).await.map(drop);
            }
            Event::SelfContained(result) => match self.has_rival(result, &source).await? {
                true => Some(id_conflict(&result.id).of(None, Some(&result.id))),
                false => None,
            },
            other => other.rejection().cloned(),
        };
        if let Some(rejection) = rejection
            && !self.is_verbatim_repeat(&guess).await?
        {
            let write = Write::rejection(names, rejection, source.origin);
            self.create(&write, &source).await?;
        }
        Ok(())
    }

    /// Stores a self-contained guess's result, unless its id has one already. Returns whether that
    /// existing result is a different one.
    async fn has_rival(
        &self,
        result: &Scored,
        source: &OutcomeSource,
    ) -> Result<bool, BrokerFault> {
        let write = Write::result(self.js.names(), result);
        Ok(match self.create(&write, source).await? {
            WriteResult::Now => false,
            WriteResult::Earlier(earlier) => !is_body_of(&earlier.body, result),
        })
    }

    /// Whether a self-contained guess has its result already, as release 0.1.0 read it.
    async fn is_verbatim_repeat(&self, message: &Stored) -> Result<bool, BrokerFault> {
        let guess = Guess::parse_as(&message.payload, Reading::Verbatim);
        let Ok(result) = guess.and_then(|guess| guess.score(None)) else {
            return Ok(false);
        };
        let subject = Write::result(self.js.names(), &result).subject;
        let stored = self.js.last(Stream::Results, &subject).await?;
        Ok(stored.is_some_and(|stored| is_body_of(&stored.payload, &result)))
    }

    async fn settlement(
        &self,
        settlement: Settlement,
        at: StreamPosition,
    ) -> Result<(), BrokerFault> {
        let settlement = settlements::cut_to_fit(settlement, host::largest_readable(self.js));
        let write = Write::settlement(self.js.names(), &settlement);
        self.create(&write, &at.into()).await.map(drop)
    }

    async fn create(
        &self,
        write: &Write,
        source: &OutcomeSource,
    ) -> Result<WriteResult, BrokerFault> {
        let mut backoff = Backoff::default();
        for _ in 0..RETRIES {
            match self.writer.try_create(write, source).await {
                Err(_) => sleep(backoff.pause()).await,
                written => return written,
            }
        }
        self.writer.try_create(write, source).await
    }
}

fn is_body_of(body: &[u8], result: &Scored) -> bool {
    serde_json::from_slice::<Scored>(body).is_ok_and(|stored| stored == *result)
}

//! Takes the settlements from the consumer `payments`, and gives their transfers one by one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{RequestErrorKind, StatusCode, Subject, Subscriber};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::jetstream::Fault;
use crate::{Client, Error, Page, Settlement, Stream, Transfer, to_json};

/// The durable consumer through which a game service takes the settlements.
pub const PAYMENTS: &str = "payments";

/// Pulls are short, as a pull that is lost with a broken connection is noticed only when it
/// expires.
const PULL_FOR: Duration = Duration::from_secs(1);

/// How often the broker is told that a settlement is still being paid.
const REPORT_EVERY: Duration = Duration::from_secs(1);

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

/// A transfer to make, with the settlement that it belongs to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Owed {
    /// It has the game's id and its `metadata`.
    pub settlement: Arc<Settlement>,
    /// Make it unless its key has been paid.
    pub transfer: Transfer,
}

impl Client {
    /// Every transfer of every game that settles, at least once, from the consumer `payments`.
    ///
    /// Asking for the next item confirms that you have paid the previous one. A settlement is
    /// acknowledged once all of its transfers are confirmed. So if you cannot pay one, drop the
    /// stream, and its settlement is delivered again. After an error the stream goes on, and
    /// nothing is lost.
    ///
    /// ```no_run
    /// # use futures_util::StreamExt;
    /// # async fn pay(client: scoring_client::Client) {
    /// let mut owed = client.owed();
    /// while let Some(next) = owed.next().await {
    ///     match next {
    ///         Ok(owed) => println!("pay {} once: {}", owed.transfer.key, owed.transfer.amount),
    ///         Err(error) => eprintln!("{error}"),
    ///     }
    /// }
    /// # }
    /// ```
    pub fn owed(&self) -> impl futures_util::Stream<Item = Result<Owed, Error>> + Unpin + use<> {
        TransferFeed::stream(self.clone(), false)
    }

    /// Like [`owed`](Self::owed), but it ends once every settlement so far is acknowledged.
    pub fn owed_so_far(
        &self,
    ) -> impl futures_util::Stream<Item = Result<Owed, Error>> + Unpin + use<> {
        TransferFeed::stream(self.clone(), true)
    }
}

struct TransferFeed {
    client: Client,
    ends_when_done: bool,
    /// Where pulled messages arrive.
    inbox: Option<(Subject, Subscriber)>,
    current: Option<SettlementInProgress>,
    has_just_failed: bool,
}

/// A settlement that is being paid.
struct SettlementInProgress {
    settlement: Arc<Settlement>,
    ack: Subject,
    reported_at: Instant,
    /// How many of its transfers have been fetched, and those that are yet to be yielded.
    fetched: u64,
    page: VecDeque<Transfer>,
    is_last_page: bool,
}

impl TransferFeed {
    fn stream(
        client: Client,
        ends_when_done: bool,
    ) -> impl futures_util::Stream<Item = Result<Owed, Error>> + Unpin {
        let feed = Self {
            client,
            ends_when_done,
            inbox: None,
            current: None,
            has_just_failed: false,
        };
        Box::pin(stream::unfold(feed, |mut feed| async {
            if feed.has_just_failed {
                sleep(PAUSE_AFTER_ERROR).await;
            }
            let next = feed.next().await;
            feed.has_just_failed = next.is_err();
            Some((next.transpose()?, feed))
        }))
    }

    /// After an error the current settlement is dropped unacknowledged, so that it does not block
    /// the others. The broker delivers it again.
    async fn next(&mut self) -> Result<Option<Owed>, Error> {
        loop {
            let Some(mut current) = self.current.take() else {
                if self.ends_when_done && self.is_done().await? {
                    return Ok(None);
                }
                self.current = self.pull().await?;
                continue;
            };
            let Some(transfer) = current.next_transfer(&self.client).await? else {
                // If this ack is lost, the settlement is delivered again.
                post(&self.client, current.ack, None, "+ACK".into()).await?;
                continue;
            };
            let settlement = current.settlement.clone();
            self.current = Some(current);
            return Ok(Some(Owed {
                settlement,
                transfer,
            }));
        }
    }

    fn subject(&self, operation: &str) -> Subject {
        let tail = format!(".{PAYMENTS}");
        self.client
            .js
            .api_subject(operation, Stream::Settlements, &tail)
    }

    async fn is_done(&self) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct ConsumerBacklog {
            num_pending: u64,
            num_ack_pending: u64,
        }
        let subject = self.subject("CONSUMER.INFO");
        let ask = async { Ok(self.client.js.call(subject.clone(), &json!({})).await?) };
        let info: ConsumerBacklog = self.client.unless_denied(&subject, ask).await?;
        Ok(info.num_pending + info.num_ack_pending == 0)
    }

    /// `None` if no settlement came within one pull.
    async fn pull(&mut self) -> Result<Option<SettlementInProgress>, Error> {
        let subject = self.subject("CONSUMER.MSG.NEXT");
        let client = &self.client;
        let (inbox, messages) = match &mut self.inbox {
            Some(open) => open,
            none => {
                let inbox = client.js.nats().new_inbox();
                none.insert((inbox.clone().into(), client.subscribe(inbox).await?))
            }
        };
        let request = to_json(&json!({"batch": 1, "expires": PULL_FOR.as_nanos() as u64}));
        let wait = async {
            post(client, subject.clone(), Some(inbox.clone()), request).await?;
            // Some servers never answer a pull for a missing consumer, so the wait needs a
            // time-out.
            let answer = timeout(2 * PULL_FOR, messages.next()).await.ok().flatten();
            match answer {
                Some(it) if it.status == Some(StatusCode::NO_RESPONDERS) => {
                    Err(unanswered(&subject, RequestErrorKind::NoResponders))
                }
                Some(it) => Ok(it),
                None => Err(unanswered(&subject, RequestErrorKind::TimedOut)),
            }
        };
        let message = client.unless_denied(&subject, wait).await?;
        let Some(ack) = message.reply else {
            return Ok(None);
        };
        let Ok(settlement) = serde_json::from_slice(&message.payload) else {
            let subject = message.subject.to_string();
            return Err(Fault::UnexpectedBody { subject }.into());
        };
        Ok(Some(SettlementInProgress {
            settlement: Arc::new(settlement),
            ack,
            reported_at: Instant::now(),
            fetched: 0,
            page: VecDeque::new(),
            is_last_page: false,
        }))
    }
}

impl SettlementInProgress {
    async fn next_transfer(&mut self, client: &Client) -> Result<Option<Transfer>, Error> {
        if self.reported_at.elapsed() >= REPORT_EVERY {
            post(client, self.ack.clone(), None, "+WPI".into()).await?;
            self.reported_at = Instant::now();
        }
        if self.page.is_empty() && !self.is_last_page {
            let page = Page {
                limit: None,
                offset: Some(self.fetched),
            };
            let fetched = client.transfers(&self.settlement.game, page).await?;
            self.page = fetched.transfers.into();
            self.fetched += self.page.len() as u64;
            self.is_last_page = self.fetched >= fetched.total;
        }
        Ok(self.page.pop_front())
    }
}

async fn post(
    client: &Client,
    subject: Subject,
    reply: Option<Subject>,
    body: bytes::Bytes,
) -> Result<(), Error> {
    let nats = client.js.nats();
    let posted = match reply {
        Some(reply) => nats.publish_with_reply(subject.clone(), reply, body).await,
        None => nats.publish(subject.clone(), body).await,
    };
    posted.map_err(|_| unanswered(&subject, RequestErrorKind::Other))
}

fn unanswered(subject: &Subject, kind: RequestErrorKind) -> Error {
    let subject = subject.clone();
    Fault::Request { subject, kind }.into()
}

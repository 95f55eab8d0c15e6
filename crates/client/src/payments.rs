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

/// A short pull, as one that a broken connection has taken is not missed until it expires.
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
    /// Asking for the next item says that the last is paid. A settlement is acknowledged once that
    /// is so of all its transfers. So if you cannot pay one, drop the stream, and it comes again.
    /// After an error the stream goes on, and nothing is lost.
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
        Payer::stream(self.clone(), false)
    }

    /// Like [`owed`](Self::owed), but it ends once every settlement so far is acknowledged.
    pub fn owed_so_far(
        &self,
    ) -> impl futures_util::Stream<Item = Result<Owed, Error>> + Unpin + use<> {
        Payer::stream(self.clone(), true)
    }
}

struct Payer {
    client: Client,
    ends_when_done: bool,
    /// Where pulled messages arrive.
    inbox: Option<(Subject, Subscriber)>,
    in_hand: Option<InHand>,
    has_just_failed: bool,
}

/// A settlement that is being paid.
struct InHand {
    settlement: Arc<Settlement>,
    ack: Subject,
    reported_at: Instant,
    /// How many of its transfers have been fetched, and those of them that are yet to be given.
    fetched: u64,
    page: VecDeque<Transfer>,
    is_last_page: bool,
}

impl Payer {
    fn stream(
        client: Client,
        ends_when_done: bool,
    ) -> impl futures_util::Stream<Item = Result<Owed, Error>> + Unpin {
        let payer = Self {
            client,
            ends_when_done,
            inbox: None,
            in_hand: None,
            has_just_failed: false,
        };
        Box::pin(stream::unfold(payer, |mut payer| async {
            if payer.has_just_failed {
                sleep(PAUSE_AFTER_ERROR).await;
            }
            let next = payer.next().await;
            payer.has_just_failed = next.is_err();
            Some((next.transpose()?, payer))
        }))
    }

    /// After an error the settlement in hand is let go, so that it holds up no other.
    async fn next(&mut self) -> Result<Option<Owed>, Error> {
        loop {
            let Some(mut in_hand) = self.in_hand.take() else {
                if self.ends_when_done && self.is_done().await? {
                    return Ok(None);
                }
                self.in_hand = self.pull().await?;
                continue;
            };
            let Some(transfer) = in_hand.next_transfer(&self.client).await? else {
                // If this is lost, the settlement comes again.
                post(&self.client, in_hand.ack, None, "+ACK".into()).await?;
                continue;
            };
            let settlement = in_hand.settlement.clone();
            self.in_hand = Some(in_hand);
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
        struct Info {
            num_pending: u64,
            num_ack_pending: u64,
        }
        let subject = self.subject("CONSUMER.INFO");
        let ask = async { Ok(self.client.js.call(subject.clone(), &json!({})).await?) };
        let info: Info = self.client.unless_denied(&subject, ask).await?;
        Ok(info.num_pending + info.num_ack_pending == 0)
    }

    /// `None` if no settlement came within one pull.
    async fn pull(&mut self) -> Result<Option<InHand>, Error> {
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
            // Some servers say nothing at all of a consumer that is missing.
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
        Ok(Some(InHand {
            settlement: Arc::new(settlement),
            ack,
            reported_at: Instant::now(),
            fetched: 0,
            page: VecDeque::new(),
            is_last_page: false,
        }))
    }
}

impl InHand {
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

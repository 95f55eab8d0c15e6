//! Sends many requests in a row, and then collects their replies.
//!
//! A request of async-nats has a channel, a timer and a random subject of its own. Here many share
//! one subscription and one timer, which takes half the time.

use std::cell::RefCell;

use bytes::Bytes;
use compact_str::ToCompactString;
use scoring_client::jetstream::batch::Outgoing;
use tokio::time::timeout;

use super::connection::REQUEST_TIMEOUT;
use super::fault::BrokerFault;
use super::link::{Link, Subscription};

pub struct Pipeline {
    nats: Link,
    /// Inboxes are reused, as each new subscription empties the server's cache of subjects.
    idle: RefCell<Vec<Inbox>>,
}

/// Hears the replies on `<prefix><number>`. No number is used twice, as a reply may come late.
struct Inbox {
    prefix: String,
    next_number: usize,
    replies: Subscription,
}

/// Requests that are under way.
pub struct PendingReplies<'a> {
    pipeline: &'a Pipeline,
    inbox: Inbox,
    first_number: usize,
}

impl Pipeline {
    pub fn new(nats: &Link) -> Self {
        Self {
            nats: nats.clone(),
            idle: RefCell::default(),
        }
    }

    /// Returns once all are queued on the connection, in order.
    pub async fn send(
        &self,
        requests: impl Iterator<Item = Outgoing>,
    ) -> Result<PendingReplies<'_>, BrokerFault> {
        let mut inbox = self.take_inbox().await?;
        let first_number = inbox.next_number;
        for request in requests {
            let reply = [&*inbox.prefix, &inbox.next_number.to_compact_string()].concat();
            inbox.next_number += 1;
            // A request that cannot be sent shows up as a missing reply.
            let _unsent = self.nats.post_with_reply(request, reply.into()).await;
        }
        Ok(PendingReplies {
            pipeline: self,
            inbox,
            first_number,
        })
    }

    async fn take_inbox(&self) -> Result<Inbox, BrokerFault> {
        if let Some(inbox) = self.idle.borrow_mut().pop() {
            return Ok(inbox);
        }
        let prefix = format!("{}.", self.nats.new_inbox());
        Ok(Inbox {
            replies: self.nats.subscribe(format!("{prefix}*").into()).await?,
            prefix,
            next_number: 0,
        })
    }
}

impl PendingReplies<'_> {
    /// Each request's first reply, or `None` if none came in time.
    pub async fn replies(mut self) -> Vec<Option<Bytes>> {
        let mut replies = vec![None; self.inbox.next_number - self.first_number];
        let collect = async {
            let mut awaited = replies.len();
            while awaited > 0 {
                let reply = self.inbox.replies.next().await.ok()?.message;
                let index = self.index_of(&reply.subject);
                if let Some(empty @ None) = index.and_then(|index| replies.get_mut(index)) {
                    *empty = Some(reply.payload);
                    awaited -= 1;
                }
            }
            Some(())
        };
        if timeout(REQUEST_TIMEOUT, collect).await == Ok(Some(())) {
            self.pipeline.idle.borrow_mut().push(self.inbox);
        }
        replies
    }

    fn index_of(&self, reply: &str) -> Option<usize> {
        let number: usize = reply.strip_prefix(&self.inbox.prefix)?.parse().ok()?;
        number.checked_sub(self.first_number)
    }
}

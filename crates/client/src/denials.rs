//! What the server has denied a connection for lack of a permission.

use std::collections::VecDeque;

use async_nats::{Event, ServerError};
use tokio::sync::watch;

use crate::jetstream::Fault;

/// How many denials are remembered. There is a limit, as every message may have another subject.
const MAX_KEPT: usize = 256;

/// Something that the user has no permission for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Denial {
    /// A message to this subject was dropped.
    #[error("no permission to publish to {0}")]
    Publish(String),
    /// A subscription to this subject gets nothing.
    #[error("no permission to subscribe to {0}")]
    Subscribe(String),
}

impl Denial {
    /// Reads a report such as `Permissions Violation for Publish to "scoring.guesses"`.
    fn read(report: &str) -> Option<Self> {
        let report = report.strip_prefix("Permissions Violation for ")?;
        let (action, rest) = report.split_once(" to \"")?;
        let subject = rest.split_once('"')?.0.to_owned();
        match action {
            "Publish" => Some(Self::Publish(subject)),
            "Subscription" => Some(Self::Subscribe(subject)),
            _ => None,
        }
    }

    /// Whether this denial blocks every reply. async-nats takes all replies on one subscription,
    /// `<inbox prefix>.<token>.*`.
    fn blocks_replies(&self, nats: &async_nats::Client) -> bool {
        fn prefix(inbox: &str) -> Option<&str> {
            Some(inbox.rsplit_once('.')?.0)
        }
        let Self::Subscribe(subject) = self else {
            return false;
        };
        subject.strip_suffix(".*").and_then(prefix) == prefix(&nats.new_inbox())
    }

    /// The fault of a request to `subject` that this denial has left unanswered.
    pub(crate) fn into_fault(self, subject: &str) -> Fault {
        Fault::Refused {
            subject: subject.to_owned().into(),
            code: Fault::DENIED,
            description: self.to_string(),
        }
    }
}

/// Lets a [`Client`](crate::Client) tell a missing permission from a time-out. Cheap to clone.
///
/// The server does not answer a request that it denies. It reports that on the connection, where
/// only the connection's event callback hears of it.
///
/// ```no_run
/// use scoring_client::{Client, Denials, Namespace};
///
/// # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
/// let denials = Denials::default();
/// let listener = denials.clone();
/// let nats = async_nats::ConnectOptions::new()
///     .event_callback(move |event| {
///         listener.hear(&event);
///         async {}
///     })
///     .connect("127.0.0.1:4222")
///     .await?;
/// let client = Client::new(nats, Namespace::default()).with_denials(denials);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
pub struct Denials(watch::Sender<DenialLog>);

#[derive(Debug, Default)]
struct DenialLog {
    /// How many denials there have ever been.
    count: usize,
    /// Newest first.
    latest: VecDeque<Denial>,
}

impl DenialLog {
    /// What blocks a request to `subject` that was made after `count` denials. The subscription for
    /// replies is denied only once, and that may have been earlier.
    fn blocking(&self, nats: &async_nats::Client, subject: &str, count: usize) -> Option<Denial> {
        let mut new = self.latest.iter().take(self.count - count);
        new.find(|it| matches!(it, Denial::Publish(denied) if denied == subject))
            .or_else(|| self.latest.iter().find(|it| it.blocks_replies(nats)))
            .cloned()
    }
}

impl Denials {
    /// Takes each of the connection's events. Returns the denial, if the event is one.
    pub fn hear(&self, event: &Event) -> Option<Denial> {
        if matches!(event, Event::Connected) {
            // A new connection may have other permissions.
            self.0.send_modify(|log| log.latest.clear());
        }
        let Event::ServerError(ServerError::Other(report)) = event else {
            return None;
        };
        let denial = Denial::read(report)?;
        self.0.send_modify(|log| {
            log.count += 1;
            log.latest.push_front(denial.clone());
            log.latest.truncate(MAX_KEPT);
        });
        Some(denial)
    }

    /// The latest denials since the connection was made, newest first.
    pub fn latest(&self) -> Vec<Denial> {
        self.0.borrow().latest.iter().cloned().collect()
    }

    /// Waits for a request to `subject`, unless the server denies it or its reply.
    pub async fn unless_denied<T>(
        &self,
        nats: &async_nats::Client,
        subject: &str,
        request: impl Future<Output = T>,
    ) -> Result<T, Denial> {
        let mut updates = self.0.subscribe();
        let before = updates.borrow_and_update().count;
        let denied = async {
            loop {
                if let Some(denial) = updates.borrow_and_update().blocking(nats, subject, before) {
                    return denial;
                }
                // This cannot fail, as `self` is a sender.
                let _ = updates.changed().await;
            }
        };
        tokio::select! {
            biased;
            answer = request => Ok(answer),
            denial = denied => Err(denial),
        }
    }

    /// How many denials there have been so far.
    pub(crate) fn count(&self) -> usize {
        self.0.borrow().count
    }

    /// The fault for unanswered requests to `subject`, if a denial explains them. `count` is how
    /// many denials there had been before the requests.
    pub(crate) fn explain(
        &self,
        nats: &async_nats::Client,
        subject: &str,
        count: usize,
    ) -> Option<Fault> {
        let denial = self.0.borrow().blocking(nats, subject, count)?;
        Some(denial.into_fault(subject))
    }
}

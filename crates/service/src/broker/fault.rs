//! What can go wrong between a worker and the broker.

use async_nats::jetstream::ErrorCode;
use async_nats::{PublishError, Subject, SubscribeError};
use scoring_client::{ApiError, jetstream};
use scoring_referee::BrokenGame;
use scoring_referee::stored::NewerFormat;

use crate::setup::safety::Unsafe;

/// A failure of the broker or the connection, and never of a guess. It is retried, and never
/// becomes a rejection.
#[derive(Debug, thiserror::Error)]
pub enum BrokerFault {
    /// A call to JetStream was refused or not answered.
    #[error(transparent)]
    Call(#[from] jetstream::Fault),
    /// Nothing listens on the JetStream API's subjects.
    #[error("{0}; is JetStream enabled, and is --js-domain right?")]
    NoJetStream(jetstream::Fault),
    /// No server took the connection, and one may later.
    #[error("{reason}")]
    CannotConnect { reason: String },
    /// The connection broke or fell silent.
    #[error("lost the connection")]
    Disconnected,
    /// A message could not be queued for sending.
    #[error(transparent)]
    Publish(#[from] PublishError),
    /// A subscription could not be made.
    #[error(transparent)]
    Subscribe(#[from] SubscribeError),
    /// The client closed a subscription that was still in use.
    #[error("the subscription ended")]
    SubscriptionEnded,
    /// The API's micro service could not be registered.
    #[error("cannot start the API: {0}")]
    Service(async_nats::Error),
    /// A stream or a consumer is holding an election, or its leader has lost its majority.
    #[error("{name} has no leader")]
    NoLeader { name: String },
    /// The answer was older than one that had already been given.
    #[error("a replica that is behind answered for {stream}")]
    Behind { stream: String },
    /// A stream's index has something that reading does not find.
    #[error("the broker cannot read {what}, which {stream} has; check its disk")]
    Unreadable { stream: String, what: String },
    /// What this session knows is about streams that no longer exist.
    #[error("a stream or the consumer was created anew")]
    Recreated,
    /// The results stream's `republish` was added or removed, which changes who announces results.
    #[error("the results stream's republish has changed")]
    AnnouncerChanged,
    /// A setting was changed under a running worker.
    #[error(transparent)]
    SettingChanged(Unsafe),
    /// A consumer ended a pull for a reason that is not routine.
    #[error("a pull failed: {reason}")]
    PullFailed { reason: String },
    /// A pull was answered by something that is not a JetStream delivery.
    #[error("cannot read the ack subject {0}")]
    BadAckSubject(Subject),
    /// A temporary consumer stopped delivering.
    #[error("the consumer fell silent")]
    ConsumerSilent,
    /// A temporary consumer's deliveries were lost or reordered on their way.
    #[error("the consumer skipped or repeated a message")]
    ConsumerOutOfOrder,
    /// The journal has a batch that this referee did not write.
    #[error("another worker has become the referee")]
    Deposed,
    /// This worker would misread what a later release has stored. It is the one fatal fault.
    #[error(transparent)]
    NewerFormat(#[from] NewerFormat),
    /// A record of the journal or the books cannot be unpacked.
    #[error("message {sequence} of {stream} is damaged; run `worker audit`")]
    Damaged { stream: String, sequence: u64 },
    /// One game's events are damaged, or do not fit together.
    #[error("game {} cannot be read: {}", .0.game, .0.cause)]
    BadBook(#[from] BrokenGame),
    /// A stream has gone back, so what this session knows may no longer hold.
    #[error("{stream} has lost messages")]
    LostMessages { stream: String },
    /// The account has limits that could not be read beforehand.
    #[error("{0}; let this user publish to $JS.API.INFO, or run `worker init` as one who may")]
    UnknownLimits(jetstream::Fault),
    /// The guess stream has stayed at its `max_consumers` for longer than another read would take.
    #[error(
        "behind a leaf node, guesses are read through a temporary consumer, and there is no room \
         for one; raise max_consumers, or remove another consumer of the guess stream"
    )]
    NoRoomForReader,
}

impl BrokerFault {
    /// JetStream's error code, if it refused a call. A call that was denied never reached it.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Call(fault) if !self.is_denial() => {
                fault.code().map(|code| ErrorCode(code.into()))
            }
            _ => None,
        }
    }

    pub fn is(&self, code: ErrorCode) -> bool {
        self.code() == Some(code)
    }

    /// Whether a stream or a consumer does not exist.
    pub fn is_not_set_up(&self) -> bool {
        self.is(ErrorCode::STREAM_NOT_FOUND) || self.is(ErrorCode::CONSUMER_NOT_FOUND)
    }

    /// Whether the user lacks a permission.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Call(fault) if fault.code() == Some(jetstream::Fault::DENIED))
    }

    /// Whether the user lacks a permission, or is in an account that has no JetStream.
    pub fn is_lack_of_access(&self) -> bool {
        self.is_denial() || self.is(ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT)
    }

    /// Whether the trouble is with one stored message, and not with the broker as a whole.
    pub fn is_about_one_record(&self) -> bool {
        matches!(
            self,
            Self::Unreadable { .. }
                | Self::Damaged { .. }
                | Self::BadBook(_)
                | Self::Call(jetstream::Fault::UnexpectedBody { .. })
        )
    }

    /// For a conditional write that was refused, the sequence that it should have expected.
    pub fn actual_sequence(&self) -> Option<u64> {
        let Self::Call(jetstream::Fault::Refused { description, .. }) = self else {
            return None;
        };
        if !self.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) {
            return None;
        }
        // As in "wrong last sequence: 41".
        description.rsplit(' ').next()?.parse().ok()
    }
}

/// Turns the refusal with this code into `None`.
pub fn absent_on<T>(
    code: ErrorCode,
    answer: Result<T, BrokerFault>,
) -> Result<Option<T>, BrokerFault> {
    match answer {
        Ok(found) => Ok(Some(found)),
        Err(fault) if fault.is(code) => Ok(None),
        Err(fault) => Err(fault),
    }
}

impl From<BrokerFault> for ApiError {
    fn from(fault: BrokerFault) -> Self {
        match fault {
            // Asking again would not help.
            BrokerFault::BadBook(_) => Self::new(Self::GAME_UNREADABLE, fault),
            _ => Self::new(Self::UNAVAILABLE, fault),
        }
    }
}

/// Why the work on one connection ended.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    /// Transient: start a new session, as often as it takes.
    #[error(transparent)]
    Fault(BrokerFault),
    /// Only an operator can mend this: exit.
    #[error(transparent)]
    Fatal(#[from] anyhow::Error),
}

impl From<BrokerFault> for SessionError {
    fn from(fault: BrokerFault) -> Self {
        match fault {
            BrokerFault::NewerFormat(newer) => Self::Fatal(newer.into()),
            transient => Self::Fault(transient),
        }
    }
}

impl From<Unsafe> for SessionError {
    fn from(refusal: Unsafe) -> Self {
        Self::Fatal(refusal.into())
    }
}

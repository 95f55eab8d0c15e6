//! What can go wrong between a worker and the broker.

use async_nats::jetstream::ErrorCode;
use async_nats::{PublishError, Subject, SubscribeError};
use scoring_client::{ApiError, CONSUMER, GameId, Rejection, jetstream};

use crate::model::record::NotAGame;
use crate::setup::safety::Unsafe;

/// Trouble that says nothing about any guess. It is retried, and never becomes a rejection.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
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
    /// A setting was changed under a running worker.
    #[error(transparent)]
    SettingChanged(Unsafe),
    /// The workers' consumer ended a pull for a reason that is not routine.
    #[error("a pull from consumer {CONSUMER} failed: {reason}")]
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
    /// The server that stamps the guesses did not tell the time.
    #[error("cannot read the broker's clock")]
    NoClock,
    /// A game cannot be closed yet, as it is not known where its deadline falls.
    #[error("guesses from around the deadline are still being stored")]
    StillReplicating,
    /// A game's record cannot be parsed.
    #[error(transparent)]
    NotAGame(#[from] NotAGame),
    /// A game's record has a secret that its own rules refuse.
    #[error("game {game}: {problem}")]
    Unplayable {
        game: GameId,
        problem: Box<Rejection>,
    },
    /// Another guess has just found the same record unreadable.
    #[error("{cause}")]
    JustUnreadable { cause: String },
    /// A guess that had lost its outcome was scored again, and that could not be stored.
    #[error("the broker does not take the outcome of guess {sequence}")]
    CannotHeal { sequence: u64 },
    /// So many guesses cannot be checked that the disk itself must be failing.
    #[error("too many guesses, results or games cannot be read; run `worker audit`")]
    TooManyDoubts,
    /// The ledger was changed by another worker, so what was about to be written is out of date.
    #[error("another worker has just changed the ledger")]
    LedgerChanged,
    /// A stream has gone back or lost a result, so what this session knows may no longer hold.
    #[error("{stream} has lost messages")]
    LostMessages { stream: String },
    /// A page of a final board is missing or cannot be parsed.
    #[error("the final board of {game} is damaged; `worker audit --repair` mends it if it can")]
    DamagedBoard { game: GameId },
    /// A segment of an archive is missing, or fails its checksum.
    #[error("the archive of {game} is damaged; `worker audit --repair` mends it if it can")]
    DamagedArchive { game: GameId },
    /// Something has to be put right before a game is packed.
    #[error("{reason}")]
    CannotArchive { reason: &'static str },
    /// Another worker has removed archived subjects meanwhile, so what was counted is out of date.
    #[error("another worker is removing archived subjects")]
    Overtaken,
    /// The account has limits that could not be read beforehand.
    #[error("{0}; let this user publish to $JS.API.INFO, or run `worker init` as one who may")]
    UnknownLimits(jetstream::Fault),
    /// The guess stream has had as many consumers as it may, for longer than a reading takes.
    #[error(
        "behind a leaf node, guesses are read through a temporary consumer, and there is no room \
         for one; raise max_consumers, or remove another consumer of the guess stream"
    )]
    NoRoomForReader,
}

impl Fault {
    pub fn cannot_archive(reason: &'static str) -> Self {
        Self::CannotArchive { reason }
    }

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

    /// Whether a purge was not made, and will not be until somebody changes a setting.
    pub fn is_refusal_to_purge(&self) -> bool {
        self.is_denial() || self.is(ErrorCode::STREAM_PURGE_FAILED)
    }

    /// Whether the trouble is with one stored message, and not with the broker as a whole.
    pub fn is_about_one_record(&self) -> bool {
        matches!(
            self,
            Self::Unreadable { .. }
                | Self::JustUnreadable { .. }
                | Self::NotAGame(_)
                | Self::DamagedArchive { .. }
                | Self::Unplayable { .. }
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
pub fn absent_on<T>(code: ErrorCode, answer: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match answer {
        Ok(found) => Ok(Some(found)),
        Err(fault) if fault.is(code) => Ok(None),
        Err(fault) => Err(fault),
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        match fault {
            // Asking again would not help.
            Fault::NotAGame(_) | Fault::Unplayable { .. } => {
                Self::new(Self::GAME_UNREADABLE, fault)
            }
            _ => Self::new(Self::UNAVAILABLE, fault),
        }
    }
}

/// Why the work on one connection ended.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    /// It may pass: start again, for as long as it lasts.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// Only an operator can mend this: exit.
    #[error(transparent)]
    Fatal(#[from] anyhow::Error),
}

impl From<Unsafe> for SessionError {
    fn from(refusal: Unsafe) -> Self {
        Self::Fatal(refusal.into())
    }
}

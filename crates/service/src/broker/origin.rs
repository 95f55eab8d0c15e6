//! The message of the log that an outcome answers, as the outcome's headers tell of it.

use scoring_client::jetstream::Stored;
use scoring_referee::{StreamPosition, stored};

use super::mark::{self, MessageRef};
use super::trace_parent::{self, TraceParent};
use super::trace_state::{self, TraceState};

/// One message of the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub sequence: u64,
    /// The broker's stamp, in nanoseconds since 1970.
    pub stamp: i64,
    pub trace: Option<TraceParent>,
}

impl Origin {
    pub fn of(guess: &Stored) -> Self {
        Self {
            sequence: guess.sequence,
            stamp: mark::stamp_of(guess),
            trace: TraceParent::of(guess.header_values(trace_parent::HEADER)),
        }
    }

    /// The last token of its rejection's subject. The stamp keeps the subject unique when a
    /// recreated stream uses the sequence again.
    pub fn token(self) -> String {
        format!("{}-{}", self.sequence, self.stamp)
    }

    pub fn mark(self) -> MessageRef {
        MessageRef {
            sequence: self.sequence,
            stamp: Some(self.stamp),
        }
    }
}

/// Everything that an outcome's headers say about the log message that it answers.
pub struct OutcomeSource {
    pub origin: Origin,
    /// It is kept beside the origin, so that an origin stays a plain value that is free to copy.
    pub trace_state: Option<TraceState>,
}

impl OutcomeSource {
    pub fn of(guess: &Stored) -> Self {
        let origin = Origin::of(guess);
        let state = |_| TraceState::of(guess.header_values(trace_state::HEADER));
        Self {
            origin,
            trace_state: origin.trace.and_then(state),
        }
    }

    /// The source of the log message at `at`, with the trace context that the journal recorded.
    pub fn journalled(at: StreamPosition, recorded: &stored::MessageMetadata) -> Self {
        let mut source = Self::from(at);
        source.origin.trace = TraceParent::of(recorded.trace_parent.as_deref().into_iter());
        source.trace_state = TraceState::of(recorded.trace_state.as_deref().into_iter());
        source
    }
}

impl From<StreamPosition> for OutcomeSource {
    fn from(at: StreamPosition) -> Self {
        let origin = Origin {
            sequence: at.sequence,
            stamp: mark::stamp_at(at.stamp),
            trace: None,
        };
        Self {
            origin,
            trace_state: None,
        }
    }
}

//! How a command ends.

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    No = 1,
    Usage = 2,
    NoAnswer = 3,
}

/// Marks an error as the caller's to mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

//! How a command ends.

use std::io;

use scoring_client::{ApiError, Error};

/// The exit codes. A command that handles several items exits with the highest of their codes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    No = 1,
    Usage = 2,
    NoAnswer = 3,
    /// What a shell reports for a program whose reader, such as `head`, has left.
    ReaderGone = 141,
}

impl Exit {
    /// The code for a command that failed with `error`.
    pub fn after(error: &anyhow::Error) -> Self {
        if let Some(error) = error.downcast_ref::<io::Error>()
            && error.kind() == io::ErrorKind::BrokenPipe
        {
            return Self::ReaderGone;
        }
        if let Some(Error::Api(refusal)) = error.downcast_ref()
            && refusal.code != ApiError::UNAVAILABLE
        {
            return Self::No;
        }
        if error.is::<Usage>() {
            return Self::Usage;
        }
        Self::NoAnswer
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// An error in the arguments or the input, which ends in [`Exit::Usage`].
pub fn usage(problem: impl Into<String>) -> anyhow::Error {
    Usage(problem.into()).into()
}

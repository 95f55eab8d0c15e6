//! Where things are on the bus. Outside programs depend on every name here.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::{GameId, GuessId, NameError};

/// The durable consumer that all workers share.
pub const CONSUMER: &str = "workers";

/// The header that gives, on an outcome, the guess stream sequence of the message that it answers.
pub const SEQUENCE_HEADER: &str = "Scoring-Sequence";

/// The header that gives, on an outcome, when the broker stored the message that it answers, in
/// nanoseconds since 1970. A sequence can be given out again after a power loss, and a stamp
/// cannot.
pub const STAMP_HEADER: &str = "Scoring-Stamp";

const MAX_NAMESPACE_BYTES: usize = 64;

/// One of a namespace's streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stream {
    /// The log: guesses, and the workers' commands, which hold secrets. They are kept after scoring.
    Guesses,
    /// One result per guess id.
    Results,
    /// One rejection per bad message.
    Rejected,
    /// One settlement per game.
    Settlements,
    /// What has lately been decided. It holds secrets, and is the workers' own.
    Journal,
    /// Each game's events, and the checkpoints. It holds secrets, and is the workers' own.
    Books,
    /// No part of the namespace: the stream that [`Namespace::with_other`] names.
    #[doc(hidden)]
    Other,
}

impl Stream {
    /// Every stream.
    pub const ALL: &[Self] = &[
        Self::Guesses,
        Self::Results,
        Self::Rejected,
        Self::Settlements,
        Self::Journal,
        Self::Books,
    ];

    fn name(self, upper: &str) -> String {
        match self {
            Self::Guesses => format!("{upper}_GUESSES"),
            Self::Results => format!("{upper}_RESULTS"),
            Self::Rejected => format!("{upper}_REJECTED"),
            Self::Settlements => format!("{upper}_SETTLEMENTS"),
            Self::Journal => format!("{upper}_JOURNAL"),
            Self::Books => format!("{upper}_BOOKS"),
            Self::Other => String::new(),
        }
    }

    fn root(self, name: &str) -> String {
        match self {
            Self::Guesses => format!("{name}.guesses"),
            Self::Results => format!("{name}.results"),
            Self::Rejected => format!("{name}.rejected"),
            Self::Settlements => format!("{name}.settled"),
            Self::Journal => format!("{name}.journal"),
            Self::Books => format!("{name}.books"),
            Self::Other => String::new(),
        }
    }
}

/// The first token of every subject, and in upper case the start of every stream's name. Cheap to
/// clone.
///
/// ```
/// use scoring_client::{Namespace, Stream};
///
/// let names: Namespace = "eu-1".parse()?;
/// assert_eq!(names.stream(Stream::Results), "EU-1_RESULTS");
/// assert_eq!(names.outcome(Stream::Results, None, Some(&"g1".parse()?)), "eu-1.results._.g1");
/// # Ok::<(), scoring_client::NameError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Namespace(Arc<NamespaceNames>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct NamespaceNames {
    name: String,
    live: String,
    streams: Vec<String>,
    roots: Vec<String>,
}

impl Namespace {
    fn new(name: &str) -> Self {
        let upper = name.to_ascii_uppercase();
        Self(Arc::new(NamespaceNames {
            name: name.to_owned(),
            live: format!("{name}.scored"),
            streams: Stream::ALL
                .iter()
                .map(|stream| stream.name(&upper))
                .collect(),
            roots: Stream::ALL.iter().map(|stream| stream.root(name)).collect(),
        }))
    }

    /// The same namespace, in which [`Stream::Other`] is the stream with this name and root.
    #[doc(hidden)]
    pub fn with_other(&self, name: &str, root: &str) -> Self {
        let mut names = (*self.0).clone();
        names.streams.truncate(Stream::Other as usize);
        names.streams.push(name.to_owned());
        names.roots.truncate(Stream::Other as usize);
        names.roots.push(root.to_owned());
        Self(names.into())
    }

    /// A stream's name, such as `SCORING_RESULTS`.
    pub fn stream(&self, stream: Stream) -> &str {
        &self.0.streams[stream as usize]
    }

    /// What a stream's subjects start with, such as `scoring.results`. Guesses are published to the
    /// root itself.
    pub fn root(&self, stream: Stream) -> &str {
        &self.0.roots[stream as usize]
    }

    /// What the live subjects start with, such as `scoring.scored`.
    pub fn live_root(&self) -> &str {
        &self.0.live
    }

    /// `<root>.<game>.<id>`, with `_` for a missing part. A rejection's subject adds `.<copy>` to
    /// this.
    pub fn outcome(&self, stream: Stream, game: Option<&GameId>, id: Option<&GuessId>) -> String {
        keyed(self.root(stream), game, id)
    }

    /// Where a game's settlement is stored.
    pub fn settled(&self, game: &GameId) -> String {
        format!("{}.{game}", self.root(Stream::Settlements))
    }

    /// The subject of an API endpoint, such as `game.create`.
    pub fn api(&self, endpoint: &str) -> String {
        format!("{self}.api.{endpoint}")
    }

    /// Where a game's events are announced, or the filter for every game's.
    pub fn events(&self, game: Option<&GameId>) -> String {
        format!("{self}.events.{}", game.map_or("*", GameId::as_str))
    }

    /// Where a result is announced when it is stored.
    pub fn live(&self, game: Option<&GameId>, id: Option<&GuessId>) -> String {
        keyed(self.live_root(), game, id)
    }
}

fn keyed(root: &str, game: Option<&GameId>, id: Option<&GuessId>) -> String {
    [
        root,
        game.map_or("_", GameId::as_str),
        id.map_or("_", GuessId::as_str),
    ]
    .join(".")
}

impl Default for Namespace {
    fn default() -> Self {
        Self::new("scoring")
    }
}

impl FromStr for Namespace {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= MAX_NAMESPACE_BYTES
            && name.chars().all(allowed)
        {
            return Ok(Self::new(name));
        }
        Err(NameError(format!(
            "must be 1 to {MAX_NAMESPACE_BYTES} of A-Z a-z 0-9 _ -, \
             starting with a letter or a digit"
        )))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.name.fmt(f)
    }
}

//! Reads the guesses and their outcomes side by side, and pairs them by `Scoring-Sequence`.
//!
//! Outcomes are stored in nearly the order of their guesses, so a window of limited size is enough
//! to sort them. Pairing only saves requests to the broker: unpaired messages are still checked.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use scoring_client::Stream;
use scoring_client::jetstream::Stored;
use scoring_referee::{Event, Input};
use scoring_service::log;

use super::books;
use super::context::AuditContext;
use super::scoped_reader::ScopedReader;

/// Room for some 20,000 ordinary results.
const WINDOW_BYTES: usize = 16 << 20;

/// What a message takes in a window besides its text, roughly.
const OVERHEAD_BYTES: usize = 256;

/// The size of the Bloom filter: 8 MiB. A false positive only costs a few gets.
const SUBJECT_BITS: usize = 64 << 20;

/// Every guess and every outcome in scope is in exactly one item.
pub enum JoinItem {
    /// A guess, with the outcomes nearby that name it.
    Guess(ReplayedGuess, Vec<StoredOutcome>),
    /// An outcome that names no guess nearby.
    Stray(StoredOutcome),
}

/// A guess that has been through the check of the books.
pub struct ReplayedGuess {
    pub stored: Stored,
    /// The outcome that the replay gave it, if it names a game whose book agrees.
    pub replayed: Option<Event>,
}

pub struct StoredOutcome {
    pub stream: Stream,
    pub stored: Stored,
    /// False if the outcome is known to be the first message on its subject.
    pub may_repeat_subject: bool,
}

pub struct Join<'a, 'b, 'c> {
    audit: &'a AuditContext<'b>,
    /// Gets each message of the log too, so that the log is read only once.
    books: &'c mut books::BookCheck<'a, 'b>,
    guesses: ScopedReader<'a, 'b>,
    /// The next guess, held back until the strays before it have been returned.
    guess: Option<ReplayedGuess>,
    windows: Vec<Window<'a, 'b>>,
}

impl<'a, 'b, 'c> Join<'a, 'b, 'c> {
    pub async fn start(
        audit: &'a AuditContext<'b>,
        books: &'c mut books::BookCheck<'a, 'b>,
    ) -> Result<Self> {
        let guesses = ScopedReader::start(audit, Stream::Guesses).await?;
        guesses.begin_progress();
        let mut windows = Vec::new();
        for stream in [Stream::Results, Stream::Rejected] {
            windows.push(Window::start(audit, stream).await?);
        }
        Ok(Self {
            audit,
            books,
            guesses,
            guess: None,
            windows,
        })
    }

    /// Guesses come in the order of their stream.
    pub async fn next(&mut self) -> Result<Option<JoinItem>> {
        if self.guess.is_none() {
            self.guess = self.next_guess().await?;
        }
        // After the last guess, every outcome that is left is a stray.
        let strays_through = match &self.guess {
            Some(guess) => guess.stored.sequence - 1,
            None => u64::MAX,
        };
        for window in &mut self.windows {
            window.fill().await?;
            if let Some(stray) = window.take_through(strays_through) {
                return Ok(Some(JoinItem::Stray(stray)));
            }
        }
        let Some(guess) = self.guess.take() else {
            return Ok(None);
        };
        let windows = self.windows.iter_mut();
        let outcomes = windows.filter_map(|window| window.take_through(guess.stored.sequence));
        let outcomes = outcomes.collect();
        Ok(Some(JoinItem::Guess(guess, outcomes)))
    }

    async fn next_guess(&mut self) -> Result<Option<ReplayedGuess>> {
        while let Some(stored) = self.guesses.next().await? {
            self.guesses.show_progress();
            let replayed = self.books.take(&stored).await?;
            let only = &self.audit.request.scope.game;
            let is_in_scope = only.is_none() || Input::Guess(&stored.payload).game() == *only;
            if is_in_scope && !log::is_command(self.audit.js.names(), &stored.subject) {
                return Ok(Some(ReplayedGuess { stored, replayed }));
            }
        }
        Ok(None)
    }
}

/// The next outcomes of one stream.
struct Window<'a, 'b> {
    audit: &'a AuditContext<'b>,
    stream: Stream,
    /// `None` once all has been read.
    reading: Option<ScopedReader<'a, 'b>>,
    /// By the sequence of the guess that each names, and then by its own.
    outcomes: BTreeMap<(u64, u64), StoredOutcome>,
    bytes: usize,
    subjects: RepeatedSubjects,
}

impl<'a, 'b> Window<'a, 'b> {
    async fn start(audit: &'a AuditContext<'b>, stream: Stream) -> Result<Self> {
        Ok(Self {
            audit,
            stream,
            reading: Some(ScopedReader::start(audit, stream).await?),
            outcomes: BTreeMap::new(),
            bytes: 0,
            subjects: RepeatedSubjects::new(audit, stream),
        })
    }

    async fn fill(&mut self) -> Result<()> {
        while self.bytes < WINDOW_BYTES
            && let Some(reading) = &mut self.reading
        {
            match reading.next().await? {
                Some(stored) => self.add(stored),
                None => self.reading = None,
            }
        }
        Ok(())
    }

    fn add(&mut self, stored: Stored) {
        // An outcome that is older than the guess stream names no guess in it. Sorting it first
        // keeps such outcomes from filling the window.
        let kept_since = self.audit.stream(Stream::Guesses).state.kept_since();
        let named = match stored.guess_sequence() {
            Some(sequence) if Some(stored.time) >= kept_since => sequence,
            _ => 0,
        };
        self.bytes += size(&stored);
        let place = (named, stored.sequence);
        let outcome = StoredOutcome {
            stream: self.stream,
            may_repeat_subject: self.subjects.may_repeat(&stored.subject),
            stored,
        };
        self.outcomes.insert(place, outcome);
    }

    /// The first outcome, if it names a guess at or before `sequence`.
    fn take_through(&mut self, sequence: u64) -> Option<StoredOutcome> {
        let first = self.outcomes.first_entry()?;
        let (named, _) = *first.key();
        if named > sequence {
            return None;
        }
        let outcome = first.remove();
        self.bytes -= size(&outcome.stored);
        Some(outcome)
    }
}

fn size(stored: &Stored) -> usize {
    OVERHEAD_BYTES + stored.subject.len() + stored.headers.len() + stored.payload.len()
}

/// What is known about the subjects of a stream that have more than one message.
enum RepeatedSubjects {
    /// The stream's counts show that there are none.
    AllDistinct,
    /// A Bloom filter with one hash, of the subjects that have been read.
    Seen(RandomState, Vec<u8>),
    /// A subject's first message may be from before the part that is read.
    Unknown,
}

impl RepeatedSubjects {
    fn new(audit: &AuditContext<'_>, stream: Stream) -> Self {
        if !audit.has_shared_subjects(stream) {
            Self::AllDistinct
        } else if audit.request.scope.since.is_some() {
            Self::Unknown
        } else {
            Self::Seen(RandomState::new(), vec![0; SUBJECT_BITS / 8])
        }
    }

    /// Notes the next message's subject, and says whether an earlier message may have it too.
    fn may_repeat(&mut self, subject: &str) -> bool {
        match self {
            Self::AllDistinct => false,
            Self::Unknown => true,
            Self::Seen(hasher, bits) => {
                let bit = hasher.hash_one(subject) as usize % SUBJECT_BITS;
                let (byte, mask) = (&mut bits[bit / 8], 1 << (bit % 8));
                let was_set = *byte & mask != 0;
                *byte |= mask;
                was_set
            }
        }
    }
}

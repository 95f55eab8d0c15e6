//! Imitates a power loss, by putting part of a server's store back from an earlier copy.
//!
//! A server confirms a write before it syncs it. Each stream and each consumer has files of its
//! own, so each can go back by a different amount.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// What can go back on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Guesses,
    Results,
    Rejected,
    Settlements,
    Journal,
    Books,
    Consumer,
}

impl Part {
    /// As the server and the metrics name it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Guesses => "SCORING_GUESSES",
            Self::Results => "SCORING_RESULTS",
            Self::Rejected => "SCORING_REJECTED",
            Self::Settlements => "SCORING_SETTLEMENTS",
            Self::Journal => "SCORING_JOURNAL",
            Self::Books => "SCORING_BOOKS",
            Self::Consumer => "workers",
        }
    }

    /// A stream's consumers lie beside its messages, and so do not go back with them.
    pub fn folder(self, store: &Path) -> PathBuf {
        let streams = store.join("jetstream/$G/streams");
        match self {
            Self::Consumer => streams.join("SCORING_JOURNAL/obs/workers"),
            stream => streams.join(stream.name()).join("msgs"),
        }
    }
}

/// A server's store as it was at one moment.
pub struct Moment(TempDir);

impl Moment {
    /// The server must be stopped or frozen.
    pub fn of(store: &Path) -> Self {
        let copy = tempfile::tempdir().unwrap();
        copy_folder(store, copy.path());
        Self(copy)
    }

    /// The server must be stopped.
    pub fn put_back(&self, part: Part, store: &Path) {
        fs::remove_dir_all(part.folder(store)).unwrap();
        copy_folder(&part.folder(self.0.path()), &part.folder(store));
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let target = to.join(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// Flips one bit of the first stored message that has `text` in it. The server must be stopped.
pub fn damage(stream: Part, store: &Path, text: &str) {
    for block in blocks(&stream.folder(store)) {
        let mut bytes = fs::read(&block).unwrap();
        if let Some(at) = memchr::memmem::find(&bytes, text.as_bytes()) {
            bytes[at + 1] ^= 1;
            return fs::write(&block, bytes).unwrap();
        }
    }
    panic!("no message of {} has {text:?}", stream.name());
}

/// A stream's files of messages, oldest first.
fn blocks(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = |path: PathBuf| {
        let name = path.file_name()?.to_str()?;
        let number: u64 = name.strip_suffix(".blk")?.parse().ok()?;
        Some((number, path))
    };
    let files = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    BTreeMap::from_iter(files.filter_map(numbered)).into_values()
}

//! A message as a reading hands it over, whether it came from a get, a consumer or an archive.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytes::Bytes;
use scoring_client::jetstream::Stored;

use crate::model::archive::Address;
use crate::broker::mark::{self, Mark};
use crate::model::segment::Row;
use crate::model::witness::Witness;

pub struct Item<'a> {
    pub subject: &'a str,
    pub sequence: u64,
    /// When it was stored, in nanoseconds since 1970.
    pub stamp: i64,
    /// For an outcome, the guess that its headers name.
    pub guess: Option<Mark>,
    pub payload: &'a [u8],
}

impl<'a> Item<'a> {
    pub fn of(stored: &'a Stored) -> Self {
        Self {
            subject: &stored.subject,
            sequence: stored.sequence,
            stamp: mark::stamp_of(stored),
            guess: Mark::in_headers(|name| stored.header(name)),
            payload: &stored.payload,
        }
    }

    /// An archived message, with its address for a sequence.
    pub fn of_row(row: &'a Row, address: Address) -> Self {
        Self {
            subject: &row.subject,
            sequence: address.number(),
            stamp: row.stamp,
            guess: row.guess,
            payload: &row.body,
        }
    }

    pub fn to_row(&self) -> Row {
        Row {
            subject: self.subject.to_owned(),
            stamp: self.stamp,
            guess: self.guess,
            body: Bytes::copy_from_slice(self.payload),
        }
    }

    /// A hash of its subject, for sets that would be too large with the subjects themselves.
    pub fn subject_hash(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.subject)
    }

    pub fn witness(&self) -> Option<Witness> {
        Some(Witness {
            guess: self.guess?,
            stored_at: self.stamp,
        })
    }
}
